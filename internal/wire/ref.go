package wire

import (
	"reflect"
	"unsafe"
)

// ref is a string, a map, a slice or a pointer with its type left out, so that a table can point
// to it weakly. It must only be turned back into the type that it came from.
//
// This file has all of the package's uses of unsafe.
type ref struct {
	data *byte
	// length is that of a string or a slice.
	length int
}

func addressOf(data *byte) uintptr { return uintptr(unsafe.Pointer(data)) }

func refOfString(text string) ref { return ref{unsafe.StringData(text), len(text)} }

func (r ref) asString() string { return unsafe.String(r.data, r.length) }

// refOf takes a map, a slice or a pointer. It first cuts a slice, so that an append to it makes a copy.
func refOf(v reflect.Value) ref {
	if v.Kind() != reflect.Slice {
		return ref{data: (*byte)(v.UnsafePointer())}
	}
	v.SetCap(v.Len())
	return ref{(*byte)(v.UnsafePointer()), v.Len()}
}

// assignTo undoes refOf. A zero ref leaves v as it is.
func (r ref) assignTo(v reflect.Value) {
	switch address := unsafe.Pointer(v.UnsafeAddr()); {
	case r.data == nil:
	case v.Kind() == reflect.Slice:
		*(*[]byte)(address) = unsafe.Slice(r.data, r.length)
	default:
		*(**byte)(address) = r.data
	}
}

// interfaceWords is the layout of an any. Copies of one have the same data.
type interfaceWords struct{ goType, data *byte }

func refOfBoxed(value any) ref { return ref{data: (*interfaceWords)(unsafe.Pointer(&value)).data} }

// asBoxed undoes refOfBoxed, for a value of the same type as example.
func (r ref) asBoxed(example any) any {
	(*interfaceWords)(unsafe.Pointer(&example)).data = r.data
	return example
}
