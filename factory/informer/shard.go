package informer

import (
	"fmt"

	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// SetShardSelector confines an informer to the objects that the selector matches. It fails
// once the informer has started.
//
// It calls the informer's method of that name, which client-go v0.37 has in neither its
// interface nor its typed wrapper. On v0.38 the method can be called directly.
func SetShardSelector(i cache.SharedInformer, selector sharding.Selector) error {
	if indexed, ok := i.(cache.SharedIndexInformer); ok {
		if view, ok := sharedinformer.UnwrapView(indexed); ok {
			i = view
		} else if own, ok := sharedinformer.Unwrap(indexed); ok {
			i = own
		}
	}
	shardable, ok := i.(interface{ SetShardSelector(sharding.Selector) error })
	if !ok {
		return fmt.Errorf("set a shard selector: a %T takes none: pass an informer of safeinformer's, or use client-go v0.38", i)
	}
	return shardable.SetShardSelector(selector)
}
