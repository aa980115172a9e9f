package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	builtin "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned/scheme"
	listers "github.com/safeinformer/safeinformer/hack/internal/nfd/listers/nfd/v1alpha1"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/safe"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/stock"
)

// way is one of the controllers, and its title.
type way string

const (
	stockRebuild way = "client-go, new factory"
	safeRebuild  way = "safeinformer, same program"
	safeRestart  way = "safeinformer, Stop and Start"
	safeReload   way = "safeinformer, Reload"
)

var ways = []way{stockRebuild, safeRebuild, safeRestart, safeReload}

func (w way) keepsFactory() bool { return w == safeRestart || w == safeReload }

// informers is the part of a generated factory that the controller uses. Both
// generators' output fits it, so the same program runs on either.
type informers struct {
	factory interface {
		Start(stopCh <-chan struct{})
		WaitForCacheSyncWithContext(context.Context) cache.SyncResult
	}
	features interface {
		Informer() cache.SharedIndexInformer
		Lister() listers.NodeFeatureLister
	}
	lifecycle factory.Lifecycle // nil on client-go
}

func newInformers(w way, client versioned.Interface) informers {
	if w == stockRebuild {
		f := stock.NewSharedInformerFactory(client, 0)
		f.Nfd().V1alpha1().NodeFeatureRules().Informer()
		f.Nfd().V1alpha1().NodeFeatureGroups().Informer()
		return informers{factory: f, features: f.Nfd().V1alpha1().NodeFeatures()}
	}
	f := safe.NewSharedInformerFactory(client, 0)
	f.Nfd().V1alpha1().NodeFeatureRules().Informer()
	f.Nfd().V1alpha1().NodeFeatureGroups().Informer()
	return informers{factory: f, features: f.Nfd().V1alpha1().NodeFeatures(), lifecycle: f}
}

// controller reloads as node-feature-discovery did: stop, then start. With Reload
// it need not stop, and changes its resync period instead.
type controller struct {
	way     way
	client  versioned.Interface
	handler cache.ResourceEventHandler

	informers
	registration cache.ResourceEventHandlerRegistration
	stopCh       chan struct{}
}

func (c *controller) halt(ctx context.Context) error {
	if c.way == safeRestart {
		return c.lifecycle.Stop(ctx)
	}
	if c.way != safeReload {
		close(c.stopCh)
	}
	return nil
}

func (c *controller) start(ctx context.Context) (err error) {
	first := c.factory == nil
	if first || !c.way.keepsFactory() {
		c.informers = newInformers(c.way, c.client)
		if c.registration, err = c.features.Informer().AddEventHandler(c.handler); err != nil {
			return err
		}
	}
	if first || c.way != safeReload {
		c.stopCh = make(chan struct{})
		c.factory.Start(c.stopCh)
	} else if err := c.lifecycle.Reload(ctx, factory.WithResync(time.Hour+rand.N(time.Hour))); err != nil {
		return err
	}
	// The fault: this writes to the scheme that client-go's informers and typed calls are reading.
	return registerKinds()
}

// registerKinds adds the built-in kinds and the controller's own to the clientset's global
// scheme, as the set-up of a controller that uses one scheme for both does.
func registerKinds() error {
	return errors.Join(builtin.AddToScheme(scheme.Scheme), nfd.AddToScheme(scheme.Scheme))
}

// sync waits for the caches, and for the handler to have seen a first list.
func (c *controller) sync(ctx context.Context) error {
	if err := c.factory.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
		return err
	}
	if !cache.WaitFor(ctx, "", c.registration.HasSyncedChecker()) {
		return context.Cause(ctx)
	}
	return nil
}
