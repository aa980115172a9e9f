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
)

// BenchmarkLister reads while 5,000 updates a second arrive. Waiting for the
// store's lock shows only in ns/op.
func BenchmarkLister(b *testing.B) {
	s := newServer(b, podsProtobuf, objects, true)
	restarts := make([]encoded, objects)
	for n, pod := range s.objects(objects) {
		restarts[n] = findVersions(s.event(b, watch.Modified, s.update(pod, firstVersion)), firstVersion, 1)
	}
	names := make([]cache.ObjectName, objects)
	for n, key := range s.keys {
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

func underWrites(b *testing.B, s *server, updates []encoded, read func(*testing.B, listersv1.PodLister)) {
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
				s.touch(n)
				updates[n].setVersion(0, s.latest)
				events, n = append(events, updates[n].data...), (n+1)%objects
			}
			handler.expect(batch)
			s.feed <- events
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
