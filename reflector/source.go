package reflector

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
	"github.com/safeinformer/safeinformer/scheme"
)

// ErrClusterScoped is in the error of a dynamic or metadata client's source that
// was given a namespace for a resource that has none.
var ErrClusterScoped = retry.ErrClusterScoped

// Source is a way to list and watch one collection. Get one from
// [FromListerWatcher] or [FromTypedClient].
type Source interface {
	// Server returns the scheme, host and path prefix that the source reads, or ""
	// if that is unknown. Only versions from one server can be compared.
	Server() string

	unwrap() source.Source
}

type wrappedSource struct{ source.Source }

func (s wrappedSource) unwrap() source.Source { return s.Source }

// FromListerWatcher returns a source that calls lw.
//
// If lw declares that it lacks watch-list semantics, as client-go's fakes do, it
// is taken for a fake: every run starts with a plain list. A call that ignores
// the end of its context is abandoned.
func FromListerWatcher(lw cache.ListerWatcher) Source {
	return wrappedSource{source.FromListerWatcher(lw)}
}

// TypedClient is the part of a client-gen client that a reflector needs. L is a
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
	// Only [Options.DropManagedFields] makes sure that they are gone.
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
	source, err := source.FromTypedClient(client, source.TypedClientOptions(options))
	if err != nil {
		return nil, err
	}
	return wrappedSource{source}, nil
}
