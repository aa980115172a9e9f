package kube

import (
	"context"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/gensupport"
)

// SharedInformerFactory hands out one shared informer for each built-in kind.
//
//	f := NewSharedInformerFactory(client, resync)
//	lister := f.Core().V1().Pods().Lister() // requests the informer
//	f.StartWithContext(ctx)
//	err := f.WaitForCacheSyncWithContext(ctx).AsError()
//
// It has the accessors of the client-go that the program is built with.
// Unlike client-go's, it can be stopped and started again with its listers,
// indexes and handlers intact: see [factory.Lifecycle].
type SharedInformerFactory interface {
	informers.SharedInformerFactory
	factory.Lifecycle

	// Start runs the requested informers that have never run, until stopCh is
	// closed. On a stopped factory it resumes the others too. It does not block.
	Start(stopCh <-chan struct{})

	// StartWithContext is Start with a context, whose logger the informers use.
	StartWithContext(ctx context.Context)

	// Shutdown makes every later Start do nothing, and waits for the informers'
	// goroutines. It does not end them: close the stop channels, or call Stop.
	Shutdown()

	// WaitForCacheSync waits until every started informer has its first list or,
	// after a restart, has caught up with the server. It gives up when stopCh is
	// closed or the informers are stopped.
	WaitForCacheSync(stopCh <-chan struct{}) map[reflect.Type]bool

	// WaitForCacheSyncWithContext is WaitForCacheSync, and says why it gave up.
	WaitForCacheSyncWithContext(ctx context.Context) cache.SyncResult

	// View returns a factory that looks new to a controller, and shares this one's
	// caches. Its informers sync once their stores are proved fresh, and lose their
	// handlers and indexes when ctx ends.
	View(ctx context.Context) SharedInformerFactory

	// ForResource requests the informer for a built-in resource.
	ForResource(resource schema.GroupVersionResource) (GenericInformer, error)

	// InformerFor returns the informer for obj's type. If there is none yet,
	// newFunc builds it.
	InformerFor(obj runtime.Object, newFunc internalinterfaces.NewInformerFunc) cache.SharedIndexInformer
}

// NewSharedInformerFactory returns a factory for all namespaces.
func NewSharedInformerFactory(client kubernetes.Interface, defaultResync time.Duration) SharedInformerFactory {
	return NewSharedInformerFactoryWithOptions(client, defaultResync)
}

// NewFilteredSharedInformerFactory returns a factory with a namespace and a tweak.
//
// Deprecated: Use NewSharedInformerFactoryWithOptions.
func NewFilteredSharedInformerFactory(client kubernetes.Interface, defaultResync time.Duration, namespace string, tweakListOptions internalinterfaces.TweakListOptionsFunc) SharedInformerFactory {
	return NewSharedInformerFactoryWithOptions(client, defaultResync, WithNamespace(namespace), WithTweakListOptions(tweakListOptions))
}

// NewSharedInformerFactoryWithOptions returns a factory with the options applied
// in order. If one is bad, the factory makes no request and its waits say why.
func NewSharedInformerFactoryWithOptions(client kubernetes.Interface, defaultResync time.Duration, options ...SharedInformerOption) SharedInformerFactory {
	return newFactory(gensupport.NewFactory[kubernetes.Interface, internalinterfaces.NewInformerFunc](client, defaultResync, options))
}

// GenericInformer is what ForResource returns.
type GenericInformer = informers.GenericInformer

type baseFactory = gensupport.Factory[kubernetes.Interface, internalinterfaces.NewInformerFunc]

// sharedInformerFactory has every method but the accessors of the groups in [withAlphaGroups].
type sharedInformerFactory struct{ *baseFactory }

func newFactory(base *baseFactory) SharedInformerFactory {
	return addAlphaGroups(&sharedInformerFactory{base}, stockGroups.Internal, stockGroups.Lifecycle)
}

func (f *sharedInformerFactory) View(ctx context.Context) SharedInformerFactory {
	return newFactory(f.baseFactory.View(ctx))
}

func (f *sharedInformerFactory) ForResource(resource schema.GroupVersionResource) (GenericInformer, error) {
	return gensupport.ForResource(f.baseFactory, kinds(), resource)
}
