package informer

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/source"
)

// Unbounded is the backlog bound under which updates never merge.
const Unbounded = -1

// Options configure [NewWithOptions]. All but Backlog mean what they do in
// [cache.SharedIndexInformerOptions].
type Options struct {
	ResyncPeriod            time.Duration
	Indexers                cache.Indexers
	ObjectDescription       string
	Identifier              cache.InformerNameAndResource
	InformerMetricsProvider cache.InformerMetricsProvider

	// Backlog is how many updates may wait for one handler before further updates
	// to the same object merge, or [Unbounded]. Zero means the factory's bound, or
	// else 4,096.
	Backlog int
}

// New takes and returns what [cache.NewSharedIndexInformer] does.
func New(lw cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	return NewWithOptions(lw, example, Options{ResyncPeriod: resync, Indexers: indexers})
}

// NewShared takes and returns what [cache.NewSharedInformer] does.
func NewShared(lw cache.ListerWatcher, example runtime.Object, resync time.Duration) cache.SharedInformer {
	return New(lw, example, resync, nil)
}

// NewWithOptions is [New] with more settings.
func NewWithOptions(lw cache.ListerWatcher, example runtime.Object, options Options) cache.SharedIndexInformer {
	config := sharedinformer.ConfigOver(lw, example, cache.SharedIndexInformerOptions{
		ResyncPeriod:            options.ResyncPeriod,
		Indexers:                options.Indexers,
		ObjectDescription:       options.ObjectDescription,
		Identifier:              options.Identifier,
		InformerMetricsProvider: options.InformerMetricsProvider,
	}, source.FromListerWatcher)
	config.Backlog = options.Backlog
	return sharedinformer.New(config)
}
