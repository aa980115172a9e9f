package dynamic

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/informerset"
)

// Factory provides one shared informer for each resource.
//
// It may gain methods, so other types implement it by embedding it.
type Factory interface {
	// ForResource requests a resource's informer, at any time. The next Start runs it.
	ForResource(resource schema.GroupVersionResource) informers.GenericInformer

	// Start runs the informers that have never run until stopCh closes. If the factory
	// is stopped, it runs the others again too. It does not block.
	Start(stopCh <-chan struct{})
	// StartWithContext is Start until ctx ends. The informers log through its logger.
	StartWithContext(ctx context.Context)

	// WaitForCacheSync waits for the started informers, and says which have synced.
	WaitForCacheSync(stopCh <-chan struct{}) map[schema.GroupVersionResource]bool
	// WaitForCacheSyncWithContext waits for the started informers. The error names
	// each that has not synced, with the cause.
	WaitForCacheSyncWithContext(ctx context.Context) error

	// Shutdown rules out further runs, and waits until the current ones have been
	// ended by their stop channels or by Stop.
	Shutdown()

	// View returns a factory that looks new to a controller, and shares this one's caches. Its
	// informers sync once their stores are proved fresh, and lose their handlers and indexes
	// when ctx ends.
	View(ctx context.Context) Factory

	factory.Lifecycle

	waitForSync(ctx context.Context) (map[schema.GroupVersionResource]bool, error)
}

// NewDynamicSharedInformerFactory returns a factory of *unstructured.Unstructured.
// If an option is bad, it makes no request and its waits say why.
func NewDynamicSharedInformerFactory(client dynamic.Interface, defaultResync time.Duration, options ...factory.Option) Factory {
	return newFactory(wholeObjects, client, defaultResync, options)
}

// NewFilteredDynamicSharedInformerFactory returns a factory with a namespace and a tweak.
func NewFilteredDynamicSharedInformerFactory(client dynamic.Interface, defaultResync time.Duration, namespace string, tweak dynamicinformer.TweakListOptionsFunc) Factory {
	return NewDynamicSharedInformerFactory(client, defaultResync, WithNamespace(namespace), WithTweakListOptions(tweak))
}

// NewDynamicForConfig is [NewDynamicSharedInformerFactory] on a client of its own.
func NewDynamicForConfig(config *rest.Config, defaultResync time.Duration, options ...factory.Option) (Factory, error) {
	return forConfig(wholeObjects, config, defaultResync, options)
}

// NewMetadataSharedInformerFactory returns a factory of *metav1.PartialObjectMetadata.
// If an option is bad, it makes no request and its waits say why.
func NewMetadataSharedInformerFactory(client metadata.Interface, defaultResync time.Duration, options ...factory.Option) Factory {
	return newFactory(metadataOnly, client, defaultResync, options)
}

// NewFilteredMetadataSharedInformerFactory returns a factory with a namespace and a tweak.
func NewFilteredMetadataSharedInformerFactory(client metadata.Interface, defaultResync time.Duration, namespace string, tweak metadatainformer.TweakListOptionsFunc) Factory {
	return NewMetadataSharedInformerFactory(client, defaultResync, WithNamespace(namespace), WithTweakListOptions(tweak))
}

// NewMetadataForConfig is [NewMetadataSharedInformerFactory] on a client of its own.
func NewMetadataForConfig(config *rest.Config, defaultResync time.Duration, options ...factory.Option) (Factory, error) {
	return forConfig(metadataOnly, config, defaultResync, options)
}

func forConfig[C any](kind flavor[C], config *rest.Config, resync time.Duration, options []factory.Option) (Factory, error) {
	if config == nil {
		return nil, fmt.Errorf("make a client: the %T is nil", config)
	}
	client, err := kind.newClient(config)
	if err != nil {
		return nil, fmt.Errorf("make a client: %w", err)
	}
	return newFactory(kind, client, resync, options), nil
}

// lifecycle names the embedded field, so that it is not exported.
type lifecycle = factory.Lifecycle

type resourceFactory[C any] struct {
	lifecycle
	set    informerset.Factory
	flavor flavor[C]
}

func newFactory[C any](kind flavor[C], client C, resync time.Duration, options []factory.Option) Factory {
	f := informerset.New(client, resync, true, options)
	return &resourceFactory[C]{f, f, kind}
}

func (f *resourceFactory[C]) ForResource(resource schema.GroupVersionResource) informers.GenericInformer {
	informer := f.set.InformerFor(informerset.Request{
		Key:   config.Key{Kind: config.Kind{Resource: resource}, Representation: f.flavor.representation},
		Scope: &f.set.Config().Settings,
		Construct: func(client any, resync time.Duration) cache.SharedIndexInformer {
			return f.flavor.newInformer(client, resource, resync)
		},
	})
	return &genericInformer{informer, resource, f.flavor.lister}
}

func (f *resourceFactory[C]) Start(stopCh <-chan struct{}) {
	f.set.Start(wait.ContextForChannel(stopCh))
}

func (f *resourceFactory[C]) StartWithContext(ctx context.Context) { f.set.Start(ctx) }

func (f *resourceFactory[C]) View(ctx context.Context) Factory {
	view := f.set.View(ctx)
	return &resourceFactory[C]{view, view, f.flavor}
}

func (f *resourceFactory[C]) Shutdown() { f.set.Shutdown() }

func (f *resourceFactory[C]) WaitForCacheSync(stopCh <-chan struct{}) map[schema.GroupVersionResource]bool {
	ctx := wait.ContextForChannel(stopCh)
	synced, err := f.waitForSync(ctx)
	informerset.LogUnsynced(ctx, err)
	return synced
}

func (f *resourceFactory[C]) waitForSync(ctx context.Context) (map[schema.GroupVersionResource]bool, error) {
	byKey, err := f.set.WaitForSync(ctx)
	synced := make(map[schema.GroupVersionResource]bool, len(byKey))
	for key, ok := range byKey {
		synced[key.Resource] = ok
	}
	return synced, err
}

func (f *resourceFactory[C]) WaitForCacheSyncWithContext(ctx context.Context) error {
	_, err := f.set.WaitForSync(ctx)
	return err
}
