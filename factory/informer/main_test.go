package informer_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

var must = apitest.Must

type constructor func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer

// subject is an informer on a server that holds a=1.
type subject struct {
	*testing.T
	cache.SharedIndexInformer
	construct constructor
	server    *apitest.Server
	// source is nil unless the informer reads from one in place of the server.
	source *source
}

func on(t *testing.T, construct constructor, test func(*subject)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &subject{T: t, construct: construct, server: apitest.New()}
		s.server.Put("a", 1)
		s.SharedIndexInformer = construct(apitest.ListWatch(s.server.Clientset()), &gardenv1.Cactus{}, 0, cache.Indexers{})
		test(s)
	})
}

// Run is the informer's, not the test's.
func (s *subject) Run(stopCh <-chan struct{}) { s.SharedIndexInformer.Run(stopCh) }

type runKey struct{}

// run starts the informer and waits until it is idle. stop waits for Run to return.
func (s *subject) run() (stop func()) {
	ctx, cancel := context.WithCancel(context.WithValue(s.Context(), runKey{}, true))
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.RunWithContext(ctx)
	}()
	stop = func() { cancel(); <-done }
	s.Cleanup(stop)
	synctest.Wait()
	return stop
}

func (s *subject) record() (*apitest.Recorder, cache.ResourceEventHandlerRegistration) {
	s.Helper()
	calls := &apitest.Recorder{}
	registration, err := s.AddEventHandler(calls)
	must(s.T, err)
	return calls, registration
}

func (s *subject) expect(when string, conditions ...bool) {
	s.Helper()
	for i, holds := range conditions {
		if !holds {
			s.Errorf("%s: condition %d does not hold", when, i+1)
		}
	}
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func cactus(name string, water int32) *gardenv1.Cactus {
	return &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: apitest.Namespace, Name: name}, Spec: gardenv1.CactusSpec{Water: water}}
}

type withoutWatchList struct{ *cache.ListWatch }

func (withoutWatchList) IsWatchListSemanticsUnSupported() bool { return true }

// scripted lists nothing, and then sends what the test feeds to events.
func scripted(events watch.Interface) withoutWatchList {
	return withoutWatchList{&cache.ListWatch{
		ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return &gardenv1.CactusList{}, nil },
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return events, nil },
	}}
}
