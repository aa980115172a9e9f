package bench

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/safeinformer/safeinformer/bench/internal/population"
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
			compare(b, func(b *testing.B, i impl) {
				newOperator(b, h.server).open(i, 1)() // What a process needs once for the type is in no figure.
				operate(b, h, i, 1, heapOfEmpty(b, empty, i))
			})
		})
	}
}

// heapOfEmpty returns the median of a few, since the runtime's own structures come and go.
func heapOfEmpty(b *testing.B, s *server, i impl) float64 {
	heaps := make([]float64, 3)
	for n := range heaps {
		o := newOperator(b, s)
		before := liveHeap()
		stop := o.open(i, 0)
		o.handle()
		heaps[n] = liveHeap() - before
		stop()
	}
	slices.Sort(heaps)
	return heaps[1]
}
