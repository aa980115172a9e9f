package dynamic

import (
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamiclister"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatalister"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/watchlist"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/source"
)

type listerFunc func(cache.Indexer, schema.GroupVersionResource) cache.GenericLister

// flavor is what differs between the dynamic client and the metadata client.
type flavor[C any] struct {
	representation config.Representation
	example        runtime.Object
	newClient      func(*rest.Config) (C, error)
	source         func(client C, resource schema.GroupVersionResource, namespace string, options source.TypedClientOptions) (source.Source, error)
	lister         listerFunc
}

var wholeObjects = flavor[dynamic.Interface]{
	representation: config.Unstructured,
	example:        &unstructured.Unstructured{},
	newClient:      func(config *rest.Config) (dynamic.Interface, error) { return dynamic.NewForConfig(config) },
	source: func(client dynamic.Interface, resource schema.GroupVersionResource, namespace string, options source.TypedClientOptions) (source.Source, error) {
		return source.FromTypedClient(client.Resource(resource).Namespace(namespace), options)
	},
	lister: func(indexer cache.Indexer, resource schema.GroupVersionResource) cache.GenericLister {
		return dynamiclister.NewRuntimeObjectShim(dynamiclister.New(indexer, resource))
	},
}

var metadataOnly = flavor[metadata.Interface]{
	representation: config.Metadata,
	example:        &metav1.PartialObjectMetadata{},
	newClient:      metadata.NewForConfig,
	source: func(client metadata.Interface, resource schema.GroupVersionResource, namespace string, options source.TypedClientOptions) (source.Source, error) {
		return source.FromTypedClient(client.Resource(resource).Namespace(namespace), options)
	},
	lister: func(indexer cache.Indexer, resource schema.GroupVersionResource) cache.GenericLister {
		return metadatalister.NewRuntimeObjectShim(metadatalister.New(indexer, resource))
	},
}

func (f flavor[C]) newInformer(client any, resource schema.GroupVersionResource, resync time.Duration) cache.SharedIndexInformer {
	sources := func(client any) sharedinformer.SourceFactory {
		return sharedinformer.Connect(func(namespace string, objects config.ObjectOptions) (source.Source, error) {
			typed, ok := client.(C)
			switch {
			case !ok:
				return nil, errors.New("the client is nil")
			case resource.Version == "" || resource.Resource == "":
				return nil, fmt.Errorf("%q lacks a version or a resource", resource)
			}
			return f.source(typed, resource, namespace, source.TypedClientOptions{
				NoWatchList:       watchlist.DoesClientNotSupportWatchListSemantics(client),
				DropManagedFields: config.Value(objects.DropManagedFields),
			})
		})
	}
	return sharedinformer.New(sharedinformer.Config{
		SharedIndexInformerOptions: cache.SharedIndexInformerOptions{
			ResyncPeriod:      resync,
			Indexers:          cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
			ObjectDescription: resource.String(),
		},
		Example:  f.example,
		Resource: resource,
		Sources:  sources(client),
		Rebind:   sources,
	})
}

type genericInformer struct {
	informer cache.SharedIndexInformer
	resource schema.GroupVersionResource
	lister   listerFunc
}

func (g genericInformer) Informer() cache.SharedIndexInformer { return g.informer }

func (g genericInformer) Lister() cache.GenericLister {
	return g.lister(g.informer.GetIndexer(), g.resource)
}
