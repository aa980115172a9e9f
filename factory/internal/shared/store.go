package shared

import (
	"maps"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"
)

type transactionalIndexer interface {
	cache.Indexer
	cache.TransactionStore
}

// store is client-go's indexer, less the sharing of its map of index functions:
// that one keeps the caller's map, and hands it out without a lock.
type store struct {
	transactionalIndexer
	indexers sync.RWMutex
	// spread says that several streams fill it, so that it has no one version.
	spread atomic.Bool
	// queue is nil unless the informer is named for metrics.
	queue *cache.RealFIFO
}

func newStore(options cache.SharedIndexInformerOptions) *store {
	indexers := cache.Indexers{}
	maps.Copy(indexers, options.Indexers)
	indexer := cache.NewIndexer(cache.DeletionHandlingMetaNamespaceKeyFunc, indexers,
		cache.WithStoreMetrics(options.Identifier, options.InformerMetricsProvider))
	s := &store{transactionalIndexer: indexer.(transactionalIndexer)}
	if options.Identifier.Reserved() {
		s.queue = cache.NewRealFIFOWithOptions(cache.RealFIFOOptions{
			AtomicEvents: true, Identifier: options.Identifier, MetricsProvider: options.InformerMetricsProvider,
		})
	}
	return s
}

// measure makes a write count in client-go's metrics of an informer's queue. Only
// one of its own queues can reach the process's provider, so a token passes through.
func (s *store) measure(write func()) {
	if s.queue == nil || s.queue.Add(cache.ExplicitKey("")) != nil {
		write()
		return
	}
	_, _ = s.queue.Pop(func(any, bool) error { // Only this function could fail it.
		write()
		return nil
	})
}

func (s *store) LastStoreSyncResourceVersion() string {
	if s.spread.Load() {
		return ""
	}
	return s.transactionalIndexer.LastStoreSyncResourceVersion()
}

func (s *store) GetIndexers() cache.Indexers {
	s.indexers.RLock()
	defer s.indexers.RUnlock()
	return maps.Clone(s.transactionalIndexer.GetIndexers())
}

func (s *store) AddIndexers(indexers cache.Indexers) error {
	s.indexers.Lock()
	defer s.indexers.Unlock()
	return s.transactionalIndexer.AddIndexers(indexers)
}

// lookup is GetByKey, which in client-go's indexer cannot fail.
func (s *store) lookup(key string) (any, bool) {
	obj, found, _ := s.GetByKey(key)
	return obj, found
}
