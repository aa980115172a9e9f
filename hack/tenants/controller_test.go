package tenants

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// controller gives each cactus of each tenant a ConfigMap of the same name, and deletes
// that when the cactus is gone. It fails the test if its caches lead it astray.
type controller struct {
	t        *testing.T
	landlord *landlord
	// proxy carries the informers' requests. Writes go round it, so that none loses its reply.
	proxy  *proxy.Proxy
	writer kubernetes.Interface

	group           factory.Lifecycle
	cacti, children cache.SharedInformer
	queue           workqueue.TypedDelayingInterface[cache.ObjectName]
	// unseen has, by name, each child that was created and that no wait has yet seen in the store.
	unseen sync.Map

	created, tornDown, leftScope atomic.Int64
}

func startController(t *testing.T, l *landlord, options ...factory.Option) *controller {
	options = append(options, factory.LeftScopeAsDelete(true))
	p, proxied := behindProxy(t, l.user.Access)
	c := &controller{t: t, landlord: l, proxy: p, queue: workqueue.NewTypedDelayingQueue[cache.ObjectName]()}
	garden := externalversions.NewSharedInformerFactoryWithOptions(versioned.NewForConfigOrDie(proxied), 0, options...)
	// The lists and the writes of ConfigMaps share one default rate limit, as on one client.
	direct := l.user.Config()
	direct.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(rest.DefaultQPS, rest.DefaultBurst)
	proxied.RateLimiter = direct.RateLimiter
	c.writer = kubernetes.NewForConfigOrDie(direct)
	core := kube.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(proxied), 0, options...)

	c.group = factory.Group(garden, core)
	c.cacti, c.children = garden.Garden().V1().Cacti().Informer(), core.Core().V1().ConfigMaps().Informer()
	namespaces := core.Core().V1().Namespaces().Informer()
	for _, i := range []cache.SharedInformer{c.cacti, c.children} {
		_, err := i.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { c.enqueue(obj) },
			UpdateFunc: func(_, obj any) { c.enqueue(obj) },
			DeleteFunc: c.onDelete,
		})
		must(t, err)
	}

	ctx := t.Context()
	garden.StartWithContext(ctx)
	core.StartWithContext(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := factory.FollowNamespaces(ctx, namespaces, labels.SelectorFromSet(labels.Set{"tenant": "yes"}), c.group); err != nil {
			t.Error(err)
		}
	})
	for range 4 {
		running.Go(func() { c.work(ctx) })
	}
	t.Cleanup(func() {
		c.queue.ShutDown()
		running.Wait()
		garden.Shutdown()
		core.Shutdown()
	})
	return c
}

func (c *controller) enqueue(obj any) cache.ObjectName {
	name, err := cache.DeletionHandlingObjectToName(obj)
	if err != nil {
		c.t.Error(err)
	}
	c.queue.Add(name)
	return name
}

func (c *controller) onDelete(obj any) {
	if name := c.enqueue(obj); factory.LeftScope(obj) {
		c.leftScope.Add(1)
	} else if c.landlord.isLive(name.Namespace, name.Name) {
		c.t.Errorf("%s is live, and a handler was told that it was deleted", name)
	}
}

func (c *controller) work(ctx context.Context) {
	for {
		name, shutDown := c.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		if !c.reconcile(ctx, name) {
			c.queue.AddAfter(name, 250*time.Millisecond)
		}
		c.queue.Done(name)
	}
}

// read returns a stored object, or nil. known is false if that says nothing about the server.
func read(i cache.SharedInformer, key string) (obj metav1.Object, known bool) {
	known = informer.InScope(i, key)
	if found, exists, err := i.GetStore().GetByKey(key); err == nil && exists {
		obj = found.(metav1.Object)
	}
	return obj, known && informer.InScope(i, key)
}

// reconcile returns false if it is to be called again.
func (c *controller) reconcile(ctx context.Context, name cache.ObjectName) (done bool) {
	cactus, cactusKnown := read(c.cacti, name.String())
	if written, found := c.unseen.Load(name); found {
		if err := informer.WaitForWrite(ctx, c.children, written.(*corev1.ConfigMap)); err != nil {
			return cactus == nil // The tenant has left the scope since, or is refused.
		}
		c.unseen.Delete(name)
	}
	child, childKnown := read(c.children, name.String())
	switch {
	case (cactus == nil) == (child == nil):
		return true
	case !cactusKnown || !childKnown:
		return false
	case cactus == nil:
		return c.tearDown(ctx, child)
	default:
		c.create(ctx, name)
		return false
	}
}

func (c *controller) create(ctx context.Context, name cache.ObjectName) {
	child, err := c.writer.CoreV1().ConfigMaps(name.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name.Name}}, metav1.CreateOptions{})
	if err == nil {
		c.created.Add(1)
		c.unseen.Store(name, child)
		c.queue.Add(name) // At once, so that a wait that ended early would show.
	} else if ctx.Err() == nil && c.landlord.isLive(name.Namespace, "") {
		c.t.Errorf("creating the child of %s: %v", name, err)
	}
}

func (c *controller) tearDown(ctx context.Context, child metav1.Object) (done bool) {
	if c.landlord.isLive(child.GetNamespace(), child.GetName()) {
		c.t.Errorf("%s is live, and its child was to be torn down", cache.MetaObjectToName(child))
		return true
	}
	c.tornDown.Add(1)
	err := c.writer.CoreV1().ConfigMaps(child.GetNamespace()).Delete(ctx, child.GetName(), metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
		c.t.Errorf("deleting the child of %s: %v", cache.MetaObjectToName(child), err)
	}
	return informer.WaitForDelete(ctx, c.children, child) == nil
}
