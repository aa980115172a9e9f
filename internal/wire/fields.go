package wire

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Fields is a choice of an object's fields by their JSON names. A nil *Fields is all of them.
// A path goes through a list to each of its elements.
type Fields struct {
	// named has, for each name, the choice within that field.
	named map[string]*Fields
	// others says that the fields that are not named are kept whole. Otherwise they are dropped.
	others bool
	shape  shapeID
}

func newFields(others bool) *Fields { return &Fields{map[string]*Fields{}, others, newShapeID()} }

// nothing marks a field that is dropped although the others are kept.
var nothing = &Fields{}

// identity is what no controller can do without. One that did not see an object's finalizers or owners
// would erase those of others when it patched in its own.
var identity = []string{
	"apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid", "metadata.resourceVersion",
	"metadata.generation", "metadata.finalizers", "metadata.ownerReferences", "metadata.deletionTimestamp",
}

// ParseFields returns the choice of some paths, such as "spec.nodeName", and of an object's
// identity. With no paths it returns nil.
func ParseFields(paths []string) (*Fields, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	root := newFields(false)
	for _, path := range slices.Concat(paths, identity) {
		names := strings.Split(path, ".")
		if slices.Contains(names, "") || strings.ContainsAny(path, "[]*{}$, \t\r\n") {
			return nil, fmt.Errorf(`%q is not a path: join JSON names with dots, as in "spec.containers.image", and give each path as an argument of its own`, path)
		}
		root.add(names)
	}
	return root, nil
}

func (f *Fields) add(names []string) {
	within, chosen := f.named[names[0]]
	switch {
	case len(names) == 1:
		f.named[names[0]] = nil
	case !chosen:
		f.named[names[0]] = newFields(false)
		fallthrough
	case within != nil:
		f.named[names[0]].add(names[1:])
	}
}

// within returns the choice inside a field, and whether the field is kept at all.
func (f *Fields) within(name string) (*Fields, bool) {
	if f == nil {
		return nil, true
	}
	if inside, named := f.named[name]; named {
		return inside, inside != nothing
	}
	return nil, f.others
}

// Keeps reports whether the field at a path is kept whole, and whether any of it is.
func (f *Fields) Keeps(path ...string) (whole, some bool) {
	for _, name := range path {
		if f, some = f.within(name); !some {
			return false, false
		}
	}
	return f == nil, true
}

// without returns f less the field at a path.
func (f *Fields) without(names ...string) *Fields {
	inside, kept := f.within(names[0])
	if !kept {
		return f
	}
	less := newFields(f == nil || f.others)
	if f != nil {
		maps.Copy(less.named, f.named)
	}
	if less.named[names[0]] = nothing; len(names) > 1 {
		less.named[names[0]] = inside.without(names[1:]...)
	}
	return less
}

// Check returns an error that names a path which objects like example do not have. Of an
// unstructured object only the metadata is known.
func (f *Fields) Check(example runtime.Object) error {
	if f == nil {
		return nil
	}
	if _, untyped := example.(runtime.Unstructured); untyped {
		return f.named["metadata"].check(reflect.TypeFor[metav1.ObjectMeta](), "metadata")
	}
	if example == nil {
		return errors.New("the informer has no example object, so its type is not known")
	}
	return f.check(reflect.TypeOf(example), "")
}

func (f *Fields) check(t reflect.Type, path string) error {
	if f == nil {
		return nil
	}
	t = elementOf(t)
	fields := jsonFieldsOf(t)
	for _, name := range slices.Sorted(maps.Keys(f.named)) {
		inner := strings.TrimPrefix(path+"."+name, ".")
		field, found := fields[name]
		switch {
		case t.Kind() != reflect.Struct || (unmarshalsItself(t) && path != ""):
			return fmt.Errorf("the path %q leads into a %v, which can only be kept whole: use %q", inner, t, path)
		case !found && !slices.Contains(identity, inner):
			return fmt.Errorf("there is no field %q: %v has %s", inner, t, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		case found:
			if err := f.named[name].check(field, inner); err != nil {
				return err
			}
		}
	}
	return nil
}

// elementOf looks through pointers and lists.
func elementOf(t reflect.Type) reflect.Type {
	for range maxDepth { // A type may be a list of itself.
		if (t.Kind() != reflect.Pointer && t.Kind() != reflect.Slice) || unmarshalsItself(t) {
			break
		}
		t = t.Elem()
	}
	return t
}

// jsonName returns "" for a field whose own fields count as its parent's, and "-" for one that JSON lacks.
func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	switch {
	case name == "" && field.Anonymous && elementOf(field.Type).Kind() == reflect.Struct:
		return ""
	case !field.IsExported():
		return "-"
	case name == "":
		return field.Name
	default:
		return name
	}
}

// jsonFieldsOf returns the types of a struct's fields, by their JSON names.
func jsonFieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return fields
	}
	for field := range t.Fields() {
		switch name := jsonName(field); {
		case name == "" && elementOf(field.Type) != t:
			maps.Copy(fields, jsonFieldsOf(elementOf(field.Type)))
		case name != "-" && name != "":
			fields[name] = field.Type
		}
	}
	return fields
}
