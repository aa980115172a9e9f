package bench

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/bench/internal/population"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// BenchmarkOwnPods is the first row of BenchmarkOperator, for the Pods in each file of -pods. The heap
// leaves out that of an empty cache, so that a small sample says what each Pod of a large cluster costs.
func BenchmarkOwnPods(b *testing.B) {
	if len(podFiles) == 0 {
		b.Skip("it runs only with -pods")
	}
	for _, path := range podFiles {
		b.Run("file="+strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), func(b *testing.B) {
			pods, err := population.Saved(path)
			must(b, err)
			w := podsProtobuf.of(collect(func(size int) []*corev1.Pod { return pods[:size] }))
			w.update = write(population.Probed)
			empty, h := newServer(b, w, 0, true), newHistory(b, newServer(b, w, len(pods), true), passes)
			life := lifeOf(empty, pods[0], min(2*len(pods), 1000))
			compare(b, func(b *testing.B, i impl) {
				newOperator(b, h.server).open(i, 1)() // What a process needs once for the type is in no figure.
				operate(b, h, i, 1, fixedHeap(b, empty, life, i))
			})
		})
	}
}

// lifeOf returns the events of one Pod that comes, is updated some times, and goes.
func lifeOf(s *server, pod object, updates int) (events []byte) {
	for n := range updates + 2 {
		kind := watch.Modified
		if n == 0 {
			kind = watch.Added
		} else if n > updates {
			kind = watch.Deleted
		}
		events = append(events, s.kind.Event(kind, s.update(pod, 2*apitest.RecordedVersions+n))...)
	}
	return events
}

// fixedHeap returns that of a cache which is empty again after some events, so that its buffers have
// grown. It takes the median of a few, since the runtime's own structures come and go.
func fixedHeap(b *testing.B, empty *server, events []byte, i impl) float64 {
	heaps := make([]float64, 3)
	for n := range heaps {
		o, deletes := newOperator(b, empty), newCounter(1)
		before := liveHeap()
		stop := o.open(i, 0)
		_, err := o.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { deletes.count() }})
		must(b, err)
		empty.Send(events)
		deletes.wait(b)
		heaps[n] = liveHeap() - before
		stop()
	}
	slices.Sort(heaps)
	return heaps[1]
}
