package wire

import (
	"encoding/base64"
	"reflect"
	"strconv"

	"github.com/safeinformer/safeinformer/internal/layout"
)

func (d *jsonDecoder) readStruct(n *jsonNode, p layout.Pointer) bool {
	guess := &d.guesses[n.guesses+len(n.fields)]
	more, ok := d.open('{', '}')
	for ; more; more, ok = d.another('}') {
		if len(n.fields) == 0 || !d.keyword(n.fields[*guess].key) {
			name, ok := d.key()
			if !ok {
				return false
			}
			i, known := n.byName[string(name)]
			if !known {
				if !d.skip() {
					return false
				}
				continue
			}
			*guess = i
		}
		field := &n.fields[*guess]
		guess = &d.guesses[n.guesses+int(*guess)]
		if !d.value(field.node, p.Field(field.offset)) {
			return d.within("." + field.name)
		}
	}
	return ok
}

// scratch is where a node puts a slice, or a map's entry, until it is whole. It
// is out of the decoder while in use, since a type may contain itself.
type scratch struct{ key, value reflect.Value }

func (d *jsonDecoder) borrow(n *jsonNode) scratch {
	s := d.scratches[n.scratch]
	d.scratches[n.scratch] = scratch{}
	switch t := n.goType; {
	case s.value.IsValid():
	case t.Kind() == reflect.Map:
		s = scratch{reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()}
	default:
		s.value = reflect.New(t).Elem()
	}
	return s
}

// readSlice allocates once, and no more than is needed.
func (d *jsonDecoder) readSlice(n *jsonNode, p layout.Pointer) bool {
	if d.next() != '[' {
		return d.readSliceInPlace(n, p)
	}
	s := d.borrow(n)
	if !d.readElements(n, s.value) {
		return false
	}
	if n.memory.MakeSlice(p, s.value.Len()); s.value.Len() > 0 {
		reflect.Copy(n.memory.Value(p), s.value)
		s.value.Clear()
		s.value.SetLen(0)
	}
	d.scratches[n.scratch] = s
	return true
}

func (d *jsonDecoder) readSliceInPlace(n *jsonNode, p layout.Pointer) bool {
	switch {
	case d.next() == '"' && n.elem.goType.Kind() == reflect.Uint8:
		text, ok := d.text()
		decoded := make([]byte, base64.StdEncoding.DecodedLen(len(text)))
		length, err := base64.StdEncoding.Decode(decoded, text)
		layout.Store(p, decoded[:length])
		return ok && err == nil
	default:
		n.memory.MakeSlice(p, 0)
		return d.readElements(n, n.memory.Value(p))
	}
}

// readElements appends to an empty slice.
func (d *jsonDecoder) readElements(n *jsonNode, slice reflect.Value) bool {
	more, ok := d.open('[', ']')
	for i := 0; more; i++ {
		slice.Grow(1)
		slice.SetLen(i + 1)
		if first, _ := layout.OfValue(slice).Slice(); !d.value(n.elem, first.Index(i, n.elem.memory.Size())) {
			return d.within("[" + strconv.Itoa(i) + "]")
		}
		more, ok = d.another(']')
	}
	return ok
}

func (d *jsonDecoder) readMap(n *jsonNode, p layout.Pointer) bool {
	v := n.memory.Value(p)
	v.Set(reflect.MakeMap(n.goType))
	s := d.borrow(n)
	more, ok := d.open('{', '}')
	for ; more; more, ok = d.another('}') {
		key, ok := d.key()
		if !ok {
			return false
		}
		s.key.SetString(d.intern(key))
		if !d.value(n.elem, layout.OfValue(s.value)) {
			return d.within("." + s.key.String())
		}
		v.SetMapIndex(s.key, s.value)
		s.value.SetZero()
	}
	d.scratches[n.scratch] = s
	return ok
}

// readStringMap spares the commonest map reflection, and growth.
func (d *jsonDecoder) readStringMap(n *jsonNode, p layout.Pointer) bool {
	d.pairs = d.pairs[:0]
	more, ok := d.open('{', '}')
	for ; more; more, ok = d.another('}') {
		text, ok := d.key()
		if !ok {
			return false
		}
		key, first := d.intern(text), d.next()
		if first == 'n' {
			text, ok = nil, d.keyword("null")
		} else {
			text, ok = d.text()
		}
		if !ok {
			d.fault.goType, d.fault.first = n.goType.Elem(), first
			return d.within("." + key)
		}
		d.pairs = append(d.pairs, key, d.intern(text))
	}
	entries := make(map[string]string, len(d.pairs)/2)
	for i := 0; i < len(d.pairs); i += 2 {
		entries[d.pairs[i]] = d.pairs[i+1]
	}
	clear(d.pairs)
	layout.Store(p, entries)
	return ok
}
