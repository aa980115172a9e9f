package controllerruntime

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/recorder"
)

// leaseEvents records who leads, as controller-runtime does. Its goroutines last only for a run.
type leaseEvents struct {
	// Provider is nil. It supplies GetEventRecorder, which no lock calls, and whose result
	// type differs between the versions of controller-runtime.
	recorder.Provider
	record.EventRecorder // nil before start
	sink                 record.EventSink
	source               string
	// given is the program's broadcaster, or nil.
	given record.EventBroadcaster
}

func newLeaseEvents(restConfig *rest.Config, given record.EventBroadcaster) (*leaseEvents, error) {
	core, err := corev1client.NewForConfig(restConfig)
	if err != nil {
		return nil, fmt.Errorf("make a client for the election's events: %w", err)
	}
	return &leaseEvents{sink: &corev1client.EventSinkImpl{Interface: core.Events("")}, given: given}, nil
}

func (l *leaseEvents) start(ctx context.Context) (stop func()) {
	broadcaster := l.given
	if broadcaster == nil {
		broadcaster = record.NewBroadcaster(record.WithContext(context.WithoutCancel(ctx)))
	}
	recording := broadcaster.StartRecordingToSink(l.sink)
	// The lock's subject says its kind, so no scheme is asked.
	l.EventRecorder = broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: l.source})
	if l.given != nil {
		return recording.Stop
	}
	return broadcaster.Shutdown
}

// GetEventRecorderFor implements recorder.Provider.
func (l *leaseEvents) GetEventRecorderFor(name string) record.EventRecorder {
	l.source = name
	return l
}
