package wire

import (
	"reflect"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Objects must not share anything that code which only reads can write to. There are two such
// things: a slice's spare capacity, which append fills, and a struct's unexported fields, in
// which methods cache their results. Quantity's Cmp and String do that.

func isImmutable(t reflect.Type) bool {
	if t == reflect.TypeFor[metav1.FieldsV1]() {
		t = t.Field(0).Type // From apimachinery v0.38 it is only a handle.
	}
	return t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[unique.Handle[string]]()
}

// hasHiddenState reports whether a value has unexported fields in its own memory.
func hasHiddenState(t reflect.Type) bool {
	if t.Kind() == reflect.Struct && !isImmutable(t) {
		for field := range t.Fields() {
			if embedded := field.Anonymous && field.Type.Kind() == reflect.Struct; !field.IsExported() && !embedded || hasHiddenState(field.Type) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Array && hasHiddenState(t.Elem())
}

// isPrivate reports whether t is a pointer or a slice that each object needs its own of. A map is
// never private for its values' sake, since a reader gets copies of those.
func isPrivate(t reflect.Type) bool {
	return (t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice) && hasHiddenState(t.Elem())
}

// makeShareable reports whether objects can share a value that no plan has built. It takes the spare
// capacity from a slice only if inPlace says that its header is in the object. Behind a pointer,
// an unmarshaler may have linked in memory that others use.
func makeShareable(v reflect.Value, inPlace bool, depth int) bool {
	kind, shareable := v.Kind(), true
	switch {
	case v.IsZero(), isImmutable(v.Type()):
	case depth > maxSharedDepth, isPrivate(v.Type()), hasHiddenState(v.Type()):
		return false
	case kind == reflect.Pointer, kind == reflect.Interface:
		return makeShareable(v.Elem(), false, depth+1)
	case kind == reflect.Struct:
		for i := range v.NumField() {
			shareable = shareable && makeShareable(v.Field(i), inPlace, depth+1)
		}
	case kind == reflect.Slice && v.Cap() > v.Len():
		if !inPlace || !v.CanSet() {
			return false
		}
		v.SetCap(v.Len())
		return makeShareable(v, inPlace, depth)
	case kind == reflect.Map, (kind == reflect.Slice || kind == reflect.Array) && v.Type().Elem().Kind() != reflect.Uint8:
		for _, element := range v.Seq2() {
			shareable = shareable && makeShareable(element, inPlace && kind == reflect.Array, depth+1)
		}
	}
	return shareable
}

// managedFieldsHaveBytes says that a FieldsV1 is just a []byte. With one build tag, and from
// apimachinery v0.38, it is an interned string.
var managedFieldsHaveBytes = startsWithBytes(reflect.TypeFor[metav1.FieldsV1]()) && reflect.TypeFor[metav1.FieldsV1]().NumField() == 1

// startsWithBytes reports whether a struct's address is also that of a []byte, as a RawExtension's is.
func startsWithBytes(t reflect.Type) bool {
	first := t.Field(0)
	return first.Type == reflect.TypeFor[[]byte]() && first.Offset == 0 && first.IsExported()
}
