package bench

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/cache"
)

// BenchmarkHandlerChurn takes updates to one handler while 100 goroutines add and
// remove others. Those goroutines use whatever CPU there is, so the figures are the
// elapsed time for each event, and how many handlers came and went in that time.
func BenchmarkHandlerChurn(b *testing.B) {
	const size, burst, callers = 1000, 100, 100
	compare(b, func(b *testing.B, i impl) {
		collection, s := newDecodedCollection(i, size)
		handler, stop := s.run(b, size)
		defer stop()
		registrations, stopChurn := churnHandlers(b, s.informer, callers)
		defer stopChurn()

		before := registrations.Load()
		for b.Loop() {
			handler.expect(burst)
			collection.send(collection.nextStates(burst))
			handler.wait(b)
		}
		events := float64(b.N * burst)
		b.ReportMetric(float64(b.Elapsed())/events, "ns/event")
		b.ReportMetric(float64(registrations.Load()-before)/events, "registrations/event")
		b.ReportMetric(0, "ns/op")
	})
}

// churnHandlers has goroutines add and remove handlers until stop is called. It
// returns once all of them are running.
func churnHandlers(b *testing.B, informer cache.SharedInformer, callers int) (registrations *atomic.Int64, stop func()) {
	registrations = new(atomic.Int64)
	ctx, cancel := context.WithCancel(b.Context())
	var started, running sync.WaitGroup
	started.Add(callers)
	for range callers {
		running.Go(func() {
			started.Done()
			for ctx.Err() == nil {
				registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{})
				if err == nil {
					err = informer.RemoveEventHandler(registration)
				}
				if err != nil {
					b.Error(err)
					return
				}
				registrations.Add(1)
			}
		})
	}
	started.Wait()
	return registrations, func() {
		cancel()
		running.Wait()
	}
}
