package bench

import (
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/bench/internal/population"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// BenchmarkOperator is BenchmarkCache for controller-runtime's cache and ours, with no option. After the
// updates it also reads every object, with Get and with a List of each namespace.
func BenchmarkOperator(b *testing.B) {
	type use struct {
		name     string
		handlers int
	}
	for _, c := range []struct {
		workload     workload
		size, passes int
		uses         []use
	}{
		{podsProtobuf, objects, passes, []use{{"pods", 1}, {"pods+read", 0}, {"pods+ten", 10}}},
		{distinctPods, objects, passes, []use{{"distinct", 1}}},
		{cacti, objects, passes, []use{{"cacti", 1}}},
		{unstructuredPods, objects / 5, 1, []use{{"unstructured", 1}}},
		{secrets, objects, passes, []use{{"secrets", 1}}},
		{configMaps, objects, passes, []use{{"configmaps", 1}}},
		{nodes, objects / 5, passes, []use{{"nodes", 1}}},
	} {
		var h history // It is made only if a row is run.
		for _, u := range c.uses {
			b.Run("work="+u.name, func(row *testing.B) {
				if h.server == nil {
					h = newHistory(b, newServer(b, c.workload, c.size, true), c.passes)
				}
				compare(row, func(b *testing.B, i impl) { operate(b, h, i, u.handlers, 0) })
			})
		}
	}
}

// operate takes a history through a new cache, as often as the benchmark asks. It leaves fixed bytes out of the heap.
func operate(b *testing.B, h history, i impl, handlers int, fixed float64) {
	o, size := newOperator(b, h.server), len(h.Keys)
	syncs, updates, gets, lists := &meter{b: b}, &meter{b: b}, &meter{b: b}, &meter{b: b}
	var heap float64
	reads := passes
	if handlers != 1 {
		reads = 1 // Handlers make no difference to reads, so this is only a check.
	}
	for b.Loop() {
		b.StopTimer()
		var stop func()
		empty := liveHeap()
		syncs.measure(size, func() { stop = o.open(i, handlers) })
		for n, pass := range h.passes {
			updates.measure(size, func() { o.update(pass) })
			if n == 0 {
				heap = liveHeap() - empty - fixed
			}
		}
		// As with updates, one pass would pay for a collection or for none, by chance.
		for range reads {
			gets.measure(size, func() { o.getAll(h.passes[len(h.passes)-1].versions) })
		}
		for range reads {
			lists.measure(size, o.listEachNamespace)
		}
		stop()
		b.StartTimer()
	}
	syncs.report("object")
	updates.report("update")
	gets.report("get")
	lists.report("listed")
	b.ReportMetric(heap/float64(size), "live-B/object")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkOperatorHabits has the things that a program can do to Pods and that encoding makes harder. Each figure is for one Pod.
func BenchmarkOperatorHabits(b *testing.B) {
	s := newServer(b, podsProtobuf, objects, true)
	unindexed, err := labels.Parse("!pod-template-hash")
	must(b, err)
	compare(b, func(b *testing.B, i impl) {
		o := newOperator(b, s)
		o.syncPeriod = new(2 * time.Second)
		late, resync, index, scan, first, uncopied := &meter{b: b}, &meter{b: b}, &meter{b: b}, &meter{b: b}, &meter{b: b}, &meter{b: b}
		for b.Loop() {
			b.StopTimer()
			stop := o.open(i, 0)
			o.addLateHandler(late, resync)
			index.measure(objects, func() {
				must(b, o.IndexField(b.Context(), o.empty("").(client.Object), "uid", func(obj client.Object) []string { return []string{string(obj.GetUID())} }))
			})
			for range 10 {
				scan.measure(objects, func() { o.list(0, client.MatchingLabelsSelector{Selector: unindexed}) })
			}
			first.measure(objects, func() { o.list(objects, client.UnsafeDisableDeepCopy) })
			for range 20 {
				uncopied.measure(objects, func() { o.list(objects, client.UnsafeDisableDeepCopy) })
			}
			stop()
			b.StartTimer()
		}
		for unit, m := range map[string]*meter{"late": late, "resync": resync, "index": index, "scan": scan, "first-uncopied": first, "uncopied": uncopied} {
			m.report(unit)
		}
		b.ReportMetric(0, "ns/op")
	})
}

// addLateHandler measures a handler's adds and its first resync, and then removes it.
func (o *operator) addLateHandler(late, resync *meter) {
	adds, resyncs := newCounter(len(o.names)), newCounter(len(o.names))
	var registration cache.ResourceEventHandlerRegistration
	late.measure(len(o.names), func() {
		var err error
		registration, err = o.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { adds.count() }, UpdateFunc: func(_, _ any) { resyncs.count() },
		})
		must(o.b, err)
		adds.wait(o.b)
	})
	resync.measure(len(o.names), func() { resyncs.wait(o.b) })
	must(o.b, o.informer.RemoveEventHandler(registration))
}

// BenchmarkOperatorList lists cacti from either cache, as a reconciler does. Nothing writes
// meanwhile, so the CPU time is that of the process, with the collection of the copies.
func BenchmarkOperatorList(b *testing.B) {
	const field = "spec.water"
	s := newServer(b, cacti, objects, true)
	water := func(obj client.Object) []string {
		return []string{strconv.Itoa(int(obj.(*gardenv1.Cactus).Spec.Water))}
	}
	each := func(name string, calls int, matches func(client.Object) bool, options ...client.ListOption) {
		var want int
		for n := range objects {
			if matches(population.Cactus(n)) {
				want++
			}
		}
		if want == 0 {
			b.Fatal("no object matches", name)
		}
		b.Run("of="+name, func(b *testing.B) {
			compare(b, func(b *testing.B, i impl) {
				o := newOperator(b, s)
				defer o.open(i, 1)()
				must(b, o.IndexField(b.Context(), &gardenv1.Cactus{}, field, water))
				liveHeap()
				repeat(b, "call", func(m *meter) {
					m.measure(calls, func() {
						for range calls {
							o.list(want, options...)
						}
					})
				})
			})
		})
	}
	each("all", 1, func(client.Object) bool { return true })
	each("field", 500, func(obj client.Object) bool { return water(obj)[0] == "7" }, client.MatchingFields{field: "7"})
}
