package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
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

// assembly builds a manager's parts when controller-runtime asks for them.
type assembly struct {
	*termManager
	// given are the program's options.
	given  manager.Options
	more   []factory.Option
	logger logr.Logger
}

func assemble(restConfig *rest.Config, given manager.Options, more []factory.Option) (_ Manager, err error) {
	program := cmp.Or(given.Scheme, clientscheme.Scheme)
	if given.LeaderElectionConfig != nil { // controller-runtime registers these then, and programs may count on it.
		if err := errors.Join(corev1.AddToScheme(program), coordinationv1.AddToScheme(program)); err != nil {
			return nil, err
		}
	}
	kinds := newKinds(program)
	m := &termManager{
		kinds: kinds, builders: builderScheme{kinds: kinds}, stamper: kindStamper{kinds, kinds.current()},
		caches: &cacheList{}, readiness: &readiness{}, elected: make(chan struct{}),
	}
	a := assembly{m, given, more, given.Logger}
	if a.logger.GetSink() == nil {
		a.logger = log.Log
	}
	if given.LeaderElection {
		if m.election, err = newElection(restConfig, given, a.logger); err != nil {
			return nil, err
		}
	}
	if m.Manager, err = manager.New(restConfig, a.innerOptions()); err != nil {
		return nil, err
	}
	reading := client.Options{HTTPClient: m.GetHTTPClient(), Mapper: m.GetRESTMapper()}
	if m.apiReader, err = newIsolatedClient(rest.CopyConfig(restConfig), reading, kinds); err != nil {
		return nil, err
	}
	if m.readiness.cache = m.cache; m.cache != nil {
		err = m.AddReadyzCheck("informers", m.readiness.check)
	}
	return m, err
}

func (a assembly) innerOptions() manager.Options {
	inner := a.given
	inner.Scheme, inner.NewCache, inner.NewClient = a.stamper.fixed, a.newCache, a.newClient
	inner.LeaderElection, inner.LeaderElectionConfig = false, nil
	inner.BaseContext = func() context.Context {
		if a.given.BaseContext == nil {
			return forAnyReplica(context.Background())
		}
		return forAnyReplica(a.given.BaseContext())
	}
	return inner
}

// kindsOf returns those of a scheme that the options give one part alone, or else the manager's.
func (a assembly) kindsOf(own *runtime.Scheme) *kinds {
	if own == nil || own == a.kinds.program {
		return a.kinds
	}
	return newKinds(own)
}

func (a assembly) newCache(restConfig *rest.Config, options cache.Options) (made cache.Cache, err error) {
	kinds := a.kindsOf(a.given.Cache.Scheme)
	options.Scheme = kinds.program
	switch {
	case !isNilOr(a.given.NewCache, NewCache):
		if made, err = a.given.NewCache(restConfig, options); err == nil {
			err = a.adopt(made)
		}
	case hasOwnInformers(options):
		if made, err = cache.New(restConfig, options); err == nil {
			err = a.adopt(made)
		}
	default:
		a.cache, err = newCache(restConfig, options, kinds, a.more)
		made = a.cache
	}
	if err != nil {
		return nil, err
	}
	if a.cache != nil {
		a.cache.logger = a.logger
		a.cache.startup.timeout = cmp.Or(a.given.Controller.CacheSyncTimeout, defaultSyncTimeout)
		a.caches.add(a.cache)
	}
	return made, nil
}

// adopt takes a cache that the program has made, which may be one of ours.
func (a assembly) adopt(made cache.Cache) error {
	ours, ok := made.(*informerCache)
	switch {
	case !ok && len(a.more) > 0:
		return fmt.Errorf("the factory's options cannot apply: %w", errOwnCache)
	case !ok:
		a.logger.Info("Warning: the manager has no reloads, no cause for a failed sync, and no safety from a late AddToScheme", "reason", errOwnCache)
		return nil
	}
	if a.cache = ours; ours.kinds.program == a.kinds.program {
		ours.kinds = a.kinds
	}
	return ours.set.Reload(context.Background(), a.more...) // Before a start it waits for nothing.
}

func (a assembly) newClient(restConfig *rest.Config, options client.Options) (client.Client, error) {
	if reader, ours := options.Cache.Reader.(*informerCache); ours && config.Value(options.Cache.EnableReadYourWritesConsistency) {
		if err := reader.ownWrites.trackAll(reader.set.Config()); err != nil {
			return nil, err
		}
	}
	if a.election != nil {
		options.HTTPClient = a.election.gate.guard(options.HTTPClient)
	}
	kinds := a.kindsOf(a.given.Client.Scheme)
	if isNilOr(a.given.NewClient, client.New) {
		return newIsolatedClient(restConfig, options, kinds)
	}
	a.logger.Info("Warning: NewClient is set, so the client reads the manager's scheme, and a late AddToScheme can crash it")
	options.Scheme = kinds.program
	return a.given.NewClient(restConfig, options)
}

// noInformers returns a factory whose reloads, waits and status say that the cache is not ours.
func noInformers() factory.Lifecycle {
	return informerset.New(&connection{}, 0, false, []factory.Option{func(c *config.Config) { c.Refuse("of the manager's", errOwnCache) }})
}
