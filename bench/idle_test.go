package bench

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"

	safedynamic "github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

const idleKinds = 500

// BenchmarkIdle reports the memory of a dynamic factory with many kinds, once each has
// synced and told its handlers. That of the connections is not in it.
func BenchmarkIdle(b *testing.B) {
	for _, c := range []struct{ size, handlers int }{{0, 0}, {0, 1}, {1, 1}, {10, 1}} {
		b.Run(fmt.Sprintf("objects=%d/handlers=%d", c.size, c.handlers), func(b *testing.B) {
			api := apitest.New()
			recording := api.Record(cacti.kind, cacti.objects(c.size), apitest.RecordingOptions{})
			for n := range idleKinds {
				api.Replay(idleResource(n).Resource, "", recording)
			}
			client := dynamic.NewForConfigOrDie(unlimited(api, cacti.kind))
			compare(b, func(b *testing.B, i impl) {
				var heap, stacks float64
				for b.Loop() {
					heap, stacks = -liveHeap(), -stackBytes()
					stop := watchKinds(b, i, client, c.size, c.handlers)
					api.TakeRequests()
					heap, stacks = heap+liveHeap(), stacks+stackBytes()
					stop()
				}
				b.ReportMetric(heap/idleKinds, "live-B/kind")
				b.ReportMetric(stacks/idleKinds, "stack-B/kind")
				b.ReportMetric(0, "ns/op")
			})
		})
	}
}

func stackBytes() float64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.StackInuse)
}

func idleResource(n int) schema.GroupVersionResource {
	return cacti.kind.GroupVersion().WithResource(fmt.Sprint("kind", n))
}

// watchKinds returns once each handler of each kind has had size adds.
func watchKinds(b *testing.B, i impl, client dynamic.Interface, size, handlers int) (stop func()) {
	var f interface {
		ForResource(schema.GroupVersionResource) informers.GenericInformer
		Start(<-chan struct{})
		WaitForCacheSync(<-chan struct{}) map[schema.GroupVersionResource]bool
		Shutdown()
	}
	if i == stock {
		f = dynamicinformer.NewDynamicSharedInformerFactory(client, 0)
	} else {
		f = safedynamic.NewDynamicSharedInformerFactory(client, 0)
	}
	handler := newCounter(idleKinds*handlers*size + 1)
	for n := range idleKinds {
		informer := f.ForResource(idleResource(n)).Informer()
		for range handlers {
			_, err := informer.AddEventHandler(handler)
			must(b, err)
		}
	}
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	f.Start(ctx.Done())
	for resource, synced := range f.WaitForCacheSync(ctx.Done()) {
		if !synced {
			b.Fatalf("%s has not synced", resource)
		}
	}
	handler.count() // This is the one more, so that the wait ends with no objects too.
	handler.wait(b)
	return func() {
		cancel()
		f.Shutdown()
	}
}
