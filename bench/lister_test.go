package bench

import (
	"context"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	listersv1 "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// BenchmarkLister reads while 5,000 updates a second arrive. Waiting for the
// store's lock shows only in ns/op.
func BenchmarkLister(b *testing.B) {
	s := newServer(b, podsProtobuf, objects, true)
	restarts := make([]apitest.Versioned, objects)
	for n, pod := range s.objects(objects) {
		restarts[n] = apitest.FindVersions(s.kind.Event(watch.Modified, s.update(pod, apitest.RecordedVersions)), apitest.RecordedVersions, 1)
	}
	names := make([]cache.ObjectName, objects)
	for n, key := range s.Keys {
		var err error
		names[n], err = cache.ParseObjectName(key)
		must(b, err)
	}
	b.Run("call=Get", func(b *testing.B) {
		underWrites(b, s, restarts, func(b *testing.B, pods listersv1.PodLister) {
			for n := 0; b.Loop(); n = (n + 1) % objects {
				_, err := pods.Pods(names[n].Namespace).Get(names[n].Name)
				must(b, err)
			}
		})
	})
	b.Run("call=List", func(b *testing.B) {
		underWrites(b, s, restarts, func(b *testing.B, pods listersv1.PodLister) {
			for b.Loop() {
				if all, err := pods.List(labels.Everything()); len(all) != objects {
					b.Fatalf("listed %d objects, want %d; error: %v", len(all), objects, err)
				}
			}
		})
	})
}

func underWrites(b *testing.B, s *server, updates []apitest.Versioned, read func(*testing.B, listersv1.PodLister)) {
	compare(b, func(b *testing.B, i impl) {
		synced := s.connect(s.config(), i)()
		handler, stop := synced.run(b, objects)
		defer stop()
		liveHeap()

		const batch = 50
		var events []byte
		var n int
		stopWriting := every(b, 10*time.Millisecond, func() {
			events = events[:0]
			for range batch {
				updates[n].Set(0, s.Touch(n))
				events, n = append(events, updates[n].Data...), (n+1)%objects
			}
			handler.expect(batch)
			s.Send(events)
			select {
			case <-handler.done:
			case <-time.After(patience):
				b.Errorf("a handler is %d calls short", handler.missing.Load())
			}
		})
		measureReader(b, func() { read(b, listersv1.NewPodLister(synced.informer.GetIndexer())) })
		stopWriting()
		s.check(b, synced.informer.GetStore())
	})
}

// every calls work on another goroutine, at least once, until stop is called.
func every(b *testing.B, period time.Duration, work func()) (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(period); ; {
			work()
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
