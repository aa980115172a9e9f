package main

import (
	"context"

	"k8s.io/client-go/tools/cache"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned/scheme"
	listers "github.com/safeinformer/safeinformer/hack/internal/nfd/listers/nfd/v1alpha1"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/safe"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/stock"
)

// way is one of the three controllers, and its title.
type way string

const (
	stockRebuild way = "client-go, new factory"
	safeRebuild  way = "safeinformer, same program"
	safeRestart  way = "safeinformer, Stop and Start"
)

var ways = []way{stockRebuild, safeRebuild, safeRestart}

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
	stop func(context.Context) error // nil on client-go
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
	return informers{factory: f, features: f.Nfd().V1alpha1().NodeFeatures(), stop: f.Stop}
}

// controller reloads as node-feature-discovery did: stop, then start.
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
		return c.stop(ctx)
	}
	close(c.stopCh)
	return nil
}

func (c *controller) start() (err error) {
	if c.way != safeRestart || c.factory == nil {
		c.informers = newInformers(c.way, c.client)
		if c.registration, err = c.features.Informer().AddEventHandler(c.handler); err != nil {
			return err
		}
	}
	c.stopCh = make(chan struct{})
	c.factory.Start(c.stopCh)
	// The fault: this writes to the scheme that client-go's informers are reading.
	return nfd.AddToScheme(scheme.Scheme)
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
