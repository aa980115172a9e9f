package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/informerset"
)

var errOwnCache = errors.New("the cache is the program's own, since NewCache or NewInformer is set: leave them nil, or return what controllerruntime.NewCache does")

// parts has what it takes to build a cache and a client, for the manager and for each round.
type parts struct {
	config *rest.Config
	// given are the program's options.
	given manager.Options
	kinds *kinds
	// anyCache is the manager's, and cache the same one if it is ours, or else nil.
	anyCache  cache.Cache
	cache     *informerCache
	readiness *readiness
}

func (p *parts) baseContext() context.Context {
	if p.given.BaseContext == nil {
		return context.Background()
	}
	return p.given.BaseContext()
}

func assemble(restConfig *rest.Config, given manager.Options, more []factory.Option) (_ *termManager, err error) {
	program := cmp.Or(given.Scheme, clientscheme.Scheme)
	if given.LeaderElectionConfig != nil { // controller-runtime registers these then, and programs may count on it.
		if err := errors.Join(corev1.AddToScheme(program), coordinationv1.AddToScheme(program)); err != nil {
			return nil, err
		}
	}
	if given.Logger.GetSink() == nil {
		given.Logger = log.Log
	}
	kinds := newKinds(program)
	m := &termManager{
		parts:    parts{config: rest.CopyConfig(restConfig), given: given, kinds: kinds, readiness: &readiness{}},
		builders: builderScheme{kinds: kinds}, stamper: kindStamper{kinds, kinds.current()}, failure: make(chan error, 1),
	}
	m.over, m.markOver = context.WithCancel(context.Background())
	m.stopping, m.beginStop = context.WithCancel(m.over)
	m.runnables = newRunnables(m.baseContext, cmp.Or(given.Controller.CacheSyncTimeout, defaultSyncTimeout), func(err error) {
		m.fail(withCause(err, m.runnables.whyNotSynced))
	})
	m.runnables.rounds.failed = m.fail // A round has looked for the cause already.
	m.leadership = newLeadership(m.runnables.leaderOnly, m.stopping)
	if given.LeaderElection {
		if m.election, err = newElection(restConfig, given, m.leadership, given.Logger); err != nil {
			return nil, err
		}
	}
	inner, err := manager.New(restConfig, m.innerOptions(more))
	if err != nil {
		return nil, err
	}
	m.Manager = newStampingManager(inner, m.stamper, manager.Manager.GetEventRecorder)
	m.runnables.addCache(m.anyCache)
	if given.Client.Cache != nil {
		if reader, ok := given.Client.Cache.Reader.(cache.Cache); ok {
			m.noteCache(reader)
		}
	}
	reading := client.Options{HTTPClient: m.GetHTTPClient(), Mapper: m.GetRESTMapper()}
	m.apiReader, err = newIsolatedClient(m.config, reading, kinds)
	return m, err
}

func (m *termManager) innerOptions(more []factory.Option) manager.Options {
	inner := m.given
	inner.Scheme, inner.LeaderElection, inner.LeaderElectionConfig = m.stamper.fixed, false, nil
	inner.Client.Cache = nil // controller-runtime would write to it.
	inner.NewCache = func(restConfig *rest.Config, options cache.Options) (cache.Cache, error) {
		err := m.makeCache(restConfig, options, more)
		return unawaitedCache{m.anyCache}, err
	}
	inner.NewClient = func(restConfig *rest.Config, options client.Options) (client.Client, error) {
		return m.newClient(restConfig, options, m.anyCache)
	}
	inner.BaseContext = func() context.Context {
		ctx, cancel := context.WithCancel(underManager(m.baseContext()))
		context.AfterFunc(m.over, cancel) // After a lost lease the servers do not wait for the runnables.
		return ctx
	}
	return inner
}

// unawaitedCache keeps the inner manager from waiting for the first sync, which it could never give up.
type unawaitedCache struct{ cache.Cache }

func (unawaitedCache) WaitForCacheSync(context.Context) bool { return true }

// kindsOf returns those of a scheme that the options give one part alone, or else the manager's.
func (p *parts) kindsOf(own *runtime.Scheme) *kinds {
	if own == nil || own == p.kinds.program {
		return p.kinds
	}
	return newKinds(own)
}

func (p *parts) makeCache(restConfig *rest.Config, options cache.Options, more []factory.Option) (err error) {
	if isNilOr(p.given.NewCache, NewCache) && !hasOwnInformers(options) {
		kinds := p.kindsOf(p.given.Cache.Scheme)
		options.Scheme = kinds.program
		p.cache, err = newCache(restConfig, options, kinds, more)
		p.anyCache = p.cache
	} else if p.anyCache, err = p.newOwnCache(restConfig, options); err == nil {
		err = p.adopt(p.anyCache, more)
	}
	if err == nil && p.cache != nil {
		p.cache.logger, p.readiness = p.given.Logger, &p.cache.readiness
	}
	return err
}

// newOwnCache builds the cache of a program that has set NewCache or NewInformer.
func (p *parts) newOwnCache(restConfig *rest.Config, options cache.Options) (cache.Cache, error) {
	options.Scheme = cmp.Or(p.given.Cache.Scheme, p.kinds.program)
	if isNilOr(p.given.NewCache, NewCache) {
		return cache.New(restConfig, options)
	}
	return p.given.NewCache(restConfig, options)
}

// adopt takes a cache that the program has made, which may be one of ours.
func (p *parts) adopt(made cache.Cache, more []factory.Option) error {
	ours, ok := made.(*informerCache)
	switch {
	case !ok && len(more) > 0:
		return fmt.Errorf("the factory's options cannot apply: %w", errOwnCache)
	case !ok:
		p.given.Logger.Info("Warning: the manager has no reloads, no cause for a failed sync, and no safety from a late AddToScheme", "reason", errOwnCache)
		return nil
	}
	if p.cache = ours; ours.kinds.program == p.kinds.program {
		ours.kinds = p.kinds
	}
	return ours.set.Reload(context.Background(), more...) // Before a start it waits for nothing.
}

// newClient returns one that reads from a cache, unless the program has given it a reader.
func (p *parts) newClient(restConfig *rest.Config, options client.Options, from cache.Cache) (made client.Client, err error) {
	options.Cache = new(config.Value(p.given.Client.Cache))
	if options.Cache.Reader == nil {
		options.Cache.Reader = from
	}
	reader, ours := options.Cache.Reader.(*informerCache)
	if ours && readsOwnWrites(options.Cache) {
		if err := reader.ownWrites.trackAll(reader.set.Config()); err != nil {
			return nil, err
		}
		options.Cache.Reader = &informerCache{sharedCache: reader.sharedCache, round: reader.round, onlyReads: true}
	}
	kinds := p.kindsOf(p.given.Client.Scheme)
	if isNilOr(p.given.NewClient, client.New) {
		made, err = newIsolatedClient(restConfig, options, kinds)
	} else {
		p.given.Logger.Info("Warning: NewClient is set, so the client reads the manager's scheme, and a late AddToScheme can crash it")
		options.Scheme = kinds.program
		made, err = p.given.NewClient(restConfig, options)
		if ours && !keepsFields(reader.set.Config()) { // The program may assert its client's type, which a guard would hide.
			reader.trimmed.unguarded.Store(true)
			return made, err
		}
	}
	if err != nil || !ours {
		return made, err
	}
	server, err := newIsolatedClient(restConfig, client.Options{HTTPClient: options.HTTPClient, Mapper: options.Mapper}, kinds)
	return &guardedClient{Client: made, kinds: kinds, trimmed: &reader.trimmed, server: server}, err
}

// keepsFields reports whether KeepFields has ever been set, for any kind.
func keepsFields(c *config.Config) bool {
	for _, settings := range c.Kinds() {
		if settings.Keep != nil {
			return true
		}
	}
	return c.Keep != nil
}

// noInformers returns a factory whose reloads, waits and status say that the cache is not ours.
func noInformers() factory.Lifecycle {
	return informerset.New(&connection{}, 0, false, []factory.Option{func(c *config.Config) { c.Refuse("of the manager's", errOwnCache) }})
}
