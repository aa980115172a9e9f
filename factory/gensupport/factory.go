package gensupport

import (
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/informerset"
)

// Constructor is a generated package's NewInformerFunc for the clientset C.
type Constructor[C any] interface {
	~func(C, time.Duration) cache.SharedIndexInformer
}

// lifecycle names the embedded field, so that it is not exported.
type lifecycle = factory.Lifecycle

// Factory has every method of a generated factory but ForResource and the
// accessors of the groups.
type Factory[C any, N Constructor[C]] struct {
	lifecycle
	set informerset.Factory
}

// NewFactory returns a factory with no informers.
func NewFactory[C any, N Constructor[C]](client C, resync time.Duration, options []factory.Option) *Factory[C, N] {
	f := informerset.New(client, resync, false, options)
	return &Factory[C, N]{lifecycle: f, set: f}
}

// View backs the generated method, which returns its own package's type.
func (f *Factory[C, N]) View(ctx context.Context) *Factory[C, N] {
	view := f.set.View(ctx)
	return &Factory[C, N]{lifecycle: view, set: view}
}

// Start implements the generated SharedInformerFactory.
func (f *Factory[C, N]) Start(stopCh <-chan struct{}) { f.set.Start(wait.ContextForChannel(stopCh)) }

// StartWithContext implements the generated SharedInformerFactory.
func (f *Factory[C, N]) StartWithContext(ctx context.Context) { f.set.Start(ctx) }

// Shutdown implements the generated SharedInformerFactory.
func (f *Factory[C, N]) Shutdown() { f.set.Shutdown() }

// WaitForCacheSync implements the generated SharedInformerFactory.
func (f *Factory[C, N]) WaitForCacheSync(stopCh <-chan struct{}) map[reflect.Type]bool {
	ctx := wait.ContextForChannel(stopCh)
	result := f.WaitForCacheSyncWithContext(ctx)
	informerset.LogUnsynced(ctx, result.Err)
	return result.Synced
}

// WaitForCacheSyncWithContext implements the generated SharedInformerFactory.
func (f *Factory[C, N]) WaitForCacheSyncWithContext(ctx context.Context) cache.SyncResult {
	synced, err := f.set.WaitForSync(ctx)
	result := cache.SyncResult{Err: err, Synced: make(map[reflect.Type]bool, len(synced))}
	for key, ok := range synced {
		result.Synced[key.Type] = ok
	}
	return result
}

// InformerName implements the generated SharedInformerFactory.
func (f *Factory[C, N]) InformerName() *cache.InformerName { return f.set.Config().InformerName }

// InformerFor implements the generated SharedInformerFactory.
func (f *Factory[C, N]) InformerFor(obj runtime.Object, construct N) cache.SharedIndexInformer {
	return f.request(obj, construct, nil)
}

func (f *Factory[C, N]) request(obj runtime.Object, construct N, scope *config.Settings) cache.SharedIndexInformer {
	return f.set.InformerFor(informerset.Request{
		Key:   config.Key{Kind: config.Kind{Type: reflect.TypeOf(obj)}, Representation: config.Typed},
		Scope: scope,
		Construct: func(client any, resync time.Duration) cache.SharedIndexInformer {
			clientset, _ := client.(C) // It may be nil, in a test that only seeds stores.
			return construct(clientset, resync)
		},
	})
}

// Requester is a generated package's internalinterfaces.SharedInformerFactory.
type Requester[N any] interface {
	Start(stopCh <-chan struct{})
	InformerFor(obj runtime.Object, construct N) cache.SharedIndexInformer
	InformerName() *cache.InformerName
}

// Scope returns the arguments for a group's New that give its informers the
// factory's namespace and tweak, rather than ones of their own.
func Scope[C any, N Constructor[C]](f *Factory[C, N]) (Requester[N], string, func(*metav1.ListOptions)) {
	settings := &f.set.Config().Settings
	return scoped[C, N]{f, settings}, config.OrNoNamespace(*settings.Namespaces)[0], config.Value(settings.Tweak)
}

// scoped marks the requests of the factory's own accessors.
type scoped[C any, N Constructor[C]] struct {
	*Factory[C, N]
	settings *config.Settings
}

func (s scoped[C, N]) InformerFor(obj runtime.Object, construct N) cache.SharedIndexInformer {
	return s.request(obj, construct, s.settings)
}
