package factory

import (
	"context"

	"github.com/safeinformer/safeinformer/factory/internal/core"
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

	// WaitForFresh returns nil once every store holds at least what the server held
	// when it was called. It does not wait for handlers.
	//
	// It fails if ctx ends, or if a requested informer is not running or is stopped
	// meanwhile. The error names each such informer and wraps the cause.
	WaitForFresh(ctx context.Context) error

	core.Sealed
}
