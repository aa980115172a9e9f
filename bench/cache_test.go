package bench

import (
	"fmt"
	"testing"

	"github.com/safeinformer/safeinformer/factory"
)

// passes is how often each object of a typed kind is updated. One pass allocates about as much
// as the live heap, so it would pay for one collection or for none, by chance. Unstructured
// objects allocate several times as much, and get one pass.
const passes = 3

// setting is a row of BenchmarkCache. Only our informer gets the options: client-go's is always plain.
type setting struct {
	name    string
	options []factory.Option
}

func with(name string, options ...factory.Option) setting { return setting{name, options} }

// BenchmarkCache fills a cache from a list, and then updates every object. It reports the CPU
// time of each phase, and the live heap after the first update of each object.
func BenchmarkCache(b *testing.B) {
	share, drop := factory.ShareEqualParts(true), factory.DropManagedFields(true)
	keep := factory.KeepFields("metadata.labels", "spec.nodeName", "status.phase")
	for _, c := range []struct {
		workload     workload
		size, passes int
		listed       bool
		settings     []setting
	}{
		{workload: podsProtobuf, size: objects, passes: passes, settings: []setting{
			with("pods"), with("pods+share", share), with("pods+share+drop", share, drop), with("pods+share+keep", share, keep),
		}},
		{workload: podsProtobuf, size: objects, passes: passes, listed: true, settings: []setting{with("listed")}},
		{workload: shuffledPods, size: objects, passes: passes, settings: []setting{with("shuffled"), with("shuffled+share", share)}},
		{workload: distinctPods, size: objects, passes: passes, settings: []setting{with("distinct"), with("distinct+share", share)}},
		{workload: nodes, size: objects / 2, passes: passes, settings: []setting{with("nodes")}},
		{workload: cacti, size: objects, passes: passes, settings: []setting{with("cacti")}},
		{workload: unstructuredPods, size: objects / 2, passes: 1, settings: []setting{with("unstructured+share", share)}},
		{workload: nodeFeatures, size: objects / 20, passes: 1, settings: []setting{with("nodefeatures+share+drop", share, drop)}},
	} {
		for _, s := range c.settings {
			b.Run("work="+s.name, func(b *testing.B) {
				h := newHistory(b, newServer(b, c.workload, c.size, !c.listed), c.passes)
				compare(b, func(b *testing.B, i impl) { play(b, h, i, s.options) })
			})
		}
	}
}

// BenchmarkScale is two rows of BenchmarkCache and one of BenchmarkOperator, at two sizes. Compare with -col /objects.
func BenchmarkScale(b *testing.B) {
	if !*scale {
		b.Skip("it runs only with -scale")
	}
	for _, size := range []int{objects, 10 * objects} {
		b.Run(fmt.Sprintf("objects=%d", size), func(b *testing.B) {
			h := newHistory(b, newServer(b, podsProtobuf, size, true), 1)
			for _, s := range []setting{with("pods"), with("pods+share", factory.ShareEqualParts(true))} {
				b.Run("work="+s.name, func(b *testing.B) {
					compare(b, func(b *testing.B, i impl) { play(b, h, i, s.options) })
				})
			}
			b.Run("work=operator", func(b *testing.B) {
				compare(b, func(b *testing.B, i impl) { operate(b, h, i, 1, 0) })
			})
		})
	}
}

// play takes a history through a new informer to one handler, as often as the benchmark asks.
func play(b *testing.B, h history, i impl, options []factory.Option) {
	build, size := h.connect(h.config(), i, options...), len(h.Keys)
	syncs, updates := &meter{b: b}, &meter{b: b}
	var heap float64
	for b.Loop() {
		b.StopTimer()
		var s subject
		var handler *counter
		var stop func()
		empty := liveHeap()
		syncs.measure(size, func() {
			s = build()
			handler, stop = s.run(b, size)
		})
		h.check(b, s.informer.GetStore())
		for n, pass := range h.passes {
			handler.expect(size)
			updates.measure(size, func() {
				h.Send(pass.events)
				handler.wait(b)
			})
			if n == 0 {
				heap = liveHeap() - empty
			}
			checkStore(b, s.informer.GetStore(), h.Keys, pass.versions)
		}
		stop()
		b.StartTimer()
	}
	syncs.report("object")
	updates.report("update")
	b.ReportMetric(heap/float64(size), "live-B/object")
	b.ReportMetric(0, "ns/op")
}
