package store

import "k8s.io/client-go/tools/cache"

// metrics keeps client-go's informer metrics. Only its own stores and queues can reach
// the process's provider, so there is an empty one of each. A nil *metrics does nothing.
type metrics struct {
	store cache.Store
	queue *cache.RealFIFO
}

func newMetrics(options cache.SharedIndexInformerOptions) *metrics {
	id, provider := options.Identifier, options.InformerMetricsProvider
	if !id.Reserved() {
		return nil
	}
	return &metrics{
		store: cache.NewStore(cache.MetaNamespaceKeyFunc, cache.WithStoreMetrics(id, provider)),
		queue: cache.NewRealFIFOWithOptions(cache.RealFIFOOptions{AtomicEvents: true, Identifier: id, MetricsProvider: provider}),
	}
}

func (m *metrics) setVersion(version string) {
	if m != nil {
		m.store.Bookmark(version)
	}
}

// measure times a write, by passing a token through the queue.
func (m *metrics) measure(write func()) {
	if m == nil || m.queue.Add(cache.ExplicitKey("")) != nil {
		write()
		return
	}
	_, _ = m.queue.Pop(func(any, bool) error { // Only this function could fail it.
		write()
		return nil
	})
}
