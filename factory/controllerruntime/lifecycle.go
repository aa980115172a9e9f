package controllerruntime

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/safeinformer/safeinformer/factory"
)

// cacheLifecycle is a cache's factory, as the program may use it.
type cacheLifecycle struct {
	factory.Lifecycle
	cache *informerCache
}

// Stop is refused, since nothing could start the informers again.
func (cacheLifecycle) Stop(context.Context) error {
	return errors.New("stop informers: those of controller-runtime's cache run until the context of its Start ends")
}

func (l cacheLifecycle) Reload(ctx context.Context, options ...factory.Option) error {
	return l.Lifecycle.Reload(l.cache.withLogger(ctx), options...)
}

func (l cacheLifecycle) WaitForFresh(ctx context.Context) error {
	return l.Lifecycle.WaitForFresh(l.cache.withLogger(ctx))
}

// Remove takes the kind out in every representation.
func (l cacheLifecycle) Remove(ctx context.Context, obj runtime.Object) error {
	kind, err := l.cache.set.Config().KindOf(obj)
	if err != nil {
		return fmt.Errorf("remove an informer: %w", err)
	}
	l.cache.entries.removeKind(kind.GVK)
	return l.cache.set.WaitForDropped(ctx, kind)
}
