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
	"github.com/safeinformer/safeinformer/factory/internal/core"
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
	core   *core.Factory
	client C
}

// NewFactory returns a factory with no informers.
func NewFactory[C any, N Constructor[C]](client C, resync time.Duration, options []factory.Option) *Factory[C, N] {
	config := core.Config{Resync: resync}
	for _, option := range options {
		if option == nil {
			config.Refuse("nil", "an option is nil")
			continue
		}
		option(&config)
	}
	if other, ok := config.Client.(C); ok {
		client = other
	}
	f := core.New(config)
	return &Factory[C, N]{lifecycle: f, core: f, client: client}
}

// Start implements the generated SharedInformerFactory.
func (f *Factory[C, N]) Start(stopCh <-chan struct{}) { f.core.Start(wait.ContextForChannel(stopCh)) }

// StartWithContext implements the generated SharedInformerFactory.
func (f *Factory[C, N]) StartWithContext(ctx context.Context) { f.core.Start(ctx) }

// Shutdown implements the generated SharedInformerFactory.
func (f *Factory[C, N]) Shutdown() { f.core.Shutdown() }

// WaitForCacheSync implements the generated SharedInformerFactory.
func (f *Factory[C, N]) WaitForCacheSync(stopCh <-chan struct{}) map[reflect.Type]bool {
	return f.core.WaitForSync(wait.ContextForChannel(stopCh)).Synced
}

// WaitForCacheSyncWithContext implements the generated SharedInformerFactory.
func (f *Factory[C, N]) WaitForCacheSyncWithContext(ctx context.Context) cache.SyncResult {
	return f.core.WaitForSync(ctx)
}

// InformerName implements the generated SharedInformerFactory.
func (f *Factory[C, N]) InformerName() *cache.InformerName { return f.core.Config().InformerName }

// InformerFor implements the generated SharedInformerFactory.
func (f *Factory[C, N]) InformerFor(obj runtime.Object, construct N) cache.SharedIndexInformer {
	return f.core.InformerFor(obj, func(resync time.Duration) cache.SharedIndexInformer {
		return construct(f.client, resync)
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
	config := f.core.Config()
	return f, config.Namespace, config.Tweak
}
