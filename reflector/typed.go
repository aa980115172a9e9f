package reflector

import (
	"context"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/reflector/internal/peek"
	"github.com/safeinformer/safeinformer/scheme"
)

// TypedClient is the part of a client-gen client that a reflector needs. L is a
// pointer to the list type.
type TypedClient[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// TypedClientOptions configure [FromTypedClient].
type TypedClientOptions struct {
	// Registry resolves kinds, parameters and errors. If it is nil, every request
	// goes through the client's methods.
	Registry *scheme.Registry
	// NoWatchList is the clientset's answer to IsWatchListSemanticsUnSupported.
	NoWatchList bool
}

// FromTypedClient returns a source for the collection that client reads.
//
// If List and Watch are the ones that client-gen provides, the source makes the
// same requests over the same connection itself, and never touches the
// clientset's global scheme. Otherwise, as for a fake or a wrapper that
// overrides one of them, it calls them.
//
// It fails if it needs a kind that the registry lacks.
func FromTypedClient[L runtime.Object](client TypedClient[L], options TypedClientOptions) (Source, error) {
	inside := peek.TypedClient(client)
	if inside.REST != nil && options.Registry != nil {
		listType := reflect.TypeFor[L]()
		if listType.Kind() != reflect.Pointer {
			return nil, fmt.Errorf("list type %v is not a pointer", listType)
		}
		return newRESTSource(inside, options, func() runtime.Object {
			return reflect.New(listType.Elem()).Interface().(L)
		})
	}
	return &callerSource{
		lw: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return client.List(ctx, options)
			},
			WatchFuncWithContext: client.Watch,
		},
		// A wrapper around a fake clientset usually hides the fake's marker.
		fake: options.NoWatchList || inside.Fake,
	}, nil
}
