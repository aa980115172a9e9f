package bench

import (
	"testing"

	"github.com/safeinformer/safeinformer/factory"
)

// BenchmarkFirstSync is the elapsed time from building a factory until a handler has had every
// Pod. It shows what CPU time cannot: how much of the work runs in parallel.
func BenchmarkFirstSync(b *testing.B) {
	for _, w := range []workload{podsProtobuf, podsJSON} {
		b.Run(w.name, func(b *testing.B) {
			s := newServer(b, w, objects, true)
			compare(b, func(b *testing.B, i impl) { firstSync(b, s, i) })
		})
	}
}

// firstSync fills a new cache as often as the benchmark asks, and returns the CPU time for each object in nanoseconds.
func firstSync(b *testing.B, s *server, i impl, options ...factory.Option) float64 {
	build, size := s.connect(s.config(), i, options...), len(s.Keys)
	return repeat(b, "object", func(m *meter) {
		var synced subject
		var stop func()
		liveHeap()
		m.measure(size, func() {
			synced = build()
			_, stop = synced.run(b, size)
		})
		defer stop()
		s.check(b, synced.informer.GetStore())
	})
}
