package foreign

import (
	"context"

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
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		kept, err := l.options.InShard(obj)
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Skipping an object that the shard selector cannot judge", "type", l.options.Description)
		}
		return kept && err == nil
	}}
}
