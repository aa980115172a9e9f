package source

import (
	"cmp"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/peek"
	"github.com/safeinformer/safeinformer/scheme"
)

// direct is a ListerWatcher whose client is known, so that a loop can make its requests and decode the replies.
// Other callers use the embedded one.
type direct struct {
	*cache.ListWatch
	source Source
	tweak  func(*metav1.ListOptions) // may be nil
}

// IsWatchListSemanticsUnSupported tells client-go's reflector of a fake.
func (d *direct) IsWatchListSemanticsUnSupported() bool { return !d.source.Abilities().StreamsLists }

// TweakOf returns the tweak that a loop must apply to the source for lw, or nil.
func TweakOf(lw cache.ListerWatcher) func(*metav1.ListOptions) {
	if d, ok := lw.(*direct); ok {
		return d.tweak
	}
	return nil
}

// TypedListWatch returns a ListerWatcher of which [FromListerWatcher] makes the source that [FromTypedClient] would.
// It needs no registry.
func TypedListWatch[L runtime.Object](client TypedClient[L], tweak func(*metav1.ListOptions)) cache.ListerWatcher {
	return newDirect(peek.TypedClient(client), reflect.TypeFor[L](), tweak, func(tweak func(*metav1.ListOptions)) *cache.ListWatch {
		return listWatchOf(client, tweak)
	})
}

// RESTListWatch is [TypedListWatch] for the arguments of [cache.NewFilteredListWatchFromClient].
func RESTListWatch[L runtime.Object](client cache.Getter, resource, namespace string, tweak func(*metav1.ListOptions)) cache.ListerWatcher {
	inside := peek.Client{Opaque: "its client is not a *rest.RESTClient"}
	if client, ok := client.(*rest.RESTClient); ok && client != nil {
		inside = peek.FromREST(client, resource, namespace, false)
	}
	return newDirect(inside, reflect.TypeFor[L](), tweak, func(tweak func(*metav1.ListOptions)) *cache.ListWatch {
		return cache.NewFilteredListWatchFromClient(client, resource, namespace, tweak)
	})
}

// newDirect takes the way to call the client's own methods with a tweak.
func newDirect(client peek.Client, list reflect.Type, tweak func(*metav1.ListOptions), through func(func(*metav1.ListOptions)) *cache.ListWatch) *direct {
	d := &direct{ListWatch: through(noTweak), tweak: tweak}
	viaClient := &callerSource{lw: d.ListWatch, fake: client.Fake}
	if tweak != nil {
		d.ListWatch = through(tweak)
	}
	own, err := selfContained(client, list)
	if own != nil {
		d.source = unnamedServer{own}
		return d
	}
	if d.source = viaClient; err != nil {
		viaClient.globalScheme = err.Error()
	} else if !client.Fake && !isUntyped(list) {
		viaClient.globalScheme = client.Opaque
	}
	return d
}

func noTweak(*metav1.ListOptions) {}

// selfContained returns a source with a registry of its own, or nil if the client's own methods must be called.
func selfContained(client peek.Client, list reflect.Type) (*restSource, error) {
	switch {
	case client.REST == nil:
		return nil, nil
	case client.Untyped:
		return newUntypedSource(client, TypedClientOptions{}, list == metadataList)
	case isUntyped(list):
		return nil, nil
	}
	kind, err := kindOfItems(list)
	if err != nil {
		return nil, err
	}
	if metadata, found := list.Elem().FieldByName("ListMeta"); found && metadata.Tag.Get("json") == "" {
		return nil, fmt.Errorf("%v is of an internal version, to which only its client can convert", list)
	}
	registry, err := scheme.New(func(s *runtime.Scheme) error {
		s.AddKnownTypes(client.REST.APIVersion(), kind.New(), kind.NewList())
		metav1.AddToGroupVersion(s, client.REST.APIVersion())
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("register %v: %w", list, err)
	}
	return newTypedSource(client, TypedClientOptions{Registry: registry}, list)
}

// unnamedServer keeps a loop from resuming on another ListerWatcher, which may be for another namespace.
type unnamedServer struct{ *restSource }

func (unnamedServer) Server() string { return "" }

// FromClientset is [FromListerWatcher] for a ListerWatcher that is known to be built on a clientset, which may be a fake.
// Otherwise globalScheme is as in [Abilities].
func FromClientset(lw cache.ListerWatcher, fake bool, globalScheme string) Source {
	source := FromListerWatcher(lw)
	if caller, ok := source.(*callerSource); ok {
		told := *caller
		if told.fake = told.fake || fake; !told.fake {
			told.globalScheme = cmp.Or(told.globalScheme, globalScheme)
		}
		return &told
	}
	return source
}
