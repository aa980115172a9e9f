package bench

import (
	"testing"
	"time"

	"github.com/safeinformer/safeinformer/factory"
)

// BenchmarkReload changes the resync period, which for client-go means a new
// factory. Ours must make no request and call no handler.
func BenchmarkReload(b *testing.B) {
	s := newServer(b, podsProtobuf, objects, true)
	compare(b, func(b *testing.B, i impl) {
		build := s.connect(s.config(), i)
		current := build()
		handler, stop := current.run(b, objects)
		defer func() { stop() }()
		liveHeap()

		s.api.TakeRequests()
		cpu := processCPU(b)
		for period := time.Hour; b.Loop(); period += time.Second {
			if i == safe {
				must(b, current.lifecycle.Reload(b.Context(), factory.WithResync(period)))
				continue
			}
			stop()
			current = build()
			handler, stop = current.run(b, objects)
		}
		b.ReportMetric(float64(processCPU(b)-cpu)/float64(b.N), "cpu-ns/op")
		requests := len(s.api.TakeRequests())
		b.ReportMetric(float64(requests)/float64(b.N), "requests/op")
		if calls := -handler.missing.Load(); i == safe && (requests != 0 || calls != 0) {
			b.Errorf("got %d requests and %d handler calls, want none", requests, calls)
		}
		s.check(b, current.informer.GetStore())
	})
}
