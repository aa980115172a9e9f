package informer_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// These run on our informer alone. client-go's would race, hang or lack the option.

func TestAnEventThatFailsItsTransformIsNotLost(t *testing.T) {
	on(t, informer.New, func(s *subject) {
		must(s.T, s.SetTransform(func(obj any) (any, error) {
			if obj.(*gardenv1.Cactus).Spec.Water == 2 {
				return nil, errors.New("too wet")
			}
			return obj, nil
		}))
		errs := make(chan error, 100)
		must(s.T, s.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { errs <- err }))
		calls, _ := s.record()
		s.run()
		s.server.Put("a", 2)
		expectError(s.T, <-errs, "transform desert/a: too wet")
		calls.Expect(s.T, "list a=1")

		s.server.Delete("a")
		time.Sleep(time.Minute)
		calls.Expect(s.T, "tombstone a=1")
	})
}

func TestATransformThatReturnsNothingFailsTheList(t *testing.T) {
	on(t, informer.New, func(s *subject) {
		must(s.T, s.SetTransform(func(any) (any, error) { return nil, nil }))
		var got error
		must(s.T, s.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { got = err }))
		s.run()
		expectError(s.T, got, "transform desert/a: the result is a <nil>")
		s.expect("unsynced", !s.HasSynced())
	})
}

func TestUpdatesMergePastTheBacklogBound(t *testing.T) {
	on(t, informer.New, func(s *subject) {
		s.SharedIndexInformer = informer.NewWithOptions(apitest.ListWatch(s.server.Clientset()), &gardenv1.Cactus{}, informer.Options{Backlog: 2})
		calls, _ := s.record()
		release := make(chan struct{})
		calls.Hook = func(string) { <-release }
		s.run()
		for water := range int32(4) {
			s.server.Put("a", 2+water)
		}
		s.server.Put("b", 1)
		s.server.Put("b", 2)
		s.server.Delete("a")
		s.server.Put("a", 6)
		s.server.Put("a", 7)
		synctest.Wait()
		close(release)
		calls.Expect(s.T, "list a=1", "update a=1>2", "update a=2>5", "add b=2", "delete a=5", "add a=7")
	})
}

func TestIndexersAreCopied(t *testing.T) {
	own := cache.Indexers{}
	for _, given := range []cache.Indexers{nil, own} {
		i := informer.New(nil, nil, 0, given)
		var all sync.WaitGroup
		for n := range 20 {
			all.Go(func() {
				if err := i.AddIndexers(cache.Indexers{fmt.Sprint(n): cache.MetaNamespaceIndexFunc}); err != nil {
					t.Error(err)
				}
			})
			all.Go(func() { clear(i.GetIndexer().GetIndexers()) })
		}
		all.Wait()
		if got := len(i.GetIndexer().GetIndexers()); got != 20 || len(own) != 0 {
			t.Errorf("the informer has %d indexers, and the caller's map %d", got, len(own))
		}
	}
}

func TestAHandlerMayRemoveItselfDuringTheStop(t *testing.T) {
	on(t, informer.New, func(s *subject) {
		calls, registration := s.record()
		removed := make(chan error, 1)
		calls.Hook = func(string) {
			time.Sleep(time.Second)
			removed <- s.RemoveEventHandler(registration)
		}
		s.run()()
		must(s.T, <-removed)
	})
}

func TestAWatchThatOpensAfterItWasAbandonedIsStopped(t *testing.T) {
	on(t, informer.New, func(s *subject) {
		release, events := make(chan struct{}), watch.NewFake()
		s.SharedIndexInformer = informer.New(&cache.ListWatch{
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
				<-release
				return events, nil
			},
		}, nil, 0, nil)
		s.run()()
		close(release)
		synctest.Wait()
		s.expect("stopped", events.IsStopped())
	})
}

func TestOfManyRunsAtOnceOneRuns(t *testing.T) {
	on(t, informer.New, func(s *subject) {
		src := s.listing()
		var all sync.WaitGroup
		ctx, cancel := context.WithCancel(s.Context())
		for range 20 {
			all.Go(func() { s.RunWithContext(ctx) })
		}
		src.expect(s.T, "list@0/500 watch@5")
		cancel()
		all.Wait()
	})
}
