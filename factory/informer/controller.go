package informer

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/source"
)

// NewController takes and returns what [cache.NewInformerWithOptions] does. The store is a [cache.Indexer].
//
// The handler gets every update, and the controller has synced once the handler has had the first list.
// Unlike client-go's, the store does not wait for the handler, which may find a later object there,
// and resyncs are at least a second apart.
func NewController(options cache.InformerOptions) (cache.Store, cache.Controller) {
	config := sharedinformer.ConfigOver(options.ListerWatcher, options.ObjectType, cache.SharedIndexInformerOptions{
		ResyncPeriod: options.ResyncPeriod, Indexers: options.Indexers,
		Identifier: options.Identifier, InformerMetricsProvider: options.InformerMetricsProvider,
	}, source.FromListerWatcher)
	tweak := config.Tweak
	config.Backlog, config.Tweak = Unbounded, func(request *metav1.ListOptions) {
		if listwatch.RaiseWatchTimeout(request, options.MinWatchTimeout); tweak != nil {
			tweak(request)
		}
	}
	informer := sharedinformer.New(config)
	_ = informer.SetTransform(options.Transform) // It has not started.
	c := controller{informer, informer}
	if options.Handler != nil {
		c.synced, _ = informer.AddEventHandlerWithOptions(options.Handler, cache.HandlerOptions{Logger: options.Logger}) // It has not stopped.
	}
	return informer.GetIndexer(), c
}

// controller is an informer that has synced only once its handler has.
type controller struct {
	cache.Controller
	synced cache.ResourceEventHandlerRegistration
}

func (c controller) HasSynced() bool                     { return c.synced.HasSynced() }
func (c controller) HasSyncedChecker() cache.DoneChecker { return c.synced.HasSyncedChecker() }
