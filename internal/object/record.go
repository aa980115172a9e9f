package object

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/safeinformer/safeinformer/internal/compact"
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

// clone takes one allocation.
func (s Stamp) clone() Stamp {
	var both strings.Builder
	both.Grow(len(s.UID) + len(s.Version))
	both.WriteString(string(s.UID))
	both.WriteString(s.Version)
	return Stamp{UID: types.UID(both.String()[:len(s.UID)]), Version: both.String()[len(s.UID):]}
}

// Recreated reports whether two stamps under one name are known to be of different
// objects.
func (s Stamp) Recreated(other Stamp) bool {
	return s.UID != other.UID && s.UID != "" && other.UID != ""
}

// Record is an object that is ready to be stored.
type Record struct {
	// Key is "namespace/name" or "name", taken after the transform.
	Key string
	// Object is what the transform returned, which may be of any type, or else that as a *compact.Object.
	Object any
	// Decoded is what Object was encoded from, or nil. It is for the handlers of one event, and is never stored.
	Decoded any
	Stamp   Stamp
	// Unchanged marks a record of a list that the sink held already. Object is then
	// the one that the sink's Get returned.
	Unchanged bool
	// ByProgram marks a record that the program wrote to the sink, and no server sent.
	ByProgram bool
	// Indexed is what [Pipeline.Index] returned for it.
	Indexed []IndexValues
}

// IndexValues is what one of the sink's index functions gives for an object.
type IndexValues struct {
	// Index tells the sink's indexes apart. They may come and go while a record waits to be stored.
	Index  int64
	Values []string
}

// Same reports whether two records have the same stamp and contents. The stamp
// alone proves nothing after a restore, or on a fake.
func (r Record) Same(other Record) bool {
	return r.Stamp == other.Stamp && (SamePointer(r.Object, other.Object) || sameContents(r.Object, other.Object))
}

// SamePointer is a == b for stored objects, which need not be comparable.
func SamePointer(a, b any) bool { return reflect.ValueOf(a).Kind() == reflect.Pointer && a == b }

// sameContents compares two objects but for their TypeMeta, which the codecs
// clear in a watch event and leave in the items of a list.
func sameContents(stored, listed any) bool {
	a, _ := stored.(*compact.Object)
	if b, _ := listed.(*compact.Object); a != nil && b != nil && a.Identical(b) {
		return true
	}
	stored, listed = compact.Decoded(stored), compact.Decoded(listed)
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
	if inCopy, ok := copied.Interface().(runtime.Object).GetObjectKind().(*metav1.TypeMeta); ok && inCopy != typeMeta {
		*inCopy = metav1.TypeMeta{}
	}
	return copied.Interface()
}
