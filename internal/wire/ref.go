package wire

import (
	"reflect"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// ref is a string, a map, a slice or a pointer with its type left out, so that a table can point
// to it weakly. It must only be turned back into the type that it came from.
type ref struct {
	data *byte
	// length is that of a string or a slice.
	length int
}

func refOfString(text string) ref { return ref{layout.StringData(text), len(text)} }

func (r ref) asString() string { return layout.StringAt(r.data, r.length) }

// refAt takes the map, slice or pointer at p. It first cuts a slice, so that an append to it makes a copy.
func refAt(p layout.Pointer, kind reflect.Kind) ref {
	if kind != reflect.Slice {
		return ref{data: layout.As[byte](p.Target())}
	}
	first, length := p.Slice()
	p.SetSlice(first, length)
	return ref{layout.As[byte](first), length}
}

// storeAt undoes refAt. A zero ref leaves the value at p as it is.
func (r ref) storeAt(p layout.Pointer, kind reflect.Kind) {
	switch {
	case r.data == nil:
	case kind == reflect.Slice:
		p.SetSlice(layout.Of(r.data), r.length)
	default:
		p.SetTarget(layout.Of(r.data))
	}
}

func refOfBoxed(value any) ref { return ref{data: layout.As[byte](layout.OfInterface(value))} }

// asBoxed undoes refOfBoxed, for a value of the same type as example.
func (r ref) asBoxed(example any) any { return layout.WithData(example, layout.Of(r.data)) }
