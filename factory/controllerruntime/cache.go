package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/informerset"
	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// resyncByLayout is the factory's resync period until an option sets one.
const resyncByLayout time.Duration = -1

// NewCache is cache.New on this module's informers, and fits manager.Options.NewCache. The cache
// also has the method GetInformers of a [Manager].
//
// If an informer that was requested before Start is still failing to sync after two minutes, Start returns
// the cause. Under controller-runtime's own manager, which could then only hang or start its runnables on
// that cache, the informer keeps trying and the log has the cause.
//
// If options has a NewInformer of the program's own, the result is controller-runtime's cache.
func NewCache(restConfig *rest.Config, options cache.Options) (cache.Cache, error) {
	if restConfig == nil {
		return nil, errors.New("make a cache: the rest.Config is nil")
	}
	if hasOwnInformers(options) {
		log.Log.Info("Warning: cache.Options.NewInformer is set, so the cache is controller-runtime's own")
		return cache.New(restConfig, options)
	}
	c, err := newCache(restConfig, options, newKinds(cmp.Or(options.Scheme, clientscheme.Scheme)), nil)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// informerCache is a cache as one user sees it.
type informerCache struct {
	*sharedCache
	// round is set for the cache of a round's manager, whatever context its callers use.
	round *views
	// onlyReads is set for the read-your-writes client, whose calls of GetInformer are part of a read.
	onlyReads bool
}

// sharedCache serves typed, unstructured and metadata objects from one factory.
type sharedCache struct {
	*connection
	set       *informerset.Set
	entries   *entries
	ownWrites ownWrites
	trimmed   trimmedKinds
	refused   refusedRequests
	readiness readiness
	// rescoping is held while a kind is given another scope.
	rescoping run.Turn
	// syncTimeout is a time.Duration, or zero for the default. A manager sets it.
	syncTimeout atomic.Int64
	// logger is the manager's, or else zero.
	logger logr.Logger
}

func (c *sharedCache) timeout() time.Duration {
	return cmp.Or(time.Duration(c.syncTimeout.Load()), defaultSyncTimeout)
}

// viewsFor returns those of the caller's round, or nil.
func (c *informerCache) viewsFor(ctx context.Context) *views {
	if c.round != nil {
		return c.round
	}
	return viewsIn(ctx)
}

func newCache(restConfig *rest.Config, options cache.Options, kinds *kinds, more []factory.Option) (*informerCache, error) {
	connection, err := connect(restConfig, options, kinds)
	if err != nil {
		return nil, fmt.Errorf("make a cache: %w", err)
	}
	first := []factory.Option{func(c *config.Config) { c.Cache = &layout{connection: connection} }, WithCacheOptions(options)}
	set := informerset.New(connection, resyncByLayout, false, append(first, more...))
	if err := cmp.Or(set.Refusal(), checkKinds(set.Config())); err != nil {
		return nil, fmt.Errorf("make a cache: %w", err)
	}
	shared := &sharedCache{connection: connection, set: set, entries: newEntries(set), rescoping: run.NewTurn(), refused: refusedRequests{byKey: map[key]error{}}}
	shared.readiness.cache = shared
	return &informerCache{sharedCache: shared}, nil
}

// checkKinds asks the mapper about each kind in ByObject, as controller-runtime does.
func checkKinds(c *config.Config) error {
	l := layoutOf(c)
	for obj, settings := range l.options.ByObject {
		gvk, err := l.kinds.gvkOf(obj)
		if err != nil {
			return err
		}
		switch mapping, err := l.mapper.RESTMapping(gvk.GroupKind(), gvk.Version); {
		case meta.IsNoMatchError(err) && config.Value(c.For(config.Kind{GVK: gvk}).Optional):
		case err != nil:
			return fmt.Errorf("find out whether %T is namespaced: %w", obj, err)
		case mapping.Scope.Name() == meta.RESTScopeNameRoot && settings.Namespaces != nil:
			return errNamespacesOfClusterScoped(obj)
		}
	}
	return nil
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*informerCache) NeedLeaderElection() bool { return false }

// GetInformers is that of a [Manager].
func (c *informerCache) GetInformers() factory.Lifecycle { return cacheLifecycle{c.set, c} }

// Start implements cache.Cache.
func (c *informerCache) Start(ctx context.Context) (err error) {
	if c.round != nil {
		return errAlreadyStarted
	}
	if err := c.kinds.copyAll(); err != nil {
		return fmt.Errorf("start the cache: %w", err)
	}
	ctx, cancel := context.WithCancel(c.withLogger(ctx))
	defer cancel()
	if err := c.entries.start(ctx); err != nil {
		return err
	}
	if !isUnderManager(ctx) {
		err = c.awaitFirstSync(ctx)
	}
	if err == nil {
		<-ctx.Done()
	}
	cancel()
	c.set.Shutdown()
	return err
}

// withLogger gives ctx a logger, unless it has one.
func (c *informerCache) withLogger(ctx context.Context) context.Context {
	if _, err := logr.FromContext(ctx); err == nil {
		return ctx
	}
	return logr.NewContext(ctx, c.ownLogger())
}

func (c *sharedCache) ownLogger() logr.Logger {
	if c.logger.IsZero() {
		return log.Log.WithName("cache")
	}
	return c.logger.WithName("cache")
}

// GetInformer implements cache.Cache.
func (c *informerCache) GetInformer(ctx context.Context, obj client.Object, options ...cache.InformerGetOption) (cache.Informer, error) {
	of, err := c.kinds.keyOf(obj)
	if err != nil {
		return nil, err
	}
	return c.informerFor(ctx, of, options)
}

// GetInformerForKind implements cache.Cache.
func (c *informerCache) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, options ...cache.InformerGetOption) (cache.Informer, error) {
	obj, err := c.kinds.newObject(gvk)
	if err != nil {
		return nil, err
	}
	return c.informerFor(ctx, key{gvk, representationOf(obj)}, options)
}

func (c *informerCache) informerFor(ctx context.Context, of key, options []cache.InformerGetOption) (cache.Informer, error) {
	wanted := cache.InformerGetOptions{}
	for _, option := range options {
		option(&wanted)
	}
	// A new informer may sync before the wait looks at ctx, and the answer should not depend on that.
	tooLate := ctx.Err() != nil && c.entries.get(of) == nil
	e, err := c.entryFor(of)
	c.refused.note(of, err)
	if err != nil {
		return nil, err
	}
	a, err := c.access(ctx, e)
	if err != nil {
		return nil, err
	}
	if !c.onlyReads {
		a.watch()
	}
	if block := wanted.BlockUntilSynced; (block == nil || *block) && run.IsClosed(c.entries.started) && (a.views == nil || !a.views.settingUp.Load()) {
		if tooLate && a.views == nil {
			return nil, e.errTimeout(context.Cause(ctx), nil)
		}
		if err := a.wait(ctx, c.timeout()); err != nil {
			return nil, err
		}
	}
	return a.shown(), nil
}

func (c *informerCache) entryFor(of key) (*entry, error) {
	if e := c.entries.get(of); e != nil {
		return e, nil
	}
	e, request, err := c.newEntry(of)
	if err != nil {
		return nil, err
	}
	return c.entries.add(e, request), nil
}

// RemoveInformer implements cache.Cache.
func (c *informerCache) RemoveInformer(_ context.Context, obj client.Object) error {
	unwanted, err := c.kinds.keyOf(obj)
	if err == nil {
		c.entries.remove(func(of key) bool { return of == unwanted })
	}
	return err
}
