package wire

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// jsonDecoder follows a plan, in one pass over an object. It accepts nothing that
// client-go's decoder rejects. When one of its methods returns false, the object
// is thrown away and client-go's decides.
type jsonDecoder struct {
	tokens
	interner
	// members has those of the unstructured objects and arrays that are being read.
	members []member
	// pairs has the keys and values of the map[string]string being read.
	pairs     []string
	scratches []scratch
	// guesses has, for the start of each struct and for each of its fields, the field
	// that came next the last time. A server writes all objects in the same order.
	guesses []uint16
	fault   jsonFault
}

// jsonFault is where decoding gave up.
type jsonFault struct {
	goType reflect.Type
	// first is the first byte of the value, and path leads from there to the root.
	first byte
	path  []string
}

// within adds a step to the fault's path, and returns false.
func (d *jsonDecoder) within(step string) bool {
	d.fault.path = append(d.fault.path, step)
	return false
}

func newJSONDecoder(plan *jsonPlan) *jsonDecoder {
	return &jsonDecoder{scratches: make([]scratch, plan.scratches), guesses: make([]uint16, plan.guesses)}
}

func (d *jsonDecoder) start(data []byte) {
	d.data, d.pos, d.depth, d.fault = data, 0, 0, jsonFault{}
}

// finish returns how much was read, and lets go of what a large object made grow.
func (d *jsonDecoder) finish() int {
	if d.data = nil; d.pos > keptBuffer {
		d.unescaped, d.pairs, d.members = nil, nil, nil
		clear(d.scratches)
	}
	if len(d.unescaped) > 0 { // It may have been a Secret's.
		clear(d.unescaped[:cap(d.unescaped)])
		d.unescaped = d.unescaped[:0]
	}
	return d.pos
}

func (d *jsonDecoder) value(n *jsonNode, p layout.Pointer) bool {
	first := d.next()
	if first == 'n' && !n.readsNull {
		if n.shape != 0 || n.kind == reflect.Interface {
			n.memory.Value(p).SetZero()
		}
		return d.keyword("null")
	}
	switch {
	case n.shape == 0:
		if n.read(d, n, p) {
			return true
		}
	case !p.Target().IsNil(): // The first word of a slice is a pointer too.
		return false // Its key is repeated, and reading it again could write to what is shared, or read what is not kept.
	case d.share == ShareParts && first != 'n':
		if d.readShared(n, p) {
			return true
		}
	case n.read(d, n, p):
		return true
	}
	if d.fault.goType == nil {
		d.fault.goType, d.fault.first = n.goType, first
	}
	return false
}

func (d *jsonDecoder) readBool(_ *jsonNode, p layout.Pointer) bool {
	if d.next() == 't' {
		layout.Store(p, true)
		return d.keyword("true")
	}
	layout.Store(p, false)
	return d.keyword("false")
}

func readJSONInt[T int | int8 | int16 | int32 | int64](d *jsonDecoder, _ *jsonNode, p layout.Pointer) bool {
	text, ok := d.number()
	number, err := strconv.ParseInt(string(text), 10, 64)
	layout.Store(p, T(number))
	return ok && err == nil && int64(T(number)) == number
}

func (d *jsonDecoder) readUint(n *jsonNode, p layout.Pointer) bool {
	text, ok := d.number()
	number, err := strconv.ParseUint(string(text), 10, 64)
	v := n.memory.Value(p)
	v.SetUint(number)
	return ok && err == nil && !v.OverflowUint(number)
}

func (d *jsonDecoder) readFloat(n *jsonNode, p layout.Pointer) bool {
	text, ok := d.number()
	number, err := strconv.ParseFloat(string(text), n.goType.Bits())
	n.memory.Value(p).SetFloat(number)
	return ok && err == nil
}

func (d *jsonDecoder) readString(_ *jsonNode, p layout.Pointer) bool {
	text, ok := d.text()
	layout.Store(p, d.intern(text))
	return ok
}

func (d *jsonDecoder) readPointer(n *jsonNode, p layout.Pointer) bool {
	p.SetTarget(n.elem.memory.New())
	return d.value(n.elem, p.Target())
}

func (d *jsonDecoder) readNothing(*jsonNode, layout.Pointer) bool { return d.drop() }

// readTime spares a timestamp the second decoder that its method starts.
func (d *jsonDecoder) readTime(_ *jsonNode, p layout.Pointer) bool {
	into := layout.As[metav1.Time](p)
	if d.next() == 'n' {
		into.Time = time.Time{}
		return d.keyword("null")
	}
	text, ok := d.text()
	parsed, err := time.Parse(time.RFC3339, string(text))
	into.Time = parsed.Local()
	return ok && err == nil
}

func (d *jsonDecoder) readQuantity(n *jsonNode, p layout.Pointer) bool {
	into := layout.As[resource.Quantity](p)
	if *into != (resource.Quantity{}) { // Its key is repeated.
		return d.readByMethod(n, p)
	}
	raw, ok := d.raw()
	if ok {
		*into, ok = d.quantity(raw, true)
	}
	return ok
}

func (d *jsonDecoder) readByMethod(n *jsonNode, p layout.Pointer) bool {
	raw, ok := d.raw()
	ok = ok && n.memory.Interface(p).(json.Unmarshaler).UnmarshalJSON(raw) == nil
	if n.startsWithBytes {
		p.SetSlice(p.Slice()) // Objects may share it, so it must have no spare capacity.
	}
	return ok
}

// readCopyByMethod is for an UnmarshalJSON that might keep its argument. The
// contract forbids that, but client-go lets it work.
func (d *jsonDecoder) readCopyByMethod(n *jsonNode, p layout.Pointer) bool {
	raw, ok := d.raw()
	defer d.noteOpaque(n.memory.Value(p))
	return ok && n.memory.Interface(p).(json.Unmarshaler).UnmarshalJSON(bytes.Clone(raw)) == nil
}

// readStock has client-go's decoder read one value.
func (d *jsonDecoder) readStock(n *jsonNode, p layout.Pointer) bool {
	raw, ok := d.raw()
	defer d.noteOpaque(n.memory.Value(p))
	return ok && utiljson.Unmarshal(bytes.Clone(raw), n.memory.Interface(p)) == nil
}
