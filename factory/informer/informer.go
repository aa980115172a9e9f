package informer

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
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

// NewWithOptions is [New] with more settings.
func NewWithOptions(lw cache.ListerWatcher, example runtime.Object, options Options) cache.SharedIndexInformer {
	return sharedinformer.New(sharedinformer.Config{
		SharedIndexInformerOptions: cache.SharedIndexInformerOptions{
			ResyncPeriod:            options.ResyncPeriod,
			Indexers:                options.Indexers,
			ObjectDescription:       options.ObjectDescription,
			Identifier:              options.Identifier,
			InformerMetricsProvider: options.InformerMetricsProvider,
		},
		Example:    example,
		FixedScope: true,
		Backlog:    options.Backlog,
		Sources: sharedinformer.Connect(func(string, config.ObjectOptions) (source.Source, error) {
			if lw == nil {
				return nil, errors.New("the ListerWatcher is nil")
			}
			return source.FromListerWatcher(lw), nil
		}),
	})
}
