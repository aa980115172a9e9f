package compact

import (
	"math"
	"reflect"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// chunkSize is how many bytes of the flat form are copied at a time, for strings to be cut from. An allocation
// for each string would be slow, and with one for all a program that keeps a name would keep the whole object's text.
const chunkSize = 256

// reader undoes what a writer has done. Nothing that it makes points into flat.
type reader struct {
	flat []byte
	at   int
	// chunk is a copy of flat from chunkStart on.
	chunk      string
	chunkStart int
	// quantity is a map's next value.
	quantity resource.Quantity
}

// unflatten fills the zero value at into.
func (r *reader) unflatten(p *plan, flat []byte, into layout.Pointer) {
	r.flat = flat
	r.value(p, into)
	*r = reader{}
}

// number reads a uvarint, and is small enough to be inlined.
func (r *reader) number() (n uint64) {
	for shift := 0; ; shift += 7 {
		b := r.flat[r.at]
		r.at++
		if n |= uint64(b&0x7f) << (shift & 63); b < 0x80 {
			return n
		}
	}
}

// length is that of a slice or a map, or -1 if that is nil.
func (r *reader) length() int { return int(r.number()) - 1 }

func (r *reader) take(n int) []byte {
	r.at += n
	return r.flat[r.at-n : r.at]
}

func (r *reader) string() string {
	n := int(r.number())
	if n == 0 {
		return ""
	}
	start, end := r.at, r.at+n
	if r.at = end; end > r.chunkStart+len(r.chunk) {
		r.chunk, r.chunkStart = string(r.flat[start:max(end, min(start+chunkSize, len(r.flat)))]), start
	}
	return r.chunk[start-r.chunkStart : end-r.chunkStart]
}

// value writes to memory that is zero.
func (r *reader) value(p *plan, at layout.Pointer) {
	switch p.form {
	case form8:
		layout.Store(at, uint8(r.number()))
	case form16:
		layout.Store(at, uint16(r.number()))
	case form32:
		layout.Store(at, uint32(r.number()))
	case form64:
		layout.Store(at, r.number())
	case formString:
		layout.Store(at, r.string())
	case formTime:
		layout.Store(at, r.time())
	case formHandle:
		if n := r.length(); n >= 0 {
			layout.Store(at, unique.Make(layout.String(r.take(n)))) // Make copies a string that it keeps.
		}
	case formStruct:
		r.fields(p.fields, at)
	case formBytes:
		if n := r.length(); n >= 0 {
			source := r.take(n)
			data := make([]byte, len(source))
			copy(data, source)
			layout.Store(at, data)
		}
	case formPointer:
		if r.number() != 0 {
			target := p.elem.allocate()
			r.value(p.elem, target)
			at.SetTarget(target)
		}
	case formSlice:
		if n := r.length(); n >= 0 {
			first, size := p.goType.MakeSlice(at, n), p.elem.goType.Size()
			for i := range n {
				r.value(p.elem, first.Index(i, size))
			}
		}
	case formStringMap:
		layout.Store(at, readMap(r, r.string))
	case formQuantityMap:
		layout.Store(at, readMap(r, func() resource.Quantity {
			r.quantity = resource.Quantity{}
			r.fields(p.elem.fields, layout.Of(&r.quantity))
			return r.quantity
		}))
	case formJSONMap:
		layout.Store(at, readMap(r, r.json))
	case formMap:
		r.anyMap(p, at)
	case formJSON:
		layout.Store(at, r.json())
	case formInterface: // It was nil.
	}
}

// allocate returns a new zero value. The most common ones need no reflection.
func (p *plan) allocate() layout.Pointer {
	switch p.form {
	case form8:
		return layout.Of(new(uint8))
	case form32:
		return layout.Of(new(uint32))
	case form64:
		return layout.Of(new(uint64))
	case formString:
		return layout.Of(new(string))
	default:
		return p.goType.New()
	}
}

func (r *reader) fields(fields []field, at layout.Pointer) {
	for n := -1; ; {
		step := int(r.number())
		if step == 0 {
			return
		}
		n += step
		if f := &fields[n]; f.form == formString {
			layout.Store(at.Field(f.offset), r.string())
		} else {
			r.value(f.plan, at.Field(f.offset))
		}
	}
}

func (r *reader) time() time.Time {
	tagged := r.number()
	t := time.Unix(int64(r.number()), int64(tagged>>1))
	if tagged&1 == timeUTC {
		return t.UTC()
	}
	return t
}

func readMap[V any](r *reader, read func() V) map[string]V {
	n := r.length()
	if n < 0 {
		return nil
	}
	m := make(map[string]V, n)
	for range n {
		key := r.string()
		m[key] = read()
	}
	return m
}

func (r *reader) anyMap(p *plan, at layout.Pointer) {
	n := r.length()
	if n < 0 {
		return
	}
	m := reflect.MakeMapWithSize(p.goType.Reflect(), n)
	key, value := p.key.goType.Value(p.key.allocate()), p.elem.goType.Value(p.elem.allocate())
	for range n {
		r.value(p.key, layout.OfValue(key))
		r.value(p.elem, layout.OfValue(value))
		m.SetMapIndex(key, value)
		key.SetZero()
		value.SetZero()
	}
	p.goType.Value(at).Set(m)
}

func (r *reader) json() any {
	switch tag := r.number(); tag {
	case jsonFalse, jsonTrue:
		return tag == jsonTrue
	case jsonString:
		return r.string()
	case jsonInt:
		return int64(r.number())
	case jsonFloat:
		return math.Float64frombits(r.number())
	case jsonObject:
		return readMap(r, r.json)
	case jsonArray:
		var array []any
		if n := r.length(); n >= 0 {
			array = make([]any, n)
		}
		for i := range array {
			array[i] = r.json()
		}
		return array
	default:
		return nil
	}
}
