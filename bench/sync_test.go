package bench

import "testing"

// BenchmarkFirstSync is the elapsed time from building a factory until a handler has had every
// Pod. It shows what CPU time cannot: how much of the work runs in parallel.
func BenchmarkFirstSync(b *testing.B) {
	for _, w := range []workload{podsProtobuf, podsJSON} {
		b.Run(w.name, func(b *testing.B) {
			s := newServer(b, w, objects, true)
			compare(b, func(b *testing.B, i impl) {
				build := s.connect(s.config(), i)
				repeat(b, "object", func(m *meter) {
					var synced subject
					var stop func()
					liveHeap()
					m.measure(objects, func() {
						synced = build()
						_, stop = synced.run(b, objects)
					})
					defer stop()
					s.check(b, synced.informer.GetStore())
				})
			})
		})
	}
}
