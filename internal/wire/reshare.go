package wire

import (
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Reshare takes edited, a deep copy of shared that a transform has changed, and gives it the parts of
// shared that are still equal. It writes only to edited's struct, since a transform may have linked in other memory.
func Reshare(edited, shared runtime.Object) {
	if untyped, ok := edited.(*unstructured.Unstructured); ok {
		untyped.Object = reshareMembers(untyped.Object, shared.(*unstructured.Unstructured).Object, 1)
		return
	}
	reshareFields(reflect.ValueOf(edited).Elem(), reflect.ValueOf(shared).Elem())
}

func reshareFields(edited, shared reflect.Value) {
	switch edited.Kind() {
	case reflect.Struct:
		for i := range edited.NumField() {
			if edited.Field(i).CanSet() {
				reshareFields(edited.Field(i), shared.Field(i))
			}
		}
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if !edited.IsNil() && reflect.DeepEqual(edited.Interface(), shared.Interface()) {
			edited.Set(shared)
		}
	default:
	}
}

// reshareMembers returns a copy of edited. It looks for equal parts down to a depth.
func reshareMembers(edited, shared map[string]any, depth int) map[string]any {
	edited = maps.Clone(edited)
	for name, member := range edited {
		inner, isObject := member.(map[string]any)
		sharedInner, _ := shared[name].(map[string]any)
		if isObject && depth > 0 {
			edited[name] = reshareMembers(inner, sharedInner, depth-1)
		} else if reflect.DeepEqual(member, shared[name]) {
			edited[name] = shared[name]
		}
	}
	return edited
}
