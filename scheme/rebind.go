package scheme

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// rebind returns a copy of codecs that has no reference to known.global, and false if it had none.
//
// A CodecFactory does not tell its options, and takes only a *runtime.Scheme. So rebind walks
// its private fields, as clone does, and names none of them. Where a field is an interface it
// gets known, and otherwise a scheme that never changes.
func rebind(codecs serializer.CodecFactory, known layered) (serializer.CodecFactory, bool) {
	fixed := known.registry.Copy()
	// The name is in the error for a kind that a scheme lacks.
	if name := reflect.ValueOf(fixed).Elem().FieldByName("schemeName"); name.Kind() == reflect.String {
		writable(name).SetString(name.String() + ", as it was when scheme.Isolate was called")
	}
	found := rebinder{known, fixed}.walk(reflect.ValueOf(&codecs).Elem())
	return codecs, found
}

type rebinder struct {
	known layered
	fixed *runtime.Scheme
}

// walk replaces the global scheme under the addressable value v, and reports whether it was
// there. It writes only to v and to copies.
func (r rebinder) walk(v reflect.Value) (found bool) {
	if s, isScheme := reflect.TypeAssert[*runtime.Scheme](v); isScheme {
		if s != r.known.global {
			return false
		}
		replacement := reflect.ValueOf(r.known)
		if !replacement.Type().AssignableTo(v.Type()) {
			replacement = reflect.ValueOf(r.fixed)
		}
		v.Set(replacement)
		return true
	}

	copied := v
	switch kind := v.Kind(); {
	case kind == reflect.Struct && strings.HasPrefix(v.Type().PkgPath(), reflect.TypeFor[runtime.Scheme]().PkgPath()):
		for i := range v.NumField() {
			found = r.walk(writable(v.Field(i))) || found
		}
	case kind == reflect.Slice:
		copied = reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v)
		for i := range copied.Len() {
			found = r.walk(copied.Index(i)) || found
		}
	case (kind == reflect.Pointer || kind == reflect.Interface) && !v.IsNil():
		copied = reflect.New(v.Elem().Type())
		copied.Elem().Set(v.Elem())
		found = r.walk(copied.Elem())
		if kind == reflect.Interface {
			copied = copied.Elem()
		}
	}
	if found {
		v.Set(copied)
	}
	return found
}
