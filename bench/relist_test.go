package bench

import (
	"sync"
	"testing"

	"k8s.io/client-go/tools/cache"
)

// changeEvery says how many objects there are for each that a relist finds changed.
const changeEvery = 100

// eachKindOfList runs a benchmark on a server with streaming lists, and on one without.
func eachKindOfList(b *testing.B, w workload, run func(*testing.B, impl, *server)) {
	for _, list := range []string{"streamed", "listed"} {
		b.Run("list="+list, func(b *testing.B) {
			s := newServer(b, w, objects, list == "streamed")
			compare(b, func(b *testing.B, i impl) { run(b, i, s) })
		})
	}
}

// relist changes some objects behind the watch's back, the last among them. It
// returns a function that ends the watch with a 410, and waits for the changes.
func relist(b *testing.B, s *server, handler *counter) func() {
	for n := objects - 1; n >= 0; n -= changeEvery {
		s.Touch(n)
		handler.expect(1)
	}
	s.Zip()
	return func() {
		s.Expire()
		handler.wait(b)
	}
}

// BenchmarkRelist lasts from a 410 until a handler has had the 1% of objects that
// changed. Each round has a new informer, since a second 410 means a longer back-off.
func BenchmarkRelist(b *testing.B) {
	for _, w := range []workload{podsProtobuf, cacti} {
		b.Run(w.name, func(b *testing.B) {
			eachKindOfList(b, w, func(b *testing.B, i impl, s *server) {
				build := w.connect(s.config(), i)
				repeat(b, "object", func(m *meter) {
					synced := build()
					handler, stop := synced.run(b, objects)
					defer stop()
					work := relist(b, s, handler)
					liveHeap()
					m.measure(objects, work)
					s.check(b, synced.informer.GetStore())
				})
				b.ReportMetric(0, "ns/op") // It is mostly back-off.
			})
		})
	}
}

// BenchmarkRelistHeap reports the informer's peak live heap during a relist, over
// that before it. It looks after each tenth of the reply, and while the store takes
// the last object, when the old and new contents are both there.
func BenchmarkRelistHeap(b *testing.B) {
	for _, w := range []workload{podsProtobuf, cacti} {
		b.Run(w.name, func(b *testing.B) {
			eachKindOfList(b, w, func(b *testing.B, i impl, s *server) {
				var worst float64
				for b.Loop() {
					worst = max(worst, peakOverSteady(b, i, s))
				}
				b.ReportMetric(worst, "peak/steady")
				b.ReportMetric(0, "ns/op")
			})
		})
	}
}

func peakOverSteady(b *testing.B, i impl, s *server) float64 {
	build := s.connect(s.config(), i)
	empty := liveHeap()
	synced := build()
	must(b, synced.informer.AddIndexers(cache.Indexers{"heap": func(obj any) ([]string, error) {
		if look := s.OnRead.Load(); look != nil && cache.MetaObjectToName(obj.(object)).String() == s.Keys[objects-1] {
			(*look)()
		}
		return nil, nil
	}}))
	handler, stop := synced.run(b, objects)
	defer stop()
	steady := liveHeap()

	var mu sync.Mutex
	var peak float64
	s.OnRead.Store(new(func() {
		mu.Lock()
		defer mu.Unlock()
		peak = max(peak, liveHeap())
	}))
	relist(b, s, handler)()
	s.OnRead.Store(nil)
	s.check(b, synced.informer.GetStore())
	mu.Lock()
	defer mu.Unlock()
	return (peak - empty) / (steady - empty)
}
