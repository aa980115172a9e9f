package controllerruntime

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// kindStamper lets event recorders, whose scheme is fixed when the manager is made, refer to objects
// of later kinds. They ask their scheme only about an object that does not say its kind.
type kindStamper struct {
	kinds *kinds
	fixed *runtime.Scheme
}

func (s kindStamper) stamp(obj runtime.Object) runtime.Object {
	if obj == nil || knows(s.fixed, obj) || !obj.GetObjectKind().GroupVersionKind().Empty() {
		return obj
	}
	if gvk, err := s.kinds.gvkOf(obj); err == nil {
		obj = obj.DeepCopyObject()
		obj.GetObjectKind().SetGroupVersionKind(gvk)
	}
	return obj
}

// stampingManager puts a stamper before a manager's recorders for the events.k8s.io API. R is their
// interface, which has another name and another method from controller-runtime v0.25.
type stampingManager[R events.EventRecorder] struct {
	manager.Manager
	stamper     kindStamper
	getRecorder func(manager.Manager, string) R
}

// newStampingManager infers R from getRecorder, which is manager.Manager.GetEventRecorder.
func newStampingManager[R events.EventRecorder](inner manager.Manager, stamper kindStamper, getRecorder func(manager.Manager, string) R) *stampingManager[R] {
	return &stampingManager[R]{inner, stamper, getRecorder}
}

func (m *stampingManager[R]) GetEventRecorder(name string) R {
	next := m.getRecorder(m.Manager, name)
	plain := eventsRecorder{m.stamper, next}
	var stamping events.EventRecorder = plain
	if annotating, ok := any(next).(annotator); ok {
		stamping = annotatingRecorder{plain, annotating}
	}
	if complete, ok := stamping.(R); ok {
		return complete
	}
	return next // A later controller-runtime has added a method.
}

// eventsRecorder is for the events.k8s.io API.
type eventsRecorder struct {
	kindStamper
	next events.EventRecorder
}

func (r eventsRecorder) Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
	r.next.Eventf(r.stamp(regarding), r.stamp(related), eventType, reason, action, note, args...)
}

// annotator is what a recorder for the events.k8s.io API gains in controller-runtime v0.25.
type annotator interface {
	AnnotatedEventf(regarding, related runtime.Object, annotations map[string]string, eventType, reason, action, note string, args ...any)
}

type annotatingRecorder struct {
	eventsRecorder
	annotator annotator
}

func (r annotatingRecorder) AnnotatedEventf(regarding, related runtime.Object, annotations map[string]string, eventType, reason, action, note string, args ...any) {
	r.annotator.AnnotatedEventf(r.stamp(regarding), r.stamp(related), annotations, eventType, reason, action, note, args...)
}

// coreRecorder is for the core API's events.
type coreRecorder struct {
	kindStamper
	next record.EventRecorder
}

func (r coreRecorder) Event(obj runtime.Object, eventType, reason, message string) {
	r.next.Event(r.stamp(obj), eventType, reason, message)
}

func (r coreRecorder) Eventf(obj runtime.Object, eventType, reason, format string, args ...any) {
	r.next.Eventf(r.stamp(obj), eventType, reason, format, args...)
}

func (r coreRecorder) AnnotatedEventf(obj runtime.Object, annotations map[string]string, eventType, reason, format string, args ...any) {
	r.next.AnnotatedEventf(r.stamp(obj), annotations, eventType, reason, format, args...)
}
