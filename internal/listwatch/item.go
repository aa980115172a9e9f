package listwatch

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// expectation is what the objects of a watch must be. Zero fields accept anything.
type expectation struct {
	goType reflect.Type
	kind   schema.GroupVersionKind
}

func expect(example runtime.Object) expectation {
	e := expectation{goType: reflect.TypeOf(example)}
	if u, ok := example.(*unstructured.Unstructured); ok && u != nil {
		e.kind = u.GroupVersionKind()
	}
	return e
}

// check returns the metadata of an event's object, or why the event is of no use.
func (e expectation) check(kind watch.EventType, obj runtime.Object) (metav1.Object, error) {
	switch kind {
	case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark:
	default:
		return nil, fmt.Errorf("unknown event type %q", kind)
	}
	switch {
	case obj == nil:
		return nil, errors.New("the event has no object")
	case e.goType != nil && reflect.TypeOf(obj) != e.goType:
		return nil, fmt.Errorf("got a %T, want a %v", obj, e.goType)
	case !e.kind.Empty() && obj.GetObjectKind().GroupVersionKind() != e.kind:
		return nil, fmt.Errorf("got kind %v, want %v", obj.GetObjectKind().GroupVersionKind(), e.kind)
	case isTable(obj):
		return nil, errors.New("got a Table, want an object")
	}
	return meta.Accessor(obj)
}

// isTable reports whether obj is the tabular rendering that kubectl asks for.
func isTable(obj runtime.Object) bool {
	if _, ok := obj.(runtime.Unstructured); !ok {
		return false
	}
	return obj.GetObjectKind().GroupVersionKind().GroupKind() == schema.GroupKind{Group: metav1.GroupName, Kind: "Table"}
}

func stampOf(metadata metav1.Object) Stamp {
	return Stamp{UID: metadata.GetUID(), Version: metadata.GetResourceVersion()}
}

// prepare stamps, transforms and keys an object, in that order.
func (r *Loop) prepare(obj runtime.Object, metadata metav1.Object) (Item, error) {
	item := Item{Key: cache.MetaObjectToName(metadata).String(), Object: obj, Stamp: stampOf(metadata)}
	if r.options.DropManagedFields {
		metadata.SetManagedFields(nil)
	}
	if r.options.Transform == nil {
		return item, nil
	}
	name := item.Key
	var err error
	if item.Object, err = r.options.Transform(obj); err != nil {
		return Item{}, &flaw{name, item.Stamp, fmt.Errorf("transform %s: %w", name, err)}
	}
	if item.Key, err = cache.DeletionHandlingMetaNamespaceKeyFunc(item.Object); err != nil {
		return Item{}, &flaw{name, item.Stamp, fmt.Errorf("transform %s: the result is a %T: %w", name, item.Object, err)}
	}
	return item, nil
}

// Same reports whether two items have the same stamp and contents. The stamp
// alone proves nothing after a restore, or on a fake.
func (i Item) Same(other Item) bool {
	return i.Stamp == other.Stamp && sameContents(i.Object, other.Object)
}

// sameContents compares two objects but for their TypeMeta, which the codecs
// clear in a watch event and leave in the items of a list.
func sameContents(stored, listed any) bool {
	if reflect.TypeOf(stored) != reflect.TypeOf(listed) {
		return false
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
