package main

import (
	"context"
	"errors"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
)

const workers = 2

type queue = workqueue.TypedRateLimitingInterface[cache.ObjectName]

type controller struct {
	garden    versioned.Interface
	core      kubernetes.Interface
	informers factory.Lifecycle
	// A child has the key of its cactus.
	cacti, children cache.SharedInformer
}

func newController(garden versioned.Interface, core kubernetes.Interface, c *caches) *controller {
	return &controller{
		garden: garden, core: core, informers: c.group,
		cacti:    c.garden.Garden().V1().Cacti().Informer(),
		children: c.children.Core().V1().ConfigMaps().Informer(),
	}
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
	onCacti, err := c.cacti.AddEventHandler(enqueue(term, q, "cactus"))
	if err != nil {
		return err
	}
	onChildren, err := c.children.AddEventHandler(enqueue(term, q, "child"))
	if err != nil {
		return errors.Join(err, c.cacti.RemoveEventHandler(onCacti))
	}

	var running sync.WaitGroup
	for range workers {
		running.Go(func() { c.work(term, q) })
	}
	<-term.Done()
	q.ShutDown()
	running.Wait()
	return errors.Join(c.cacti.RemoveEventHandler(onCacti), c.children.RemoveEventHandler(onChildren))
}

func enqueue(term context.Context, q queue, kind string) cache.ResourceEventHandler {
	add := func(obj any) cache.ObjectName {
		name, _ := cache.DeletionHandlingObjectToName(obj) // Every object here has metadata.
		q.Add(name)
		return name
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { add(obj) },
		UpdateFunc: func(_, obj any) { add(obj) },
		DeleteFunc: func(obj any) {
			if name := add(obj); factory.LeftScope(obj) {
				klog.FromContext(term).Info("A reload took a "+kind+" out of scope", kind, name)
			} else {
				klog.FromContext(term).Info("A "+kind+" was deleted, or no longer matches the selector", kind, name)
			}
		},
	}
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
