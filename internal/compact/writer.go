package compact

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// The flat form has no names and no types, since the reader follows the same plan:
//
//	number             its bits, as a uvarint
//	string             its length, and its bytes
//	slice, map         0 if nil, or else the length plus 1; then the elements, a map's in the order of their keys
//	pointer            0 if nil, or else 1 and the target
//	struct             for each field that is not zero, how far on it is from the last, and its value; then 0
//	time, any          one of the tags below, and what that calls for

const (
	timeUTC   = 0
	timeLocal = 1
)

const (
	jsonNull = iota
	jsonFalse
	jsonTrue
	jsonString
	jsonInt
	jsonFloat
	jsonObject
	jsonArray
)

// maxDepth ends the walk of an object that a transform has made cyclic.
const maxDepth = 256

var (
	errTooDeep = errors.New("they nest too deeply")
	errTime    = errors.New("they have a time with a zone of its own, or with a monotonic reading")
)

// weight estimates the bytes of a decoded object.
type weight struct {
	// structure is what a deep copy has to build, text what it shares, and binary what it only moves.
	structure, text, binary int
}

func (w weight) total() int { return w.structure + w.text + w.binary }

// writer flattens objects, one at a time.
type writer struct {
	flat []byte
	weight
	depth int
	err   error
	// These are stacks of the entries of the maps that are being written.
	texts      []entry[string]
	quantities []entry[resource.Quantity]
	members    []entry[any]
}

type entry[V any] struct {
	key   string
	value V
}

// flatten leaves the result in w.flat.
func (w *writer) flatten(p *plan, at layout.Pointer) error {
	w.flat, w.weight, w.err = w.flat[:0], weight{structure: int(p.goType.Size())}, nil
	w.value(p, at)
	return w.err
}

// number is binary.AppendUvarint, but writes the slice's pointer only if it changes.
func (w *writer) number(n uint64) {
	for ; n >= 0x80; n >>= 7 {
		w.flat = append(w.flat, byte(n)|0x80)
	}
	w.flat = append(w.flat, byte(n))
}

func (w *writer) string(s string) {
	w.number(uint64(len(s)))
	w.flat = append(w.flat, s...)
	w.text += len(s)
}

// length begins a slice or a map, and reports whether its elements are to follow.
func (w *writer) length(isNil bool, n int) bool {
	if isNil {
		w.number(0)
	} else {
		w.number(uint64(n) + 1)
	}
	return n > 0
}

// enter reports whether the walk may go one level down. If so, the caller decrements depth afterwards.
func (w *writer) enter() bool {
	if w.depth == maxDepth {
		w.err = errTooDeep
	}
	if w.err != nil {
		return false
	}
	w.depth++
	return true
}

func (w *writer) value(p *plan, at layout.Pointer) {
	switch p.form {
	case form8:
		w.number(uint64(layout.Load[uint8](at)))
	case form16:
		w.number(uint64(layout.Load[uint16](at)))
	case form32:
		w.number(uint64(layout.Load[uint32](at)))
	case form64:
		w.number(layout.Load[uint64](at))
	case formString:
		w.string(layout.Load[string](at))
	case formTime:
		w.time(layout.Load[time.Time](at))
	case formHandle:
		var text string
		handle := layout.Load[unique.Handle[string]](at)
		isNil := handle == unique.Handle[string]{}
		if !isNil {
			text = handle.Value()
		}
		w.bytes(isNil, layout.Bytes(text))
	case formStruct:
		w.fields(p.fields, at)
	case formBytes:
		data := layout.Load[[]byte](at)
		w.bytes(data == nil, data)
	case formPointer:
		if target := at.Target(); target.IsNil() {
			w.number(0)
		} else {
			w.number(1)
			w.elements(p.elem, target, 1)
		}
	case formSlice:
		if first, n := at.Slice(); w.length(first.IsNil(), n) {
			w.elements(p.elem, first, n)
		}
	case formStringMap:
		writeMap(w, layout.Load[map[string]string](at), &w.texts, 16, func(s *string) { w.string(*s) })
	case formQuantityMap:
		writeMap(w, layout.Load[map[string]resource.Quantity](at), &w.quantities, p.elem.goType.Size(), func(q *resource.Quantity) {
			w.fields(p.elem.fields, layout.Of(q))
		})
	case formJSONMap:
		w.jsonObject(layout.Load[map[string]any](at))
	case formMap:
		w.anyMap(p, p.goType.Value(at))
	case formJSON:
		w.json(layout.Load[any](at))
	case formInterface:
		if !at.Target().IsNil() {
			w.err = errHolds(p.goType.Value(at).Interface())
		}
	}
}

func errHolds(value any) error { return fmt.Errorf("they have a %T in an interface", value) }

func (w *writer) fields(fields []field, at layout.Pointer) {
	last := -1
	for n := range fields {
		// Most fields are nil or empty strings, and cost no call.
		switch f, in := &fields[n], at.Field(fields[n].offset); {
		case f.form >= formHandle:
			if !in.Target().IsNil() {
				w.number(uint64(n - last))
				w.value(f.plan, in)
				last = n
			}
		case f.form == formString:
			if text := layout.Load[string](in); text != "" {
				w.number(uint64(n - last))
				w.string(text)
				last = n
			}
		case !isZero(f.form, in):
			w.number(uint64(n - last))
			w.value(f.plan, in)
			last = n
		}
	}
	w.number(0)
}

// isZero is for a number or a time.
func isZero(f form, at layout.Pointer) bool {
	switch f {
	case form8:
		return layout.Load[uint8](at) == 0
	case form16:
		return layout.Load[uint16](at) == 0
	case form32:
		return layout.Load[uint32](at) == 0
	case form64:
		return layout.Load[uint64](at) == 0
	default:
		return layout.Load[time.Time](at) == time.Time{} //nolint:staticcheck // Equal would take other values for zero too.
	}
}

func (w *writer) elements(p *plan, first layout.Pointer, n int) {
	if !w.enter() {
		return
	}
	size := p.goType.Size()
	w.structure += n * int(size)
	for i := range n {
		w.value(p, first.Index(i, size))
	}
	w.depth--
}

func (w *writer) bytes(isNil bool, data []byte) {
	w.length(isNil, len(data))
	w.flat = append(w.flat, data...)
	w.binary += len(data)
}

// time takes only a value that the reader will make again bit for bit.
func (w *writer) time(t time.Time) {
	seconds, nanoseconds := t.Unix(), int64(t.Nanosecond())
	switch local := time.Unix(seconds, nanoseconds); t {
	case local:
		w.number(uint64(nanoseconds)<<1 | timeLocal)
	case local.UTC():
		w.number(uint64(nanoseconds)<<1 | timeUTC)
	default:
		w.err = errTime
	}
	w.number(uint64(seconds))
}

// mapWeight is about what the runtime allocates for a map.
func mapWeight(entries int, entrySize uintptr) int {
	if entries == 0 {
		return 48
	}
	return 48 + max(8, entries*3/2)*int(entrySize+1)
}

// writeMap sorts the entries, so that equal maps have equal bytes.
func writeMap[V any](w *writer, m map[string]V, stack *[]entry[V], valueSize uintptr, write func(*V)) {
	if m != nil {
		w.structure += mapWeight(len(m), 16+valueSize)
	}
	if !w.length(m == nil, len(m)) || !w.enter() {
		return
	}
	first := len(*stack)
	for key, value := range m {
		*stack = append(*stack, entry[V]{key, value})
	}
	entries := (*stack)[first:]
	slices.SortFunc(entries, func(a, b entry[V]) int { return strings.Compare(a.key, b.key) })
	for i := range entries {
		w.string(entries[i].key)
		write(&entries[i].value)
	}
	clear((*stack)[first:])
	*stack = (*stack)[:first]
	w.depth--
}

func (w *writer) anyMap(p *plan, m reflect.Value) {
	n := m.Len()
	if !w.length(m.IsNil(), n) || !w.enter() {
		return
	}
	w.structure += mapWeight(n, p.key.goType.Size()+p.elem.goType.Size())
	keys := reflect.MakeSlice(reflect.SliceOf(m.Type().Key()), n, n)
	values := reflect.MakeSlice(reflect.SliceOf(m.Type().Elem()), n, n)
	order := make([]int, 0, n)
	for entries := m.MapRange(); entries.Next(); order = append(order, len(order)) {
		keys.Index(len(order)).SetIterKey(entries)
		values.Index(len(order)).SetIterValue(entries)
	}
	if p.key.form == formString {
		slices.SortFunc(order, func(a, b int) int { return strings.Compare(keys.Index(a).String(), keys.Index(b).String()) })
	}
	for _, i := range order {
		w.value(p.key, layout.OfValue(keys.Index(i)))
		w.value(p.elem, layout.OfValue(values.Index(i)))
	}
	w.depth--
}

func (w *writer) jsonObject(object map[string]any) {
	writeMap(w, object, &w.members, 16, func(member *any) { w.json(*member) })
}

func (w *writer) json(value any) {
	switch value := value.(type) {
	case nil:
		w.number(jsonNull)
	case bool:
		if value {
			w.number(jsonTrue)
		} else {
			w.number(jsonFalse)
		}
	case string:
		w.number(jsonString)
		w.string(value)
	case int64:
		w.number(jsonInt)
		w.number(uint64(value))
	case float64:
		w.number(jsonFloat)
		w.number(math.Float64bits(value))
	case map[string]any:
		w.number(jsonObject)
		w.jsonObject(value)
	case []any:
		w.number(jsonArray)
		if w.structure += 24 + 16*len(value); w.length(value == nil, len(value)) && w.enter() {
			for _, element := range value {
				w.json(element)
			}
			w.depth--
		}
	default:
		w.err = errHolds(value)
	}
}
