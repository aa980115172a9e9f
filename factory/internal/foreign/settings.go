package foreign

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/source"
)

// settings is all that a constructor has put into a client-go informer.
type settings struct {
	source    cache.ListerWatcher
	example   runtime.Object
	options   cache.SharedIndexInformerOptions
	transform cache.TransformFunc
	onError   cache.WatchErrorHandlerWithContext
	shard     sharding.Selector
	handlers  []handler
	// objects are those that it has written to the store.
	objects []any
}

type handler struct {
	cache.ResourceEventHandler
	options cache.HandlerOptions
}

// shardable is an informer of ours, or of client-go from v0.38 on.
type shardable interface {
	SetShardSelector(sharding.Selector) error
}

func (s *settings) config(c Constructor) sharedinformer.Config {
	options := s.options
	options.ObjectDescription = cmp.Or(options.ObjectDescription, c.Description)
	return sharedinformer.ConfigOver(s.source, s.example, options, func(lw cache.ListerWatcher) source.Source {
		return source.FromClientset(lw, c.OnFake, "its constructor's ListerWatcher decodes the replies")
	})
}

// takeOver returns an informer of ours that has the settings.
func (s *settings) takeOver(c Constructor) *sharedinformer.Informer {
	ours := sharedinformer.New(s.config(c))
	for _, obj := range s.objects {
		_ = ours.GetStore().Add(obj) // client-go's store has taken it, with the same key and index functions.
	}
	s.configure(ours)
	return ours
}

// configure repeats the constructor's calls on a new informer, which refuses none of them.
func (s *settings) configure(informer cache.SharedIndexInformer) {
	_ = informer.SetTransform(s.transform)
	_ = informer.SetWatchErrorHandlerWithContext(s.onError)
	if informer, ok := informer.(shardable); ok && config.Shards(s.shard) {
		_ = informer.SetShardSelector(s.shard)
	}
	for _, h := range s.handlers {
		_, _ = informer.AddEventHandlerWithOptions(h.ResourceEventHandler, h.options)
	}
}
