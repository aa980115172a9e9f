package main

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

// caches is the operator's factories. Its methods must not be called concurrently.
type caches struct {
	garden            externalversions.SharedInformerFactory
	children, cluster kube.SharedInformerFactory
	// group reloads garden and children together, so no cactus is seen without its child.
	group factory.Lifecycle

	// tenants is the namespace selector that is in force, or nil.
	tenants  labels.Selector
	unfollow context.CancelFunc
	follower sync.WaitGroup
}

// newCaches returns factories that read nothing until [caches.apply] is called.
func newCaches(garden versioned.Interface, core kubernetes.Interface, s shard) *caches {
	// A reload may take objects from the handlers, since reconcile asks InScope before it deletes.
	nowhere, mayShrink := factory.WithOptionalNamespaces(), factory.LeftScopeAsDelete(true)
	ours := kube.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = childLabels.String() })
	c := &caches{
		garden:   externalversions.NewSharedInformerFactoryWithOptions(garden, 0, nowhere, mayShrink, s.option()),
		children: kube.NewSharedInformerFactoryWithOptions(core, 0, nowhere, mayShrink, s.option(), ours),
		cluster:  kube.NewSharedInformerFactory(core, 0),
		unfollow: func() {},
	}
	// Asked for here, they run through standby, so that a new leader works at once.
	c.garden.Garden().V1().Cacti().Informer()
	c.children.Core().V1().ConfigMaps().Informer()
	c.group = factory.Group(c.garden, c.children)
	return c
}

// apply puts a configuration in force, and runs the informers until ctx ends. On an
// error the old configuration runs on.
func (c *caches) apply(ctx context.Context, next config) error {
	c.unfollow() // Or it would overwrite a list of namespaces.
	c.follower.Wait()
	bounded, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	err := c.group.Reload(bounded, next.options()...)
	if err == nil {
		c.tenants = next.tenants
	}
	c.garden.StartWithContext(ctx)
	c.children.StartWithContext(ctx)
	if c.tenants == nil { // A list needs no right to read namespaces.
		c.cluster.StartWithContext(ctx) // An empty factory is ready once it has been started.
		return errors.Join(err, c.cluster.Remove(ctx, &corev1.Namespace{}))
	}

	namespaces := c.cluster.Core().V1().Namespaces().Informer()
	c.cluster.StartWithContext(ctx)
	ctx, c.unfollow = context.WithCancel(ctx)
	c.follower.Go(func() {
		if err := factory.FollowNamespaces(ctx, namespaces, c.tenants, c.group); err != nil {
			klog.FromContext(ctx).Error(err, "Stopped following the namespaces")
		}
	})
	return err
}

// wait returns once all has stopped, after the end of the context that apply was given.
func (c *caches) wait() {
	c.follower.Wait()
	c.garden.Shutdown()
	c.children.Shutdown()
	c.cluster.Shutdown()
}
