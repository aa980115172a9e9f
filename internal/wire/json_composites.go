package wire

import (
	"encoding/base64"
	"reflect"
	"strconv"
)

func (d *jsonDecoder) readStruct(n *jsonNode, v reflect.Value) bool {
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
		into := v
		for _, i := range field.index {
			into = into.Field(i)
		}
		if !d.value(field.node, into) {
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
func (d *jsonDecoder) readSlice(n *jsonNode, v reflect.Value) bool {
	if d.next() != '[' {
		return d.readSliceInPlace(n, v)
	}
	s := d.borrow(n)
	if !d.readElements(n, s.value) {
		return false
	}
	if length := s.value.Len(); length == 0 {
		v.Set(reflect.MakeSlice(n.goType, 0, 0))
	} else {
		v.Grow(length)
		v.SetLen(length)
		reflect.Copy(v, s.value)
		s.value.Clear()
		s.value.SetLen(0)
	}
	d.scratches[n.scratch] = s
	return true
}

func (d *jsonDecoder) readSliceInPlace(n *jsonNode, v reflect.Value) bool {
	switch {
	case d.next() == '"' && n.elem.goType.Kind() == reflect.Uint8:
		text, ok := d.text()
		decoded := make([]byte, base64.StdEncoding.DecodedLen(len(text)))
		length, err := base64.StdEncoding.Decode(decoded, text)
		v.SetBytes(decoded[:length])
		return ok && err == nil
	default:
		v.Set(reflect.MakeSlice(n.goType, 0, 0))
		return d.readElements(n, v)
	}
}

// readElements appends to an empty slice.
func (d *jsonDecoder) readElements(n *jsonNode, slice reflect.Value) bool {
	more, ok := d.open('[', ']')
	for i := 0; more; i++ {
		slice.Grow(1)
		slice.SetLen(i + 1)
		if !d.value(n.elem, slice.Index(i)) {
			return d.within("[" + strconv.Itoa(i) + "]")
		}
		more, ok = d.another(']')
	}
	return ok
}

func (d *jsonDecoder) readMap(n *jsonNode, v reflect.Value) bool {
	v.Set(reflect.MakeMap(n.goType))
	s := d.borrow(n)
	more, ok := d.open('{', '}')
	for ; more; more, ok = d.another('}') {
		key, ok := d.key()
		if !ok {
			return false
		}
		s.key.SetString(d.intern(key))
		if !d.value(n.elem, s.value) {
			return d.within("." + s.key.String())
		}
		v.SetMapIndex(s.key, s.value)
		s.value.SetZero()
	}
	d.scratches[n.scratch] = s
	return ok
}

// readStringMap spares the commonest map reflection, and growth.
func (d *jsonDecoder) readStringMap(n *jsonNode, v reflect.Value) bool {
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
	v.Set(reflect.ValueOf(entries))
	return ok
}
