package controllerruntime

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/safeinformer/safeinformer/factory/informer"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/source"
	"github.com/safeinformer/safeinformer/scheme"
)

// connection is what a cache is built with, and no reload can change.
type connection struct {
	config     *rest.Config
	httpClient *http.Client
	mapper     meta.RESTMapper
	kinds      *kinds
}

func connect(restConfig *rest.Config, options cache.Options, kinds *kinds) (_ *connection, err error) {
	c := &connection{rest.CopyConfig(restConfig), options.HTTPClient, options.Mapper, kinds}
	c.config.UserAgent = cmp.Or(c.config.UserAgent, rest.DefaultKubernetesUserAgent())
	if c.httpClient == nil {
		if c.httpClient, err = rest.HTTPClientFor(c.config); err != nil {
			return nil, fmt.Errorf("make an HTTP client: %w", err)
		}
	}
	if c.mapper == nil {
		if c.mapper, err = apiutil.NewDynamicRESTMapper(c.config, c.httpClient); err != nil {
			return nil, fmt.Errorf("make a REST mapper: %w", err)
		}
	}
	return c, nil
}

// accepts returns an error if options ask for another connection.
func (c *connection) accepts(options cache.Options) error {
	switch {
	case options.HTTPClient != nil && options.HTTPClient != c.httpClient:
		return errors.New("the HTTPClient cannot change")
	case options.Scheme != nil && options.Scheme != c.kinds.program:
		return errors.New("the Scheme cannot change")
	case options.Mapper != nil && reflect.ValueOf(options.Mapper).Comparable() && options.Mapper != c.mapper:
		return errors.New("the Mapper cannot change")
	case hasOwnInformers(options):
		return errors.New("NewInformer cannot change")
	default:
		return nil
	}
}

// hasOwnInformers reports whether the program builds its informers itself.
func hasOwnInformers(options cache.Options) bool { return !isNilOr(options.NewInformer, informer.New) }

// isNilOr reports whether the func f is nil, or is the package-level function known.
func isNilOr[F any](f, known F) bool {
	return reflect.ValueOf(f).IsNil() || reflect.ValueOf(f).Pointer() == reflect.ValueOf(known).Pointer()
}

// unusedCodecs are for REST clients that lend us only their URL, HTTP client and rate limiter.
var unusedCodecs = sync.OnceValue(func() serializer.CodecFactory { return serializer.NewCodecFactory(runtime.NewScheme()) })

// source returns one on a new client. So each stream has a rate limiter of its own unless the
// rest.Config has one, as in controller-runtime's cache.
func (c *connection) source(of key, resource, namespace string, options source.TypedClientOptions) (source.Source, error) {
	untyped := rest.CopyConfig(c.config)
	untyped.NegotiatedSerializer = nil
	switch of.representation {
	case config.Unstructured:
		client, err := dynamic.NewForConfigAndClient(untyped, c.httpClient)
		if err != nil {
			return nil, err
		}
		return source.FromTypedClient(client.Resource(of.gvk.GroupVersion().WithResource(resource)).Namespace(namespace), options)
	case config.Metadata:
		client, err := metadata.NewForConfigAndClient(untyped, c.httpClient)
		if err != nil {
			return nil, err
		}
		return source.FromTypedClient(client.Resource(of.gvk.GroupVersion().WithResource(resource)).Namespace(namespace), options)
	default:
		client, err := apiutil.RESTClientForGVK(of.gvk, false, false, c.config, unusedCodecs(), c.httpClient)
		if err != nil {
			return nil, err
		}
		return source.FromRESTClient(client.(*rest.RESTClient), source.Collection{Kind: of.gvk, Resource: resource, Namespace: namespace}, options)
	}
}

// registryOf returns a registry of one typed kind, in which its Go type has no other name.
func (c *connection) registryOf(gvk schema.GroupVersionKind, example runtime.Object) (*scheme.Registry, error) {
	listKind := gvk.GroupVersion().WithKind(gvk.Kind + "List")
	list, err := c.kinds.newObject(listKind)
	if err != nil {
		return nil, err
	}
	return scheme.New(func(s *runtime.Scheme) error {
		s.AddKnownTypeWithName(gvk, example)
		s.AddKnownTypeWithName(listKind, list)
		metav1.AddToGroupVersion(s, gvk.GroupVersion())
		return nil
	})
}
