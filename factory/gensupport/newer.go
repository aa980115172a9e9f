package gensupport

import (
	"errors"
	"reflect"
	"regexp"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/peek"
	"github.com/safeinformer/safeinformer/internal/source"
	"github.com/safeinformer/safeinformer/scheme"
)

// A program may be built with a later client-go than a table was made from. The built-in kinds
// that are new in it are known here only at run time.

// builtIn has the kinds of the client-go that the program is built with. It is never the
// global scheme. Each generated clientset links them anyway, for discovery.
var builtIn = sync.OnceValues(func() (*scheme.Registry, error) { return scheme.New(clientscheme.AddToScheme) })

// uncertainPlural matches the kinds whose resource cannot be told from their name.
var uncertainPlural = regexp.MustCompile(`([^su]s|[xzhf]|fe|[aeiou]y)$`)

// newerKind is a built-in kind that a table lacks.
type newerKind struct {
	example  runtime.Object
	kind     schema.GroupVersionKind
	resource schema.GroupVersionResource
}

// findNewer returns the built-in kind that matches.
func findNewer(matches func(newerKind) bool) (newerKind, bool) {
	registry, err := builtIn()
	if err != nil {
		return newerKind{}, false
	}
	known := registry.Snapshot()
	for kind, t := range known.AllKnownTypes() {
		if !known.Recognizes(kind.GroupVersion().WithKind(kind.Kind+"List")) || uncertainPlural.MatchString(kind.Kind) {
			continue
		}
		found := newerKind{example: reflect.New(t).Interface().(runtime.Object), kind: kind}
		found.resource, _ = meta.UnsafeGuessKindToResource(kind)
		if _, err := meta.Accessor(found.example); err == nil && matches(found) {
			return found, true
		}
	}
	return newerKind{}, false
}

// servedBy reports whether we can make the clientset's requests for the kind ourselves.
func (k newerKind) servedBy(clientset any) bool {
	return peek.GroupClient(clientset, k.kind.GroupVersion()) != nil
}

// newInformer is [NewInformer] for the kind. If it is cluster-scoped, discovery will say so.
func (k newerKind) newInformer(clientset any, namespace string, options InformerOptions) cache.SharedIndexInformer {
	return sharedinformer.New(sharedinformer.Config{
		SharedIndexInformerOptions: options.forResource(k.resource),
		Example:                    k.example,
		Resource:                   k.resource,
		Namespace:                  namespace,
		Tweak:                      options.TweakListOptions,
		Sources: sharedinformer.Connect(func(namespace string, objects config.ObjectOptions) (source.Source, error) {
			client := peek.GroupClient(clientset, k.kind.GroupVersion())
			if client == nil {
				return nil, errors.New("the kind is newer than the generated factory, so ForResource needs a clientset that is neither a fake nor wrapped: use the kind's accessor, or upgrade safeinformer")
			}
			registry, err := registryFor(k.example, k.resource, objects.Registry, builtIn)
			if err != nil {
				return nil, err
			}
			return source.FromRESTClient(client, source.Collection{Kind: k.kind, Resource: k.resource.Resource, Namespace: namespace, PrefersProtobuf: true},
				source.TypedClientOptions{Registry: registry, DropManagedFields: config.Value(objects.DropManagedFields)})
		}),
	})
}
