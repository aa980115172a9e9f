package factory_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// Progress is counted in registrations, not in time. A watch that queues behind all
// the callers lets about one registration for each of them pass for every event. The
// store is large so that a registration costs much more than an event.
//
// This runs outside a bubble, since the callers are never idle.
func TestEventsFlowWhileHandlersComeAndGo(t *testing.T) {
	const objects, callers, events = 1000, 100, 40
	const allowed = 25 * events

	server := apitest.New()
	for n := range objects {
		server.Put(fmt.Sprint("c", n), 1)
	}
	f := newFixture(t, server.Clientset())
	ctx, finish := context.WithCancel(t.Context())
	defer finish()
	var delivered, registrations atomic.Int32
	f.handle(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, _ any) {
		if delivered.Add(1) == events {
			finish()
		}
	}})
	f.start()
	server.Allow(0)
	for n := range events {
		server.Put(fmt.Sprint("c", n), 2)
	}

	var all sync.WaitGroup
	begin := make(chan struct{})
	for range callers {
		all.Go(func() {
			for <-begin; ctx.Err() == nil; {
				registration, err := f.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{})
				if err == nil {
					err = f.informer.RemoveEventHandler(registration)
				}
				switch n := registrations.Add(1); {
				case err != nil:
					t.Error(err)
					finish()
				case n == callers: // The callers are under way.
					server.Allow(-1)
				case n == callers+allowed && ctx.Err() == nil:
					t.Errorf("%d handlers came and went while %d of %d waiting events arrived", allowed, delivered.Load(), events)
					finish()
				}
			}
		})
	}
	close(begin)
	all.Wait()
	t.Logf("%d registrations for %d events", registrations.Load(), delivered.Load())
}
