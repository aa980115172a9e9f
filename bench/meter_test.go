package bench

import (
	"context"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// patience bounds each wait, so that a lost event fails rather than hangs.
const patience = 5 * time.Minute

func must(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// meter adds up the cost of the measured parts of a benchmark.
type meter struct {
	b     *testing.B
	cpu   time.Duration
	units int
}

// repeat calls round as often as the benchmark asks, and reports and returns CPU time per
// unit. Only what round passes to measure counts.
func repeat(b *testing.B, unit string, round func(*meter)) float64 {
	m := &meter{b: b}
	for b.Loop() {
		b.StopTimer()
		round(m)
		b.StartTimer()
	}
	return m.report(unit)
}

func (m *meter) report(unit string) float64 {
	each := float64(m.cpu) / float64(m.units)
	m.b.ReportMetric(each, "cpu-ns/"+unit)
	return each
}

// measure does not collect garbage first. Work that allocates less than the live
// heap would then never pay for a collection.
func (m *meter) measure(units int, work func()) {
	m.b.StartTimer()
	before := processCPU(m.b)
	pprof.Do(context.Background(), pprof.Labels("measured", "true"), func(context.Context) { work() })
	m.cpu += processCPU(m.b) - before
	m.b.StopTimer()
	m.units += units
}

// measureReader runs a benchmark's loop, and reports the CPU time of its thread
// alone, since that of the process would count the writer's.
func measureReader(b *testing.B, loop func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := threadCPU(b)
	loop()
	b.ReportMetric(float64(threadCPU(b)-before)/float64(b.N), "cpu-ns/op")
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // Empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// counter is a handler that counts adds, and updates that change the version.
type counter struct {
	missing atomic.Int64
	done    chan struct{}
}

func newCounter(expected int) *counter {
	c := &counter{done: make(chan struct{}, 1)}
	c.expect(expected)
	return c
}

func (c *counter) expect(calls int) { c.missing.Add(int64(calls)) }

func (c *counter) count() {
	if c.missing.Add(-1) == 0 {
		c.done <- struct{}{}
	}
}

func (c *counter) OnAdd(any, bool) { c.count() }
func (c *counter) OnDelete(any)    { panic("no benchmark deletes an object") }

func (c *counter) OnUpdate(old, current any) {
	if old.(metav1.Object).GetResourceVersion() != current.(metav1.Object).GetResourceVersion() {
		c.count()
	}
}

func (c *counter) wait(b *testing.B) {
	select {
	case <-c.done:
	case <-time.After(patience):
	}
	if missing := c.missing.Load(); missing != 0 {
		b.Fatalf("a handler is %d calls short", missing)
	}
}
