package wire

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Prune returns an object that has only the chosen fields of obj, which it does not change. It is
// for objects that our decoders have not read.
func (f *Fields) Prune(obj runtime.Object) runtime.Object {
	if f == nil {
		return obj
	}
	if untyped, ok := obj.(*unstructured.Unstructured); ok {
		return &unstructured.Unstructured{Object: f.pruneAny(untyped.Object).(map[string]any)}
	}
	pruned := reflect.New(reflect.TypeOf(obj)).Elem()
	f.copyChosen(pruned, reflect.ValueOf(obj))
	return pruned.Interface().(runtime.Object)
}

func (f *Fields) pruneAny(value any) any {
	if f == nil {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		pruned := map[string]any{}
		for name, member := range value {
			if inside, kept := f.within(name); kept {
				pruned[name] = inside.pruneAny(member)
			}
		}
		return pruned
	case []any:
		pruned := make([]any, len(value))
		for i, element := range value {
			pruned[i] = f.pruneAny(element)
		}
		return pruned
	default:
		return value
	}
}

// copyChosen fills in to, which is zero.
func (f *Fields) copyChosen(to, from reflect.Value) {
	switch kind := from.Kind(); {
	case f != nil && kind == reflect.Pointer && !from.IsNil():
		to.Set(reflect.New(from.Type().Elem()))
		f.copyChosen(to.Elem(), from.Elem())
	case f != nil && kind == reflect.Slice && !from.IsNil():
		to.Set(reflect.MakeSlice(from.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			f.copyChosen(to.Index(i), from.Index(i))
		}
	case f != nil && kind == reflect.Struct:
		for i := range from.NumField() {
			if inside, kept := f.ofField(from.Type().Field(i)); kept {
				inside.copyChosen(to.Field(i), from.Field(i))
			}
		}
	case to.CanSet():
		to.Set(from)
	}
}

// ofField returns the choice inside a field of a struct, and whether the field is kept at all.
func (f *Fields) ofField(field reflect.StructField) (*Fields, bool) {
	if name := jsonName(field); name != "" {
		return f.within(name)
	}
	return f, field.IsExported() || field.Type.Kind() == reflect.Struct
}
