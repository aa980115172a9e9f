package wire

import (
	"bytes"
	"reflect"
	"slices"
	"strconv"

	"github.com/safeinformer/safeinformer/internal/layout"
)

func (d *jsonDecoder) readInterface(_ *jsonNode, p layout.Pointer) bool {
	value, ok := d.readAny(nil)
	if ok {
		layout.Store(p, value)
	}
	return ok
}

// readAny reads a value as Kubernetes does into an interface: a number is an
// int64 if it can be.
func (d *jsonDecoder) readAny(keep *Fields) (any, bool) {
	switch d.next() {
	case '{', '[':
		if d.share != ShareParts {
			return d.readContainer(keep)
		}
		shape := anyShape
		if keep != nil {
			shape = keep.shape
		}
		var value any = []any(nil)
		if d.next() == '{' {
			value = map[string]any(nil)
		}
		known, ok := d.shared(shape, func() (_ ref, ok bool) {
			value, ok = d.readContainer(keep)
			return refOfBoxed(value), ok
		})
		if known.data != nil {
			value = known.asBoxed(value)
		}
		return value, ok
	case '"':
		text, ok := d.text()
		return d.internBoxed(text), ok
	case 'n':
		return nil, d.keyword("null")
	case 't':
		return true, d.keyword("true")
	case 'f':
		return false, d.keyword("false")
	}
	text, ok := d.number()
	if !bytes.ContainsAny(text, ".eE") {
		if integer, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return integer, ok
		}
	}
	float, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		d.fault.goType, d.fault.first = reflect.TypeFor[float64](), '0'
	}
	return float, ok && err == nil
}

func (d *jsonDecoder) readContainer(keep *Fields) (any, bool) {
	if d.next() == '[' {
		return d.readArray(keep)
	}
	return d.readObject(keep)
}

// readObject allocates a map of the right size, once it has read the members.
func (d *jsonDecoder) readObject(keep *Fields) (map[string]any, bool) {
	// We write to an object's own map and to that of its metadata, so those are never shared.
	isRoot, first := d.depth == 0, len(d.members)
	defer func() { d.members = slices.Delete(d.members, first, len(d.members)) }()
	more, ok := d.open('{', '}')
	for ; more; more, ok = d.another('}') {
		text, ok := d.key()
		if !ok {
			return nil, false
		}
		m := member{key: d.intern(text)}
		switch inside, kept := keep.within(m.key); {
		case !kept:
			if !d.drop() {
				return nil, d.within("." + m.key)
			}
			continue
		case isRoot && m.key == "metadata" && d.next() == '{':
			m.value, ok = d.readObject(inside)
		default:
			m.value, ok = d.readAny(inside)
		}
		if !ok {
			return nil, d.within("." + m.key)
		}
		d.members = append(d.members, m)
	}
	object := make(map[string]any, len(d.members)-first)
	for _, m := range d.members[first:] {
		object[m.key] = m.value
	}
	return object, ok
}

// member is of an object or, with no key, of an array.
type member struct {
	key   string
	value any
}

func (d *jsonDecoder) readArray(keep *Fields) ([]any, bool) {
	first := len(d.members)
	defer func() { d.members = slices.Delete(d.members, first, len(d.members)) }()
	more, ok := d.open('[', ']')
	for ; more; more, ok = d.another(']') {
		element, ok := d.readAny(keep)
		if !ok {
			return nil, d.within("[" + strconv.Itoa(len(d.members)-first) + "]")
		}
		d.members = append(d.members, member{value: element})
	}
	array := make([]any, len(d.members)-first)
	for i, m := range d.members[first:] {
		array[i] = m.value
	}
	return array, ok
}
