package compact

import (
	"path"
	"reflect"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// hasHandWrittenCopy reports whether a deep copy of a t may call a method that no generator wrote.
// Such a method can drop or change any value, so one object's copy says nothing of the next one's.
func hasHandWrittenCopy(t reflect.Type, seen sets.Set[reflect.Type]) bool {
	if seen.Has(t) || hasExactCopies(t.PkgPath()) {
		return false
	}
	seen.Insert(t)
	for _, method := range copyMethods(t) {
		if !isGenerated(method) {
			return true
		}
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return hasHandWrittenCopy(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if hasHandWrittenCopy(f.Type, seen) {
				return true
			}
		}
	default:
	}
	return false
}

// hasExactCopies is true for the packages of Time, Quantity, Unstructured and JSONSchemaProps, whose
// deep copies are written by hand and are equal to their originals.
func hasExactCopies(pkg string) bool {
	return strings.HasPrefix(pkg, "k8s.io/apimachinery/") || strings.HasPrefix(pkg, "k8s.io/apiextensions-apiserver/")
}

// copyMethods returns those of a named type, each with the receiver that it was declared on.
func copyMethods(t reflect.Type) map[string]reflect.Method {
	if t.Name() == "" || t.Kind() == reflect.Interface {
		return nil
	}
	methods := map[string]reflect.Method{}
	note := func(method reflect.Method, found bool) {
		if found {
			methods[method.Name] = method
		}
	}
	for _, receiver := range []reflect.Type{reflect.PointerTo(t), t} {
		// Unless each name is a constant, the linker keeps every method in the program.
		note(receiver.MethodByName("DeepCopyObject"))
		note(receiver.MethodByName("DeepCopyInto"))
		note(receiver.MethodByName("DeepCopy"))
	}
	return methods
}

// isGenerated goes by the name that deepcopy-gen and controller-gen give their output.
func isGenerated(method reflect.Method) bool {
	function := runtime.FuncForPC(method.Func.Pointer())
	file, _ := function.FileLine(function.Entry())
	return strings.HasPrefix(path.Base(file), "zz_generated")
}
