package listwatch

import (
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Stamp names one state of one object, as the server sent it and before any
// transform.
type Stamp struct {
	UID     types.UID
	Version string
}

// StampOf returns the stamp that obj carries. It is empty if obj has no metadata.
func StampOf(obj any) Stamp {
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return Stamp{}
	}
	return Stamp{UID: metadata.GetUID(), Version: metadata.GetResourceVersion()}
}

// Recreated reports whether two stamps under one name are known to be of different
// objects.
func (s Stamp) Recreated(other Stamp) bool {
	return s.UID != other.UID && s.UID != "" && other.UID != ""
}

// Reached reports whether version is known to be target or later.
func Reached(version, target string) bool {
	order, err := resourceversion.CompareResourceVersion(version, target)
	return err == nil && order >= 0
}

// Orderable reports whether version can be compared with others.
func Orderable(version string) bool { return Reached(version, version) }

// isVersion reports whether v names a state, rather than "any" or "latest".
func isVersion(v string) bool { return v != "" && v != "0" }

// Item is an object that is ready to be stored.
type Item struct {
	// Key is "namespace/name" or "name", taken after the transform.
	Key string
	// Object is what the transform returned, which may be of any type.
	Object any
	Stamp  Stamp
	// Unchanged marks an item of a list that the sink held already. Object is then
	// the one that the sink's Get returned.
	Unchanged bool
	// ByProgram marks an item that the program wrote to the sink, and no server sent.
	ByProgram bool
	// Indexed is what [Options.Index] returned for it.
	Indexed []IndexValues
}

// IndexValues is what one of the sink's index functions gives for an object.
type IndexValues struct {
	// Index tells the sink's indexes apart. They may come and go while an item waits to be stored.
	Index  int64
	Values []string
}

// Same reports whether two items have the same stamp and contents. The stamp
// alone proves nothing after a restore, or on a fake.
func (i Item) Same(other Item) bool {
	return i.Stamp == other.Stamp && (SamePointer(i.Object, other.Object) || sameContents(i.Object, other.Object))
}

// SamePointer is a == b for stored objects, which need not be comparable.
func SamePointer(a, b any) bool { return reflect.ValueOf(a).Kind() == reflect.Pointer && a == b }

// sameContents compares two objects but for their TypeMeta, which the codecs
// clear in a watch event and leave in the items of a list.
func sameContents(stored, listed any) bool {
	if reflect.TypeOf(stored) != reflect.TypeOf(listed) {
		return false
	}
	if embedsMessage(reflect.TypeOf(stored)) {
		return sameFields(stored, listed)
	}
	return reflect.DeepEqual(stored, listed) || reflect.DeepEqual(withoutTypeMeta(stored), withoutTypeMeta(listed))
}

// withoutTypeMeta returns obj, or a shallow copy of it with no TypeMeta.
func withoutTypeMeta(obj any) any {
	typed, ok := obj.(runtime.Object)
	if !ok {
		return obj
	}
	typeMeta, ok := typed.GetObjectKind().(*metav1.TypeMeta)
	value := reflect.ValueOf(obj)
	if !ok || typeMeta == nil || *typeMeta == (metav1.TypeMeta{}) || value.Kind() != reflect.Pointer {
		return obj
	}
	copied := reflect.New(value.Type().Elem())
	copied.Elem().Set(value.Elem())
	// A TypeMeta that is embedded by pointer is still the original's.
	if own, ok := copied.Interface().(runtime.Object).GetObjectKind().(*metav1.TypeMeta); ok && own != typeMeta {
		*own = metav1.TypeMeta{}
	}
	return copied.Interface()
}
