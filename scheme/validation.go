package scheme

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// This file lets the package compile with apimachinery v0.36, whose Scheme has no
// HasValidationFunc, and takes validation options as the names of those that are on.

func hasValidationFunc(s *runtime.Scheme, obj runtime.Object) bool {
	if s, ok := any(s).(interface{ HasValidationFunc(runtime.Object) bool }); ok {
		return s.HasValidationFunc(obj)
	}
	byType := reflect.ValueOf(s).Elem().FieldByName("validationFuncs")
	return obj != nil && byType.MapIndex(reflect.ValueOf(reflect.TypeOf(obj))).IsValid()
}

// optionsFor returns options in the form that a scheme's Validate takes.
func optionsFor[O map[string]bool | []string](_ func(context.Context, O, runtime.Object, ...string) field.ErrorList, options map[string]bool) O {
	if same, ok := any(options).(O); ok {
		return same
	}
	on := slices.DeleteFunc(slices.Sorted(maps.Keys(options)), func(name string) bool { return !options[name] })
	return any(on).(O)
}
