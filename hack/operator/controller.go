package main

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	informersv1 "github.com/safeinformer/safeinformer/generate/example/informers/externalversions/garden/v1"
	listersv1 "github.com/safeinformer/safeinformer/generate/example/listers/garden/v1"
)

const workers = 2

type queue = workqueue.TypedRateLimitingInterface[cache.ObjectName]

type controller struct {
	client    versioned.Interface
	informers factory.Lifecycle
	informer  informersv1.CactusIndexInformer
	lister    listersv1.CactusLister
}

func newController(client versioned.Interface, informers externalversions.SharedInformerFactory) *controller {
	cacti := informers.Garden().V1().Cacti()
	return &controller{client: client, informers: informers, informer: cacti.TypedInformer(), lister: cacti.Lister()}
}

// run is one term. It returns only when its workers have.
func (c *controller) run(term context.Context) error {
	// The cache may not yet hold the last leader's writes.
	if err := c.informers.WaitForFresh(term); err != nil {
		if term.Err() != nil {
			return nil // The term is over, which is no failure.
		}
		return err
	}

	// A new handler is told of every object, so what the last term left undone is seen again.
	q := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	defer q.ShutDown()
	logger := klog.FromContext(term)
	handler, err := c.informer.AddTypedEventHandler(informersv1.CactusHandlerFuncs{
		AddFunc:    func(cactus *gardenv1.Cactus) { q.Add(cache.MetaObjectToName(cactus)) },
		UpdateFunc: func(_, cactus *gardenv1.Cactus) { q.Add(cache.MetaObjectToName(cactus)) },
		DeleteFunc: func(gone informersv1.DeletedCactus) {
			if factory.LeftScope(gone) {
				logger.Info("A reload took a cactus out of scope", "cactus", gone.GetKey())
			} else {
				logger.Info("A cactus was deleted, or no longer matches the selector", "cactus", gone.GetKey())
			}
		},
	})
	if err != nil {
		return err
	}

	var running sync.WaitGroup
	for range workers {
		running.Go(func() { c.work(term, q) })
	}
	<-term.Done()
	q.ShutDown()
	running.Wait()
	return c.informer.RemoveEventHandler(handler)
}

func (c *controller) work(term context.Context, q queue) {
	for {
		// A queue that is shut down still hands out what it holds.
		name, shutDown := q.Get()
		if shutDown || term.Err() != nil {
			return
		}
		if err := c.reconcile(term, name); err == nil {
			q.Forget(name)
		} else if term.Err() == nil {
			klog.FromContext(term).Error(err, "Could not reconcile; will retry", "cactus", name)
			q.AddRateLimited(name)
		}
		q.Done(name)
	}
}

func (c *controller) reconcile(term context.Context, name cache.ObjectName) error {
	cactus, err := c.lister.Cacti(name.Namespace).Get(name.Name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || cactus.Status.ObservedGeneration == cactus.Generation {
		return err
	}
	cactus = cactus.DeepCopy()
	cactus.Status.ObservedGeneration = cactus.Generation
	// The write carries the resourceVersion that was read, so one that arrives after
	// its term cannot undo the next leader's.
	_, err = c.client.GardenV1().Cacti(name.Namespace).UpdateStatus(term, cactus, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // The informer will bring the change.
	}
	return err
}
