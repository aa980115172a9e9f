package bench

import (
	"context"
	"fmt"
	"testing"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

// BenchmarkNamespaces shows how cost grows with the number of namespaces under one
// informer. Work that is linear costs ten times as much at 1,000 as at 100. client-go
// has no such informer to compare with.
func BenchmarkNamespaces(b *testing.B) {
	for _, work := range []struct {
		name string
		run  func(b *testing.B, c *cluster, names []string)
	}{{"sync", syncNamespaces}, {"relist", relistNamespaces}, {"proof", proveNamespaces}, {"add", addNamespace}} {
		for _, size := range []int{100, 1000} {
			b.Run(fmt.Sprintf("work=%s/namespaces=%d/impl=%s", work.name, size, safe), func(b *testing.B) {
				c := newCluster(size + 1) // The last is there to be added.
				work.run(b, c, c.names[:size])
				b.ReportMetric(0, "ns/op") // Much of it is back-off, or waiting for a quiet watch.
			})
		}
	}
}

func (c *cluster) informerFor(names []string) subject {
	f := externalversions.NewSharedInformerFactoryWithOptions(versioned.NewForConfigOrDie(unlimited(c.Server, cacti.kind)), 0, factory.WithNamespaces(names...), factory.LeftScopeAsDelete(true))
	return subject{f.Garden().V1().Cacti().Informer(), f.StartWithContext, f.Shutdown, f}
}

// syncNamespaces lasts from Start until a handler has had every object.
func syncNamespaces(b *testing.B, c *cluster, names []string) {
	repeat(b, "op", func(m *meter) {
		s := c.informerFor(names)
		liveHeap()
		var stop func()
		m.measure(1, func() { _, stop = s.run(b, len(names)*perNamespace) })
		defer stop()
		c.check(b, s.informer.GetStore(), names)
	})
}

// relistNamespaces lasts from a 410 on every watch until a handler has had the one
// object of each namespace that changed. Each round has a new informer, since a second
// 410 means a longer back-off.
func relistNamespaces(b *testing.B, c *cluster, names []string) {
	repeat(b, "op", func(m *meter) {
		s := c.informerFor(names)
		handler, stop := s.run(b, len(names)*perNamespace)
		defer stop()
		for _, name := range names {
			c.namespaces[name].Touch(perNamespace - 1)
		}
		handler.expect(len(names))
		liveHeap()
		m.measure(1, func() {
			for _, name := range names {
				c.namespaces[name].Expire()
			}
			handler.wait(b)
		})
		c.check(b, s.informer.GetStore(), names)
	})
}

// proveNamespaces is WaitForFresh after a write to another resource. No watch reaches
// that version, so the store has to be compared with the server's metadata.
func proveNamespaces(b *testing.B, c *cluster, names []string) {
	s := c.informerFor(names)
	_, stop := s.run(b, len(names)*perNamespace)
	defer stop()
	liveHeap()
	repeat(b, "op", func(m *meter) {
		ctx, cancel := context.WithTimeout(b.Context(), patience)
		defer cancel()
		c.WriteElsewhere()
		c.TakeRequests()
		m.measure(1, func() { must(b, s.lifecycle.WaitForFresh(ctx)) })
		if relists, proofs := c.takeLists(); relists != 0 || proofs != len(names) {
			b.Fatalf("got %d relists and %d lists of metadata, want 0 and %d", relists, proofs, len(names))
		}
	})
	c.check(b, s.informer.GetStore(), names)
}

// addNamespace lasts from a Reload with one more namespace until a handler has had its
// objects. Taking it away again is not measured.
func addNamespace(b *testing.B, c *cluster, names []string) {
	s := c.informerFor(names)
	handler := newCounter(len(names) * perNamespace)
	_, err := s.informer.AddEventHandler(deleteCounter{handler})
	must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	defer s.join()
	defer cancel()
	s.start(ctx)
	handler.wait(b)

	reload := func(scope []string) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		handler.expect(perNamespace)
		must(b, s.lifecycle.Reload(ctx, factory.WithNamespaces(scope...)))
		handler.wait(b)
	}
	liveHeap()
	repeat(b, "op", func(m *meter) {
		c.TakeRequests()
		m.measure(1, func() { reload(c.names) })
		lists, _ := c.takeLists()
		added := c.namespaces[c.names[len(names)]]
		if _, found, _ := s.informer.GetStore().GetByKey(added.Keys[0]); !found || lists != 1 {
			b.Fatalf("after %d lists, the new namespace is in the store: %t", lists, found)
		}
		reload(names)
	})
	c.check(b, s.informer.GetStore(), names)
}

// deleteCounter is a counter that counts deletes too.
type deleteCounter struct{ *counter }

func (c deleteCounter) OnDelete(any) { c.count() }
