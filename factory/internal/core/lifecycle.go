package core

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/shared"
)

var (
	errStopCalled = errors.New("the factory's Stop was called")
	errRemoved    = errors.New("the factory's Remove was called")
)

// Start runs the informers that have never run, under ctx. If the factory is
// stopped, it runs the others again too. It does not block.
func (f *Factory) Start(ctx context.Context) {
	if f.refusal != nil {
		utilruntime.HandleErrorWithContext(ctx, f.refusal, "The informer factory cannot start")
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.shutDown {
		return
	}
	f.started, f.stopped = ctx, false
	// While some informers run, one whose own stop channel has closed was stopped
	// on purpose, and a Start for a newly requested one must not revive it.
	running := slices.ContainsFunc(f.unfinishedLocked(), func(r *run.Run) bool { return r.Err() == nil })
	for _, e := range f.members {
		e.covered = true
		if previous := e.informer.Current(); previous != nil {
			ended := previous.Err()
			if ended == nil || (running && !errors.Is(ended, shared.ErrCannotRun)) {
				continue
			}
			f.runs[previous] = struct{}{} // Run may have started it, rather than we.
		}
		if r := e.informer.Start(ctx); r != nil {
			f.runs[r] = struct{}{}
		}
	}
}

// unfinishedLocked returns the runs that have goroutines, and forgets the rest.
func (f *Factory) unfinishedLocked() []*run.Run {
	maps.DeleteFunc(f.runs, func(r *run.Run, _ struct{}) bool { return r.Finished() })
	return slices.Collect(maps.Keys(f.runs))
}

// Stop ends every run and waits for its goroutines.
func (f *Factory) Stop(ctx context.Context) error {
	call := run.Enter()
	defer call.Leave()

	f.mu.Lock()
	f.stopped = true
	for _, e := range f.members {
		if r := e.informer.Current(); r != nil {
			r.Cancel(errStopCalled)
			f.runs[r] = struct{}{}
		}
	}
	runs := f.unfinishedLocked()
	f.mu.Unlock()

	if err := call.Wait(ctx, runs...); err != nil {
		return fmt.Errorf("stop informers: %w", err)
	}
	return nil
}

// Remove implements factory.Lifecycle.
func (f *Factory) Remove(ctx context.Context, obj runtime.Object) error {
	key, err := f.Config().KindOf(obj)
	if err != nil {
		return fmt.Errorf("remove an informer: %w", err)
	}
	call := run.Enter()
	defer call.Leave()

	var runs []*run.Run
	f.mu.Lock()
	if at := slices.IndexFunc(f.members, func(e *entry) bool { return e.Key.Kind == key }); at >= 0 {
		informer := f.members[at].informer
		delete(f.entries, f.members[at].Key)
		f.members = slices.Delete(f.members, at, at+1)
		informer.Retire()
		if r := informer.Current(); r != nil {
			r.Cancel(errRemoved)
			f.runs[r] = struct{}{}
		}
		// A handler may still be in a call from an earlier run.
		runs = informer.Unfinished()
	}
	f.unfinishedLocked()
	f.mu.Unlock()

	if err := call.Wait(ctx, runs...); err != nil {
		return fmt.Errorf("remove the informer for %v: %w", key, err)
	}
	return nil
}

// Shutdown rules out further runs, and waits for the current ones to be ended.
func (f *Factory) Shutdown() {
	call := run.Enter()
	defer call.Leave()

	f.mu.Lock()
	f.shutDown = true
	for _, e := range f.members {
		e.informer.Retire()
	}
	runs := f.unfinishedLocked()
	f.mu.Unlock()

	_ = call.Wait(context.Background(), runs...) // Only its context can fail a wait.
	// A second release would take the name from whoever has it by then.
	f.releaseName.Do(f.Config().InformerName.Release)
}
