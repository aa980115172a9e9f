package gensupport

import (
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/watchlist"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/scheme"
)

// Client is the typed client of a kind whose list type is L.
type Client[L runtime.Object] = listwatch.TypedClient[L]

// Kind describes one kind that the clientset C serves, whose list type is L.
type Kind[C any, L runtime.Object] struct {
	Example    runtime.Object
	Resource   schema.GroupVersionResource
	Namespaced bool
	// AddToScheme registers the kind. It is nil for an internal version, whose
	// client converts with a scheme that only the clientset has.
	AddToScheme func(*runtime.Scheme) error
	Client      func(clientset C, namespace string) Client[L]
}

// InformerOptions is a generated package's type of that name.
type InformerOptions struct {
	ResyncPeriod     time.Duration
	Indexers         cache.Indexers
	InformerName     *cache.InformerName
	TweakListOptions func(*metav1.ListOptions)
}

func (o InformerOptions) forResource(resource schema.GroupVersionResource) cache.SharedIndexInformerOptions {
	return cache.SharedIndexInformerOptions{ResyncPeriod: o.ResyncPeriod, Indexers: o.Indexers, Identifier: o.InformerName.WithResource(resource)}
}

// NewInformer returns an informer for the kind. The clientset is not used until
// the informer runs, so a test that only seeds the store may pass nil.
func NewInformer[C any, L runtime.Object](kind Kind[C, L], clientset C, namespace string, options InformerOptions) cache.SharedIndexInformer {
	private := sync.OnceValues(func() (*scheme.Registry, error) { return scheme.New(kind.AddToScheme) })
	sources := func(clientset C) sharedinformer.SourceFactory {
		return sharedinformer.Connect(func(namespace string, objects config.ObjectOptions) (listwatch.Source, error) {
			if any(clientset) == nil {
				return nil, errors.New("the clientset is nil")
			}
			var registry *scheme.Registry // nil for a kind that only its clientset can decode
			if kind.AddToScheme != nil {
				var err error
				if registry, err = registryFor(kind.Example, kind.Resource, config.Value(objects.Registry), private); err != nil {
					return nil, err
				}
			}
			return listwatch.FromTypedClient(kind.Client(clientset, namespace), listwatch.TypedClientOptions{
				Registry:          registry,
				NoWatchList:       watchlist.DoesClientNotSupportWatchListSemantics(clientset),
				DropManagedFields: config.Value(objects.DropManagedFields),
			})
		})
	}
	return sharedinformer.New(sharedinformer.Config{
		SharedIndexInformerOptions: options.forResource(kind.Resource),
		Example:                    kind.Example,
		Resource:                   kind.Resource,
		ClusterScoped:              !kind.Namespaced,
		Sources:                    sources(clientset),
		Rebind:                     func(client any) sharedinformer.SourceFactory { return sources(client.(C)) },
		Namespace:                  namespace,
		Tweak:                      options.TweakListOptions,
	})
}

// registryFor returns the factory's registry or else the private one, if that has the kind.
func registryFor(example runtime.Object, resource schema.GroupVersionResource, registry *scheme.Registry, private func() (*scheme.Registry, error)) (_ *scheme.Registry, err error) {
	if registry == nil {
		if registry, err = private(); err != nil {
			return nil, err
		}
	}
	if _, _, err := registry.Snapshot().ObjectKinds(example); err != nil {
		return nil, fmt.Errorf("the scheme lacks %T, the kind of %v: register its AddToScheme: %w", example, resource.GroupResource(), err)
	}
	return registry, nil
}
