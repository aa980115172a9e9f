package wire

import (
	"bytes"
	"reflect"
	"strconv"
)

func (d *jsonDecoder) readInterface(_ *jsonNode, v reflect.Value) bool {
	value, ok := d.readAny(nil)
	if ok {
		v.Set(reflect.ValueOf(value))
	}
	return ok
}

// readAny reads a value as Kubernetes does into an interface: a number is an
// int64 if it can be. It leaves out the member at the path omit.
func (d *jsonDecoder) readAny(omit []string) (any, bool) {
	switch d.next() {
	case '{':
		return d.readObject(omit)
	case '[':
		return d.readArray()
	case '"':
		text, ok := d.text()
		return d.strings.get(text), ok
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

func (d *jsonDecoder) readObject(omit []string) (map[string]any, bool) {
	object := map[string]any{}
	more, ok := d.open('{', '}')
	for ; more; more, ok = d.another('}') {
		text, ok := d.key()
		if !ok {
			return nil, false
		}
		key := d.strings.get(text)
		switch {
		case len(omit) == 0 || key != omit[0]:
			object[key], ok = d.readAny(nil)
		case len(omit) > 1:
			object[key], ok = d.readAny(omit[1:])
		default:
			ok = d.skip()
		}
		if !ok {
			return nil, d.within("." + key)
		}
	}
	return object, ok
}

func (d *jsonDecoder) readArray() ([]any, bool) {
	array := []any{}
	more, ok := d.open('[', ']')
	for ; more; more, ok = d.another(']') {
		element, ok := d.readAny(nil)
		if !ok {
			return nil, d.within("[" + strconv.Itoa(len(array)) + "]")
		}
		array = append(array, element)
	}
	return array, ok
}
