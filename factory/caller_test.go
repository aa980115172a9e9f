package factory_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// fromAnUnrelatedHandler returns what call does, in a handler of a client-go informer
// that no factory knows.
func (f *fixture) fromAnUnrelatedHandler(call func() error) error {
	server := apitest.New()
	server.Put("trigger", 1)
	unrelated := cache.NewSharedInformer(apitest.ListWatch(server.Clientset()), &gardenv1.Cactus{}, 0)
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	var result error
	_, err := unrelated.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) {
		defer cancel()
		result = call()
	}})
	must(f.T, err)
	unrelated.RunWithContext(ctx) // It waits for its handlers.
	return result
}

// Stop skips some callbacks when one of the factory's own may be calling it, and only then.
func TestStopFromAnUnrelatedInformersHandlerSkipsNothing(t *testing.T) {
	for name, getStuck := range map[string]func(f *fixture, release <-chan struct{}){
		"a handler that a constructor has added": func(f *fixture, release <-chan struct{}) {
			f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
				_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { <-release }})
				must(f.T, err)
				return informer
			})
			f.sync()
		},
		"a handler that is stopping another factory": func(f *fixture, release <-chan struct{}) {
			f.sync()
			other := newFixture(f.T, f.server.Clientset())
			other.calls.Hook = func(string) { <-release }
			other.sync()
			f.calls.Hook = func(string) {
				if err := other.factory.Stop(f.Context()); err != nil {
					f.Error(err)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				release := make(chan struct{})
				getStuck(f, release)
				f.server.Delete("b")
				synctest.Wait()

				stop := func() error { return f.factory.Stop(f.within(time.Minute)) }
				if err := f.fromAnUnrelatedHandler(stop); !errors.Is(err, context.DeadlineExceeded) {
					f.Errorf("Stop returned %v while a callback was running", err)
				}
				close(release)
				must(f.T, f.fromAnUnrelatedHandler(stop))
			})
		})
	}
}
