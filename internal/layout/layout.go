// Package layout reads and writes values by their addresses, for decoders that follow a plan of
// offsets. It has every use of unsafe that decoding needs, and needs no linkname.
//
// Nothing here checks a type. The caller keeps one rule: a [Pointer] is only used as the type that
// is stored there, or as one that differs from it only in the names of types, and every offset and
// size comes from reflect. No input may choose an offset, and an index is checked against its
// slice's length. Under -race the compiler checks each conversion for alignment and bounds.
package layout

import (
	"reflect"
	"unsafe"
)

// Pointer is the address of a value, with its type left out. It keeps the value alive. The zero
// Pointer is nil.
type Pointer struct{ address unsafe.Pointer }

// Of returns p with its type left out.
func Of[T any](p *T) Pointer { return Pointer{unsafe.Pointer(p)} }

// OfValue returns the address of v, which must be addressable.
func OfValue(v reflect.Value) Pointer { return Pointer{unsafe.Pointer(v.UnsafeAddr())} }

// OfInterface returns the pointer that an interface holds, such as a runtime.Object. For a value
// that is no pointer, it returns the word by which [WithData] makes a copy of the interface.
func OfInterface(value any) Pointer { return Pointer{wordsOf(&value).data} }

// WithData undoes [OfInterface], for a value of the same type as example.
func WithData(example any, data Pointer) any {
	wordsOf(&example).data = data.address
	return example
}

// interfaceWords is the layout of an any.
type interfaceWords struct{ goType, data unsafe.Pointer }

func wordsOf(value *any) *interfaceWords { return (*interfaceWords)(unsafe.Pointer(value)) }

// As gives p its type back.
func As[T any](p Pointer) *T { return (*T)(p.address) }

// Load returns the T at p.
func Load[T any](p Pointer) T { return *(*T)(p.address) }

// Store writes a T to p.
func Store[T any](p Pointer, value T) { *(*T)(p.address) = value }

// IsNil reports whether p points to nothing.
func (p Pointer) IsNil() bool { return p.address == nil }

// Address is for sorting. It cannot be turned back into a Pointer.
func (p Pointer) Address() uintptr { return uintptr(p.address) }

// Field returns the field of the struct at p that has this reflect.StructField.Offset.
func (p Pointer) Field(offset uintptr) Pointer { return Pointer{unsafe.Add(p.address, offset)} }

// Index returns an element of the array that begins at p. i must be below the array's length.
func (p Pointer) Index(i int, elementSize uintptr) Pointer {
	return Pointer{unsafe.Add(p.address, uintptr(i)*elementSize)}
}

// Target returns the pointer or the map that is stored at p, which may be nil.
func (p Pointer) Target() Pointer { return Load[Pointer](p) }

// SetTarget stores a pointer, or a map that Target returned, at p.
func (p Pointer) SetTarget(target Pointer) { Store(p, target) }

// sliceWords is the layout of a slice.
type sliceWords struct {
	first            Pointer
	length, capacity int
}

// Slice returns the first element and the length of the slice at p. first is nil only if the slice is.
func (p Pointer) Slice() (first Pointer, length int) {
	words := As[sliceWords](p)
	return words.first, words.length
}

// SetSlice stores at p a slice with no spare capacity, from what Slice returned.
func (p Pointer) SetSlice(first Pointer, length int) { Store(p, sliceWords{first, length, length}) }

// Type is a Go type, made ready for quick use. It is safe for concurrent use.
type Type struct {
	goType reflect.Type
	size   uintptr
	// nilPointer holds a nil pointer to the type. With it, no call has to look that pointer's type up.
	nilPointer any
}

// TypeOf is slow enough that a plan should keep its result.
func TypeOf(t reflect.Type) Type {
	return Type{t, t.Size(), reflect.Zero(reflect.PointerTo(t)).Interface()}
}

// Reflect returns what TypeOf was given.
func (t *Type) Reflect() reflect.Type { return t.goType }

// Size returns the distance between two elements of the type in an array.
func (t *Type) Size() uintptr { return t.size }

// New allocates a zero value of the type.
func (t *Type) New() Pointer { return Pointer{reflect.New(t.goType).UnsafePointer()} }

// Interface returns p as a pointer to the type, for a call of its methods. It does not allocate.
func (t *Type) Interface(p Pointer) any { return WithData(t.nilPointer, p) }

// Value returns the value of the type at p, addressable and settable. It does not allocate.
func (t *Type) Value(p Pointer) reflect.Value { return reflect.ValueOf(t.Interface(p)).Elem() }

// MakeSlice is for a slice type. It stores at p a new slice of zero elements, which is not nil and
// has no spare capacity, and returns its first element. It allocates once.
func (t *Type) MakeSlice(p Pointer, length int) (first Pointer) {
	if length == 0 {
		first = Of(&noElements)
	} else {
		Store(p, sliceWords{})
		t.Value(p).Grow(length)
		first, _ = p.Slice()
	}
	p.SetSlice(first, length)
	return first
}

// noElements is where empty slices point. It is aligned for any element.
var noElements uint64

// String returns data as a string, with no copy. Nothing may write to data afterwards, and the
// string keeps all of data's array alive.
func String(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Bytes returns the bytes of text, with no copy. Nothing may write to them.
func Bytes(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// StringData returns the first byte of text.
func StringData(text string) *byte { return unsafe.StringData(text) }

// StringAt undoes [StringData], for a string of this length.
func StringAt(first *byte, length int) string { return unsafe.String(first, length) }
