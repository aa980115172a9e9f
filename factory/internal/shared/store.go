package shared

import (
	"maps"
	"sync"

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
}

func newStore(options cache.SharedIndexInformerOptions) *store {
	indexers := cache.Indexers{}
	maps.Copy(indexers, options.Indexers)
	indexer := cache.NewIndexer(cache.DeletionHandlingMetaNamespaceKeyFunc, indexers,
		cache.WithStoreMetrics(options.Identifier, options.InformerMetricsProvider))
	return &store{transactionalIndexer: indexer.(transactionalIndexer)}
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
