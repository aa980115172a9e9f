package core

import (
	"context"
	"errors"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/shared"
)

// member is an informer as its factory drives it. Start, Current and Retire are
// called under the factory's lock, so they neither block nor call a user's code.
type member interface {
	// Start begins a run and returns it, or returns nil if it cannot now.
	Start(context.Context) *run.Run
	// Current returns the latest run, or nil.
	Current() *run.Run
	// Retire rules out further runs.
	Retire()
	WaitForSync(context.Context) error
	WaitForFresh(context.Context) error
}

// foreign is an informer that a caller's constructor made without this module.
// It runs once, as under client-go's factory.
type foreign struct {
	informer cache.SharedIndexInformer
	name     string
	run      atomic.Pointer[run.Run]
	// missedRestart says that the factory has restarted without it.
	missedRestart atomic.Bool
}

var errForeign = errors.New("its constructor did not use safeinformer, so it can neither restart nor prove itself fresh: build it with informer.New or a generated constructor")

func (f *foreign) Start(ctx context.Context) *run.Run {
	if r := f.run.Load(); r != nil {
		f.missedRestart.Store(r.Err() != nil)
		return nil
	}
	r := run.Start(ctx, f.name, func() {})
	r.GoStock(f.name, f.informer.RunWithContext)
	f.run.Store(r)
	return r
}

func (f *foreign) Current() *run.Run { return f.run.Load() }

func (f *foreign) Retire() {}

func (f *foreign) WaitForSync(ctx context.Context) error {
	if f.missedRestart.Load() {
		return errForeign
	}
	return shared.AwaitFirstList(ctx, f.run.Load(), f.informer.HasSyncedChecker().Done())
}

func (f *foreign) WaitForFresh(context.Context) error { return errForeign }
