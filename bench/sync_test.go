package bench

import (
	"fmt"
	"runtime"
	"testing"
)

// eachKindOfList runs a benchmark on a server with streaming lists, and on one without.
func eachKindOfList(b *testing.B, w workload, run func(*testing.B, impl, *server)) {
	for _, list := range []string{"streamed", "listed"} {
		b.Run("list="+list, func(b *testing.B) {
			s := newServer(b, w, objects, list == "streamed")
			compare(b, func(b *testing.B, i impl) { run(b, i, s) })
		})
	}
}

// BenchmarkFirstSync lasts from building a factory until a handler has had every
// object. It also reports the live heap that is left.
func BenchmarkFirstSync(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) { eachKindOfList(b, w, firstSync) })
	}
}

// BenchmarkScale is BenchmarkFirstSync at two sizes. Compare with -col /objects.
func BenchmarkScale(b *testing.B) {
	for _, w := range []workload{cacti, podsProtobuf} {
		for _, size := range []int{objects, 10 * objects} {
			b.Run(fmt.Sprintf("%s/objects=%d", w.name, size), func(b *testing.B) {
				s := newServer(b, w, size, true)
				compare(b, func(b *testing.B, i impl) { firstSync(b, i, s) })
			})
		}
	}
}

func firstSync(b *testing.B, i impl, s *server) {
	build, size := s.connect(s.config(), i), len(s.keys)
	var heap float64
	repeat(b, "object", func(m *meter) {
		var synced subject
		var stop func()
		before := liveHeap()
		m.measure(size, func() {
			synced = build()
			_, stop = synced.run(b, size)
		})
		defer stop()
		heap = liveHeap() - before
		s.check(b, synced.informer.GetStore())
	})
	b.ReportMetric(heap/float64(size), "live-B/object")
}

// BenchmarkWatch takes updates from the reply to one handler.
func BenchmarkWatch(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			s := newServer(b, w, objects, true)
			s.modified()
			compare(b, func(b *testing.B, i impl) {
				watching := w.connect(s.config(), i)()
				handler, stop := watching.run(b, objects)
				defer stop()
				var events []byte
				runtime.GC()
				repeat(b, "event", func(m *meter) {
					// No object changes twice in a round, so no updates can be merged.
					events = events[:0]
					for n := range objects {
						events = s.modify(events, n)
					}
					handler.expect(objects)
					m.measure(objects, func() {
						s.feed <- events
						handler.wait(b)
					})
				})
				s.check(b, watching.informer.GetStore())
			})
		})
	}
}
