package main

import (
	"context"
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

// controller lasts for one term.
type controller struct {
	garden versioned.Interface
	core   kubernetes.Interface
	// A child has the key of its cactus.
	cacti, children cache.SharedInformer
}

// runTerm builds a controller on views of the caches, and returns only when its workers have.
func runTerm(term context.Context, garden versioned.Interface, core kubernetes.Interface, shared *caches) error {
	c := &controller{
		garden: garden, core: core,
		cacti:    shared.garden.View(term).Garden().V1().Cacti().Informer(),
		children: shared.children.View(term).Core().V1().ConfigMaps().Informer(),
	}
	q := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	context.AfterFunc(term, q.ShutDown)
	var running sync.WaitGroup
	for kind, informer := range map[string]cache.SharedInformer{"cactus": c.cacti, "child": c.children} {
		if _, err := informer.AddEventHandler(enqueue(term, q, kind)); err != nil && term.Err() == nil {
			return err
		}
		running.Go(func() { informer.RunWithContext(term) })
	}
	// A view syncs once it has the last leader's writes, and its handlers are then told of every object.
	if cache.WaitForCacheSync(term.Done(), c.cacti.HasSynced, c.children.HasSynced) {
		for range workers {
			running.Go(func() { c.work(term, q) })
		}
	}
	running.Wait()
	return nil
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
