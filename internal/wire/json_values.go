package wire

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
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
	return d.pos
}

func (d *jsonDecoder) value(n *jsonNode, v reflect.Value) bool {
	first := d.next()
	if first == 'n' && !n.readsNull {
		switch v.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
			v.SetZero()
		default:
		}
		return d.keyword("null")
	}
	switch {
	case n.shape == 0:
		if n.read(d, n, v) {
			return true
		}
	case !v.IsNil():
		return false // Its key is repeated, and reading it again could write to what is shared, or read what is not kept.
	case d.share == ShareParts && first != 'n':
		if d.readShared(n, v) {
			return true
		}
	case n.read(d, n, v):
		return true
	}
	if d.fault.goType == nil {
		d.fault.goType, d.fault.first = n.goType, first
	}
	return false
}

func (d *jsonDecoder) readBool(_ *jsonNode, v reflect.Value) bool {
	if d.next() == 't' {
		v.SetBool(true)
		return d.keyword("true")
	}
	v.SetBool(false)
	return d.keyword("false")
}

func (d *jsonDecoder) readInt(_ *jsonNode, v reflect.Value) bool {
	text, ok := d.number()
	number, err := strconv.ParseInt(string(text), 10, 64)
	v.SetInt(number)
	return ok && err == nil && !v.OverflowInt(number)
}

func (d *jsonDecoder) readUint(_ *jsonNode, v reflect.Value) bool {
	text, ok := d.number()
	number, err := strconv.ParseUint(string(text), 10, 64)
	v.SetUint(number)
	return ok && err == nil && !v.OverflowUint(number)
}

func (d *jsonDecoder) readFloat(n *jsonNode, v reflect.Value) bool {
	text, ok := d.number()
	number, err := strconv.ParseFloat(string(text), n.goType.Bits())
	v.SetFloat(number)
	return ok && err == nil
}

func (d *jsonDecoder) readString(_ *jsonNode, v reflect.Value) bool {
	text, ok := d.text()
	v.SetString(d.intern(text))
	return ok
}

func (d *jsonDecoder) readPointer(n *jsonNode, v reflect.Value) bool {
	v.Set(reflect.New(n.elem.goType))
	return d.value(n.elem, v.Elem())
}

func (d *jsonDecoder) readNothing(*jsonNode, reflect.Value) bool { return d.drop() }

// readTime spares a timestamp the second decoder that its method starts.
func (d *jsonDecoder) readTime(_ *jsonNode, v reflect.Value) bool {
	into := v.Addr().Interface().(*metav1.Time)
	if d.next() == 'n' {
		into.Time = time.Time{}
		return d.keyword("null")
	}
	text, ok := d.text()
	parsed, err := time.Parse(time.RFC3339, string(text))
	into.Time = parsed.Local()
	return ok && err == nil
}

func (d *jsonDecoder) readByMethod(_ *jsonNode, v reflect.Value) bool {
	raw, ok := d.raw()
	ok = ok && v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(raw) == nil
	rawBytesOf(v)
	return ok
}

// readCopyByMethod is for an UnmarshalJSON that might keep its argument. The
// contract forbids that, but client-go lets it work.
func (d *jsonDecoder) readCopyByMethod(_ *jsonNode, v reflect.Value) bool {
	raw, ok := d.raw()
	defer d.noteOpaque(v)
	return ok && v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(bytes.Clone(raw)) == nil
}

// readStock has client-go's decoder read one value.
func (d *jsonDecoder) readStock(_ *jsonNode, v reflect.Value) bool {
	raw, ok := d.raw()
	defer d.noteOpaque(v)
	return ok && utiljson.Unmarshal(bytes.Clone(raw), v.Addr().Interface()) == nil
}
