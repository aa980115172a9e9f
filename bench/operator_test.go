package bench

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// operator is controller-runtime's cache, or ours, for one server's collection. It has no option, and needs no discovery.
type operator struct {
	ctrlcache.Cache
	b      *testing.B
	server *server
	scheme *runtime.Scheme
	// syncPeriod is nil for the default.
	syncPeriod *time.Duration
	informer   ctrlcache.Informer
	handlers   []*counter
	// names are in the order of the server's keys.
	names []client.ObjectKey
}

// newOperator returns one that has yet to be opened.
func newOperator(b *testing.B, s *server) *operator {
	log.SetLogger(logr.Discard())
	o := &operator{b: b, server: s, scheme: runtime.NewScheme()}
	must(b, gardenv1.AddToScheme(o.scheme))
	must(b, corev1.AddToScheme(o.scheme))
	for _, key := range s.Keys {
		name, err := cache.ParseObjectName(key)
		must(b, err)
		o.names = append(o.names, name.AsNamespacedName())
	}
	return o
}

// empty returns an object of the collection's kind or, with the suffix "List", a list of them.
func (o *operator) empty(suffix string) runtime.Object {
	kind := o.server.kind.GroupVersion().WithKind(o.server.kind.Kind + suffix)
	if !o.server.untyped {
		obj, err := o.scheme.New(kind)
		must(o.b, err)
		return obj
	}
	var obj runtime.Object = &unstructured.Unstructured{}
	if suffix != "" {
		obj = &unstructured.UnstructuredList{}
	}
	obj.GetObjectKind().SetGroupVersionKind(kind)
	return obj
}

// open builds and starts the cache, and returns when it has synced and each handler has had every object.
func (o *operator) open(i impl, handlers int) (stop func()) {
	kind, scope, mapper := o.server.kind, meta.RESTScopeNamespace, meta.NewDefaultRESTMapper(nil)
	if kind.ClusterScoped {
		scope = meta.RESTScopeRoot
	}
	resource := kind.GroupVersion().WithResource(kind.Resource)
	mapper.AddSpecific(kind.GroupVersionKind, resource, resource, scope)
	newCache := ctrlcache.New
	if i == safe {
		newCache = controllerruntime.NewCache
	}
	var err error
	o.Cache, err = newCache(o.server.config(), ctrlcache.Options{Scheme: o.scheme, Mapper: mapper, SyncPeriod: o.syncPeriod})
	must(o.b, err)
	o.informer, err = o.GetInformer(o.b.Context(), o.empty("").(client.Object))
	must(o.b, err)
	for range handlers {
		o.handle()
	}

	ctx, cancel := context.WithCancel(o.b.Context())
	result := make(chan error, 1)
	go func() { result <- o.Start(ctx) }()
	o.awaitHandlers()
	if !o.WaitForCacheSync(ctx) {
		o.b.Fatal("the cache has not synced")
	}
	return func() {
		cancel()
		must(o.b, <-result)
		o.Cache, o.informer, o.handlers = nil, nil, nil
	}
}

// handle adds a handler that expects every object.
func (o *operator) handle() {
	handler := newCounter(len(o.names))
	_, err := o.informer.AddEventHandler(handler)
	must(o.b, err)
	o.handlers = append(o.handlers, handler)
}

func (o *operator) awaitHandlers() {
	for _, handler := range o.handlers {
		handler.wait(o.b)
	}
}

// update returns when the cache shows a pass, and each handler has had it.
func (o *operator) update(p pass) {
	for _, handler := range o.handlers {
		handler.expect(len(o.names))
	}
	o.server.Send(p.events)
	o.awaitHandlers()
	last := slices.Index(p.versions, slices.Max(p.versions))
	must(o.b, wait.PollUntilContextTimeout(o.b.Context(), 10*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		return o.has(last, p.versions[last]), nil
	}))
}

// has reports whether Get gives a version of the nth object.
func (o *operator) has(n, version int) bool {
	obj := o.empty("").(client.Object)
	must(o.b, o.Get(o.b.Context(), o.names[n], obj))
	return obj.GetResourceVersion() == strconv.Itoa(version)
}

// getAll fails unless Get gives these versions of the objects.
func (o *operator) getAll(versions []int) {
	for n, version := range versions {
		if !o.has(n, version) {
			o.b.Fatalf("the cache lacks version %d of %s", version, o.names[n])
		}
	}
}

// list fails unless List gives that many objects.
func (o *operator) list(want int, options ...client.ListOption) {
	list := o.empty("List").(client.ObjectList)
	if must(o.b, o.List(o.b.Context(), list, options...)); meta.LenList(list) != want {
		o.b.Fatalf("listed %d objects, want %d", meta.LenList(list), want)
	}
}

// listEachNamespace lists every object once.
func (o *operator) listEachNamespace() {
	sizes := map[string]int{}
	for _, name := range o.names {
		sizes[name.Namespace]++
	}
	for namespace, size := range sizes {
		o.list(size, client.InNamespace(namespace))
	}
}
