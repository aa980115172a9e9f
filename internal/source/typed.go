package source

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/peek"
	"github.com/safeinformer/safeinformer/internal/wire"
	"github.com/safeinformer/safeinformer/scheme"
)

// TypedClient is the part of a client-gen client that a loop needs. L is a
// pointer to the list type. The dynamic and metadata clients of one resource fit
// it too.
type TypedClient[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// TypedClientOptions configure [FromTypedClient].
type TypedClientOptions struct {
	// Registry resolves kinds, parameters and errors. If it is nil, every request of
	// a client-gen client goes through its methods.
	Registry *scheme.Registry
	// NoWatchList is the clientset's answer to IsWatchListSemanticsUnSupported.
	NoWatchList bool
	// DropManagedFields lets the source skip metadata.managedFields as it decodes.
	// Only the pipeline makes sure that they are gone.
	DropManagedFields bool
}

// FromTypedClient returns a source for the collection that client reads.
//
// If List and Watch are the ones that client-gen or client-go provides, the source
// makes the same requests over the same connection itself, and never touches the
// clientset's global scheme. Otherwise, as for a fake or a wrapper that overrides
// one of them, it calls them.
//
// It fails if it needs a kind that the registry lacks.
func FromTypedClient[L runtime.Object](client TypedClient[L], options TypedClientOptions) (Source, error) {
	inside, listType := peek.TypedClient(client), reflect.TypeFor[L]()
	if reflected, ok := any(client).(ReflectedClient); ok {
		inside, listType = peek.TypedClient(reflected.client.Interface()), reflected.ListType()
	}
	switch {
	case inside.REST != nil && inside.Untyped:
		source, err := newUntypedSource(inside, options, listType == metadataList)
		if err != nil {
			return nil, err
		}
		return source, nil
	case inside.REST != nil && options.Registry != nil:
		source, err := newTypedSource(inside, options, listType)
		if err != nil {
			return nil, err
		}
		return source, nil
	}
	source := &callerSource{
		lw: listWatchOf(client, noTweak),
		// A wrapper around a fake clientset usually hides the fake's marker.
		fake: options.NoWatchList || inside.Fake,
	}
	if !source.fake && !isUntyped(listType) {
		source.globalScheme = cmp.Or(inside.Opaque, "no registry has its kind, as for an internal version")
	}
	return source, nil
}

var metadataList = reflect.TypeFor[*metav1.PartialObjectMetadataList]()

// isUntyped reports whether a list type is the dynamic or the metadata client's. Programs do not register into their schemes.
func isUntyped(list reflect.Type) bool {
	return list == metadataList || list == reflect.TypeFor[*unstructured.UnstructuredList]()
}

func listWatchOf[L runtime.Object](client TypedClient[L], tweak func(*metav1.ListOptions)) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			tweak(&options)
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			tweak(&options)
			return client.Watch(ctx, options)
		},
	}
}

// Collection is the objects of a kind in one namespace, or in all.
type Collection struct {
	Kind schema.GroupVersionKind
	// Resource is the plural name.
	Resource string
	// Namespace is dropped if discovery says that the resource has none.
	Namespace       string
	PrefersProtobuf bool
}

// FromRESTClient is [FromTypedClient] for a type that is known only at run time. client is
// for the kind's group and version. The registry must have the kind and its list.
func FromRESTClient(client *rest.RESTClient, collection Collection, options TypedClientOptions) (Source, error) {
	listKind := collection.Kind.GroupVersion().WithKind(collection.Kind.Kind + "List")
	list, err := options.Registry.Snapshot().New(listKind)
	if err != nil {
		return nil, fmt.Errorf("register the list type in the scheme: %w", err)
	}
	source, err := newTypedSource(peek.FromREST(client, collection.Resource, collection.Namespace, collection.PrefersProtobuf), options, reflect.TypeOf(list))
	if err != nil {
		return nil, err
	}
	source.scopeUnknown = true
	return source, nil
}

func newTypedSource(client peek.Client, options TypedClientOptions, listType reflect.Type) (*restSource, error) {
	version, known := client.REST.APIVersion(), options.Registry.Snapshot()
	kind, err := kindOfItems(listType)
	if err != nil {
		return nil, err
	}
	for _, obj := range []runtime.Object{kind.NewList(), kind.New()} {
		names, _, err := known.ObjectKinds(obj)
		if err != nil {
			return nil, fmt.Errorf("register %T in the scheme: %w", obj, err)
		}
		kind.GroupVersionKind = version.WithKind(names[0].Kind)
	}
	if options := version.WithKind("ListOptions"); !known.Recognizes(options) {
		return nil, fmt.Errorf("the scheme lacks %v: call metav1.AddToGroupVersion for that group", options)
	}
	if status := metav1.Unversioned.WithKind("Status"); !known.Recognizes(status) {
		return nil, fmt.Errorf("the scheme lacks %v: call metav1.AddToGroupVersion", status)
	}

	accept := client.Accept
	if strings.Contains(accept, runtime.ContentTypeCBOR) {
		accept = runtime.ContentTypeJSON
	}
	codecs := runtime.NewClientNegotiator(options.Registry.Codecs(), version)
	return &restSource{
		client:      client,
		base:        client.REST.Get().URL(),
		content:     rest.ClientContentConfig{GroupVersion: version, Negotiator: codecs},
		parameters:  options.Registry.ParameterCodec(),
		decoder:     wire.NewDecoder(codecs, kind, wire.Options{DropManagedFields: options.DropManagedFields}),
		noWatchList: options.NoWatchList,
		listAccept:  accept,
		watchAccept: accept,
	}, nil
}

func kindOfItems(listType reflect.Type) (wire.Kind, error) {
	if listType.Kind() != reflect.Pointer {
		return wire.Kind{}, fmt.Errorf("list type %v is not a pointer", listType)
	}
	maker := func(t reflect.Type) func() runtime.Object {
		return func() runtime.Object { return reflect.New(t).Interface().(runtime.Object) }
	}
	items, err := meta.GetItemsPtr(maker(listType.Elem())())
	if err != nil {
		return wire.Kind{}, fmt.Errorf("list type %v: %w", listType, err)
	}
	item := reflect.TypeOf(items).Elem().Elem()
	if item.Kind() == reflect.Pointer {
		item = item.Elem()
	}
	if !reflect.PointerTo(item).Implements(reflect.TypeFor[runtime.Object]()) {
		return wire.Kind{}, fmt.Errorf("the items of %v are not API objects", listType)
	}
	return wire.Kind{New: maker(item), NewList: maker(listType.Elem())}, nil
}

// metaRegistry knows list options and Status, and nothing else can reach it.
var metaRegistry = sync.OnceValues(func() (*scheme.Registry, error) {
	return scheme.New(func(s *runtime.Scheme) error {
		metav1.AddToGroupVersion(s, metav1.Unversioned)
		return nil
	})
})

// newUntypedSource stands in for the dynamic client or the metadata client.
func newUntypedSource(client peek.Client, options TypedClientOptions, metadataOnly bool) (*restSource, error) {
	registry, err := metaRegistry()
	if err != nil {
		return nil, err
	}
	prefix := "apis"
	if client.GroupVersion.Group == "" {
		prefix = "api"
	}
	decoding := wire.Options{DropManagedFields: options.DropManagedFields}
	s := &restSource{
		client: client,
		base:   client.REST.Get().AbsPath(prefix, client.GroupVersion.Group, client.GroupVersion.Version).URL(),
		content: rest.ClientContentConfig{
			GroupVersion: metav1.Unversioned,
			Negotiator:   runtime.NewClientNegotiator(registry.Codecs(), metav1.Unversioned),
		},
		parameters:   registry.ParameterCodec(),
		decoder:      wire.NewUnstructuredDecoder(decoding),
		noWatchList:  options.NoWatchList,
		scopeUnknown: true,
		listAccept:   runtime.ContentTypeJSON,
		watchAccept:  runtime.ContentTypeJSON,
	}
	if metadataOnly {
		s.decoder = wire.NewMetadataDecoder(decoding)
		s.listAccept, s.watchAccept = acceptMetadata("PartialObjectMetadataList", true), acceptMetadata("PartialObjectMetadata", true)
	}
	return s, nil
}
