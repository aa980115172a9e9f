package wire

import (
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Reshare is for own, a deep copy of shared that has been edited. It gives own the parts of shared
// that are still equal. It writes only to own's struct, since an edit may have linked in others' memory.
func Reshare(own, shared runtime.Object) {
	if untyped, ok := own.(*unstructured.Unstructured); ok {
		untyped.Object = reshareMembers(untyped.Object, shared.(*unstructured.Unstructured).Object, 1)
		return
	}
	reshareFields(reflect.ValueOf(own).Elem(), reflect.ValueOf(shared).Elem())
}

func reshareFields(own, shared reflect.Value) {
	switch own.Kind() {
	case reflect.Struct:
		for i := range own.NumField() {
			if own.Field(i).CanSet() {
				reshareFields(own.Field(i), shared.Field(i))
			}
		}
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if !own.IsNil() && reflect.DeepEqual(own.Interface(), shared.Interface()) {
			own.Set(shared)
		}
	default:
	}
}

// reshareMembers returns a copy of own. It looks for equal parts down to a depth.
func reshareMembers(own, shared map[string]any, depth int) map[string]any {
	own = maps.Clone(own)
	for name, member := range own {
		inner, isObject := member.(map[string]any)
		sharedInner, _ := shared[name].(map[string]any)
		if isObject && depth > 0 {
			own[name] = reshareMembers(inner, sharedInner, depth-1)
		} else if reflect.DeepEqual(member, shared[name]) {
			own[name] = shared[name]
		}
	}
	return own
}
