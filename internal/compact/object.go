package compact

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// Object is an API object at rest. It never changes, and is safe for concurrent use.
type Object struct {
	base *base
	// packed is empty if the object is the one that the base was made from.
	packed string
	head   head
	// size is that of the flat form, and weight about that of the decoded object.
	size, weight uint32
}

// workspace is what one call needs. The pool gives it up within two garbage collections.
type workspace struct {
	writer writer
	packer packer
	reader reader
	ofBase unpackedBase
	// These are buffers for flat forms.
	ofObject, ofHead []byte
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func (o *Object) flat(w *workspace) []byte {
	flat := o.base.flat(&w.ofBase)
	if o.packed == "" {
		return flat
	}
	w.ofObject = unpack(w.ofObject, flat, layout.Bytes(o.packed), int(o.size))
	return w.ofObject
}

// Type returns the struct type that the object was made from a pointer to.
func (o *Object) Type() reflect.Type { return o.base.plan.goType.Reflect() }

// Weight returns about how many bytes the object takes when it is decoded.
func (o *Object) Weight() int { return int(o.weight) }

// Decode returns a new object, equal to the one that was encoded.
func (o *Object) Decode() any {
	goType := &o.base.plan.goType
	into := goType.New()
	o.decodeAt(into)
	return goType.Interface(into)
}

// DecodeInto overwrites what a pointer points to. It returns false, and does nothing, unless that is of [Object.Type].
func (o *Object) DecodeInto(pointer any) bool {
	v := reflect.ValueOf(pointer)
	if v.Kind() != reflect.Pointer || v.IsNil() || v.Type().Elem() != o.Type() {
		return false
	}
	v.Elem().SetZero()
	o.decodeAt(layout.OfInterface(pointer))
	return true
}

func (o *Object) decodeAt(into layout.Pointer) {
	w := workspaces.Get().(*workspace)
	w.reader.unflatten(o.base.plan, o.flat(w), into)
	workspaces.Put(w)
}

// Identical reports whether two objects have the same flat form. If so they are equal, and otherwise they seldom are.
func (o *Object) Identical(other *Object) bool {
	if o.size != other.size || o.base.plan != other.base.plan {
		return false
	}
	a, b := workspaces.Get().(*workspace), workspaces.Get().(*workspace)
	defer workspaces.Put(a)
	defer workspaces.Put(b)
	return bytes.Equal(o.flat(a), other.flat(b))
}

// Decoded decodes an [*Object], and returns anything else as it is.
func Decoded(held any) any {
	if encoded, ok := held.(*Object); ok {
		return encoded.Decode()
	}
	return held
}

// Fresh is an Object with the one that it was made from, which saves its first reader the decoding.
type Fresh struct {
	Encoded *Object
	Decoded any
}
