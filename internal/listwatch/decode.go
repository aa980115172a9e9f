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

	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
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
	case source.IsTable(obj):
		return nil, errors.New("got a Table, want an object")
	}
	return meta.Accessor(obj)
}

// decode returns an object, or a *badObjectError.
func decode(p source.Payload) (runtime.Object, error) {
	obj, err := p.Decode()
	if err == nil {
		return obj, nil
	}
	bad := &badObjectError{err: err}
	if named, ok := errors.AsType[*wire.ObjectError](err); ok && named.Name != "" {
		bad.key = cache.NewObjectName(named.Namespace, named.Name).String()
		bad.stamp = object.Stamp{UID: named.UID, Version: named.ResourceVersion}
	}
	return nil, bad
}

func decodeWithMetadata(p source.Payload) (runtime.Object, metav1.Object, error) {
	obj, err := decode(p)
	if err != nil {
		return nil, nil, err
	}
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %T: %w", retry.ErrBadObject, obj, err)
	}
	return obj, metadata, nil
}

// errorEvent returns the error in an ERROR event. Unlike apierrors.FromObject, it
// never prints the object.
func errorEvent(p source.Payload) error {
	obj, err := p.Decode()
	if err != nil {
		return retry.ErrUnreadableError
	}
	if status, ok := errors.AsType[*apierrors.StatusError](apierrors.FromObject(obj)); ok {
		// That is how client-go's own watch passes on an event that it cannot decode.
		if cause, _ := apierrors.StatusCause(status, "ClientWatchDecoding"); strings.Contains(cause.Message, "unable to decode watch event") {
			return fmt.Errorf("%w: %w", retry.ErrUnreadableError, status)
		}
		return status
	}
	return fmt.Errorf("%w: it is a %T, not a Status", retry.ErrUnreadableError, obj)
}
