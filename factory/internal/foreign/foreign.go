// Package foreign makes an informer that others built, such as client-go's, the source of
// one of ours. Such an informer runs only once, so each run takes a new one from the
// program's constructor, and our store works out the difference.
package foreign

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Wrap returns an informer of ours that reads from first, and in later runs from what
// construct returns. resync stands in for a period that cannot be read from first.
func Wrap(first cache.SharedIndexInformer, construct func() cache.SharedIndexInformer, description string, resync time.Duration, onFake bool) *sharedinformer.Informer {
	options := cache.SharedIndexInformerOptions{ResyncPeriod: resync, ObjectDescription: description}
	if found := inspect(first); found.known {
		options.ResyncPeriod = found.resync
	}
	if indexer := first.GetIndexer(); indexer != nil {
		options.Indexers = indexer.GetIndexers()
	}
	from := &sources{construct: construct, fake: onFake}
	if !onFake {
		from.globalScheme = "its constructor builds client-go's informer"
	}
	from.unused.Store(&first)
	return sharedinformer.New(sharedinformer.Config{SharedIndexInformerOptions: options, Sources: from, FixedScope: true, Foreign: true})
}

type sources struct {
	unused    atomic.Pointer[cache.SharedIndexInformer]
	construct func() cache.SharedIndexInformer
	// These are as in [listwatch.Status].
	globalScheme string
	fake         bool
}

func (s *sources) next() cache.SharedIndexInformer {
	if first := s.unused.Swap(nil); first != nil {
		return *first
	}
	return s.construct()
}

func (*sources) Server(watchset.Key) string { return "" }

func (*sources) IsClusterScoped(context.Context, watchset.Key) (bool, error) { return false, nil }

func (s *sources) NewLoop(sink listwatch.Sink, options sharedinformer.LoopOptions) sharedinformer.Loop {
	return &loop{sources: s, options: options, writer: writer{sink: sink}}
}
