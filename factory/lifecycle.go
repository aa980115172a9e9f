package factory

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// Lifecycle is part of every generated SharedInformerFactory.
//
// It may gain methods, so other types implement it by embedding it.
type Lifecycle interface {
	// Stop ends all of the factory's informers and keeps their state. Start runs
	// them again.
	//
	// When Stop returns nil, none of their goroutines is left and no callback is
	// running. If ctx ends first, the error names what is stuck, and wraps the
	// context's cause; the informers are stopped all the same.
	//
	// Called from a callback, Stop does not wait for that one, nor for others that
	// are inside Stop, Shutdown or one of the factory's waits.
	Stop(ctx context.Context) error

	// Reload applies options over the current ones, for all informers or for none.
	//
	// An informer whose source is unchanged makes no request. The others go on
	// serving and updating until every new source has synced; then the stores are
	// swapped, and handlers get the difference. What left the scope arrives as a
	// tombstone, for which [LeftScope] is true; a reload that could cause one is refused
	// unless [LeftScopeAsDelete] is in force.
	//
	// On an error, or if ctx ends, the old configuration runs on. A bad option, or
	// a 400, 401 or 403, fails at once; other failures are retried until ctx ends.
	// A 403 under [WithOptionalNamespaces] is no failure.
	//
	// Nil means that the options are in force, and the stores swapped. A swap that has
	// begun is waited for even if ctx ends. For an informer that is not running, the swap
	// comes after the next Start.
	//
	// Concurrent calls take turns. After Shutdown, Reload is an error.
	Reload(ctx context.Context, options ...Option) error

	// Remove stops the informer for obj's type, or for a [Resource], waits as Stop
	// does, and forgets it. Its handlers get no deletes, and its listers keep their
	// contents. Requesting the kind again gives a new informer, which needs a Start.
	// Removing a kind that the factory does not have does nothing.
	Remove(ctx context.Context, obj runtime.Object) error

	// WaitForFresh returns nil once every store holds at least what the server held
	// when it was called. It does not wait for handlers.
	//
	// It fails if ctx ends, or if a requested informer is not running or is stopped
	// meanwhile. The error names each such informer and wraps the cause.
	WaitForFresh(ctx context.Context) error

	// InformerStatus returns what the informers are doing now. It makes no request.
	InformerStatus() Status

	config.Sealed
}
