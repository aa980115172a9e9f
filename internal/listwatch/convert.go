package listwatch

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/wire"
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

// converter turns decoded objects into items.
type converter struct {
	dropManagedFields bool
	// shared says that objects may have parts in common.
	shared    bool
	complete  func(runtime.Object)
	transform cache.TransformFunc
}

// item stamps, transforms and keys an object, in that order.
func (c converter) item(obj runtime.Object, metadata metav1.Object) (Item, error) {
	item := Item{Key: cache.MetaObjectToName(metadata).String(), Object: obj, Stamp: StampOf(metadata)}
	if c.dropManagedFields {
		metadata.SetManagedFields(nil)
	}
	if c.complete != nil {
		c.complete(obj)
	}
	if c.transform == nil {
		return item, nil
	}
	name := item.Key
	var err error
	if item.Object, err = c.transformOwn(obj); err != nil {
		return Item{}, &badObjectError{name, item.Stamp, fmt.Errorf("transform %s: %w", name, err)}
	}
	if item.Key, err = cache.DeletionHandlingMetaNamespaceKeyFunc(item.Object); err != nil {
		return Item{}, &badObjectError{name, item.Stamp, fmt.Errorf("transform %s: the result is a %T: %w", name, item.Object, err)}
	}
	return item, nil
}

// transformOwn gives the transform an object that it may edit. What it leaves as it was is shared again.
func (c converter) transformOwn(obj runtime.Object) (any, error) {
	if !c.shared {
		return c.transform(obj)
	}
	own := obj.DeepCopyObject()
	result, err := c.transform(own)
	if err == nil && SamePointer(own, result) && reflect.TypeOf(own) == reflect.TypeOf(obj) {
		wire.Reshare(own, obj)
	}
	return result, err
}

// decode returns an object, or a *badObjectError.
func decode(p payload) (runtime.Object, error) {
	obj, err := p.Decode()
	if err == nil {
		return obj, nil
	}
	bad := &badObjectError{err: err}
	if named, ok := errors.AsType[*wire.ObjectError](err); ok && named.Name != "" {
		bad.key = cache.NewObjectName(named.Namespace, named.Name).String()
		bad.stamp = Stamp{UID: named.UID, Version: named.ResourceVersion}
	}
	return nil, bad
}

func decodeWithMetadata(p payload) (runtime.Object, metav1.Object, error) {
	obj, err := decode(p)
	if err != nil {
		return nil, nil, err
	}
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %T: %w", errBadObject, obj, err)
	}
	return obj, metadata, nil
}

// errorEvent returns the error in an ERROR event. Unlike apierrors.FromObject, it
// never prints the object.
func errorEvent(p payload) error {
	obj, err := p.Decode()
	if err != nil {
		return errUnreadableError
	}
	if status, ok := errors.AsType[*apierrors.StatusError](apierrors.FromObject(obj)); ok {
		// That is how client-go's own watch passes on an event that it cannot decode.
		if cause, _ := apierrors.StatusCause(status, "ClientWatchDecoding"); strings.Contains(cause.Message, "unable to decode watch event") {
			return fmt.Errorf("%w: %w", errUnreadableError, status)
		}
		return status
	}
	return fmt.Errorf("%w: it is a %T, not a Status", errUnreadableError, obj)
}
