package foreign

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/sharding"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// confine gives the informer the loop's shard selector, and returns the handler to add to it.
// An informer that takes none, as before client-go v0.38, holds every object, and the
// handler then hears only of those in the shard.
func (l *loop) confine(ctx context.Context, informer cache.SharedIndexInformer, h *handler) cache.ResourceEventHandler {
	shardable, ok := informer.(interface{ SetShardSelector(sharding.Selector) error })
	taken := ok && l.options.Selector != nil && shardable.SetShardSelector(l.options.Selector) == nil
	if taken || l.options.Keep == nil {
		return h
	}
	return cache.FilteringResourceEventHandler{Handler: h, FilterFunc: func(obj any) bool {
		kept, err := l.keeps(obj)
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Skipping an object that the shard selector cannot judge", "type", l.options.Description)
		}
		return kept && err == nil
	}}
}

// keeps takes a tombstone, or what the informer's transform has made of an object.
func (l *loop) keeps(stored any) (bool, error) {
	if tombstone, ok := stored.(cache.DeletedFinalStateUnknown); ok {
		stored = tombstone.Obj
	}
	if obj, ok := stored.(runtime.Object); ok {
		return l.options.Keep(obj)
	}
	metadata, err := meta.Accessor(stored)
	if err != nil {
		return false, err
	}
	return l.options.Keep(meta.AsPartialObjectMetadata(metadata))
}
