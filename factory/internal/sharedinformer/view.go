package sharedinformer

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/delivery"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/store"
)

// View is an informer that looks new, on the store and the streams of one that may have run for long.
// It has its own handlers, indexes, callbacks and HasSynced, which last until its context ends.
type View struct {
	*Informer
	ctx      context.Context
	options  ViewOptions
	handlers *delivery.Group
	indexer  cache.Indexer
	// opening keeps apart the tasks of successive runs that open the handlers' group.
	opening run.Turn
	close   func()

	// The driver's lock guards these.
	hold    *run.Hold    // of the latest start; nil before the first
	session *viewSession // the latest run; nil before the first
	runs    []*run.Run   // until their goroutines are gone
	retired bool
	onError cache.WatchErrorHandlerWithContext
}

// ViewOptions say how a view relates to its informer.
type ViewOptions struct {
	// Passive says that the view's start does not keep the informer running, and takes effect once it runs.
	Passive bool
	// Unproved makes do with the informer's first sync, however long ago that was.
	Unproved bool
	// Rebuild reloads the informer alone, with no option. A view that cannot set a transform needs none.
	Rebuild func(context.Context) error
}

var _ cache.SharedIndexInformer = (*View)(nil)

// NewView returns a view that lasts until ctx ends. The informer must belong to a factory.
func (i *Informer) NewView(ctx context.Context, options ViewOptions) *View {
	ctx, end := context.WithCancelCause(ctx)
	v := &View{Informer: i, ctx: ctx, options: options, handlers: i.publisher.NewGroup(), opening: run.NewTurn()}
	var detachIndexes func()
	v.indexer, detachIndexes = i.store.NewViewIndexer()
	v.close = sync.OnceFunc(func() {
		end(errViewShutDown)
		v.handlers.Close()
		i.driver.lock()
		i.driver.views = slices.DeleteFunc(i.driver.views, func(other *View) bool { return other == v })
		i.driver.mu.Unlock()
		detachIndexes()
	})
	i.driver.lock()
	i.driver.views = append(i.driver.views, v)
	i.driver.mu.Unlock()
	context.AfterFunc(ctx, v.close)
	return v
}

// Close ends the view as the end of its context does. When it returns, no index function of the view's is in use.
func (v *View) Close() { v.close() }

// GetStore implements cache.SharedInformer.
func (v *View) GetStore() cache.Store { return v.indexer }

// GetIndexer implements cache.SharedIndexInformer.
func (v *View) GetIndexer() cache.Indexer { return v.indexer }

// AddIndexers implements cache.SharedIndexInformer.
func (v *View) AddIndexers(indexers cache.Indexers) error {
	if v.ctx.Err() != nil || v.driver.snapshot().state == ended {
		return store.ErrStopped
	}
	return v.indexer.AddIndexers(indexers)
}

// AddEventHandler implements cache.SharedInformer.
func (v *View) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return v.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

// AddEventHandlerWithResyncPeriod implements cache.SharedInformer.
func (v *View) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return v.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

// AddEventHandlerWithOptions implements cache.SharedInformer.
func (v *View) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if v.ctx.Err() != nil || v.driver.snapshot().state == ended {
		v.handlers.Close()
	}
	return v.addHandler(v.handlers.Add, handler, options)
}

// RemoveEventHandler implements cache.SharedInformer.
func (v *View) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	return removeHandler(v.handlers.Remove, handle)
}

// HasSynced implements cache.SharedInformer. It is false until the store has been proved fresh for the view.
func (v *View) HasSynced() bool { return run.IsClosed(v.handlers.Synced()) }

// HasSyncedChecker implements cache.SharedInformer.
func (v *View) HasSyncedChecker() cache.DoneChecker {
	return syncedChecker{v.description, v.handlers.Synced()}
}

// LastSyncResourceVersion implements cache.SharedInformer. Some programs take any version for a sign of the sync.
func (v *View) LastSyncResourceVersion() string {
	if !v.HasSynced() {
		return ""
	}
	return v.Informer.LastSyncResourceVersion()
}

// GetController implements cache.SharedInformer.
func (v *View) GetController() cache.Controller { return controller{v} }

// InScope is that of the informer, once the view has synced.
func (v *View) InScope(key string) bool { return v.HasSynced() && v.Informer.InScope(key) }

// SetShardSelector is that of the informer. Setting the selector that it has already is no error.
func (v *View) SetShardSelector(selector sharding.Selector) error {
	v.driver.lock()
	own := v.driver.shard.selector
	v.driver.mu.Unlock()
	if own != nil && selector != nil && selector.String() != "" && own.String() == selector.String() && !v.HasStarted() {
		return nil
	}
	return v.Informer.SetShardSelector(selector)
}

// Status is that of the informer, with the view's own state and handlers.
func (v *View) Status(grace time.Duration) factory.InformerStatus {
	status := v.Informer.Status(grace)
	status.Handlers = statusOfHandlers(v.handlers.All())
	switch s := v.current(); {
	case s == nil:
		status.State, status.Ready = factory.NotStarted, false
	case s.Err() != nil && status.State != factory.Failed:
		status.State, status.Ready = factory.Stopped, false
	case !run.IsClosed(s.fresh):
		if status.Ready = false; status.State == factory.Watching {
			status.State = factory.Syncing
		}
	}
	return status
}
