package informerset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

var (
	errStopCalled = errors.New("the factory's Stop was called")
	errRemoved    = errors.New("the factory's Remove was called")
)

// Start runs the informers that have never run, under ctx. If the factory is
// stopped, it runs the others again too. It does not block.
func (s *Set) Start(ctx context.Context) {
	if s.refusal != nil {
		utilruntime.HandleErrorWithContext(ctx, s.refusal, "The informer factory cannot start")
		return
	}
	if members, state := s.snapshot(); state == factory.NotStarted {
		warnOfIdleOptions(ctx, nil, s.Config(), members)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == shutDown {
		return
	}
	s.state, s.startContext = started, ctx
	// While some informers run, one whose own stop channel has closed was stopped
	// on purpose, and a Start for a newly requested one must not revive it.
	running := slices.ContainsFunc(s.unfinishedLocked(), func(r *run.Run) bool { return r.Err() == nil })
	for _, m := range s.members {
		m.covered = true
		if previous := m.informer.Current(); previous != nil {
			ended := previous.Err()
			if ended == nil || (running && !errors.Is(ended, sharedinformer.ErrCannotRun)) {
				continue
			}
			s.runs[previous] = m.Key.Kind // The program may have started it with the informer's own Run.
		}
		if r := m.informer.Start(ctx); r != nil {
			s.runs[r] = m.Key.Kind
		}
	}
}

// unfinishedLocked returns the runs that have goroutines, and forgets the rest.
func (s *Set) unfinishedLocked() []*run.Run {
	maps.DeleteFunc(s.runs, func(r *run.Run, _ config.Kind) bool { return r.Finished() })
	return slices.Collect(maps.Keys(s.runs))
}

func (s *Set) cancelLocked(m *member, cause error) {
	if r := m.informer.Current(); r != nil {
		r.Cancel(cause)
		s.runs[r] = m.Key.Kind
	}
}

// Stop ends every run and waits for its goroutines.
func (s *Set) Stop(ctx context.Context) error {
	call := run.Enter()
	defer call.Leave()

	s.mu.Lock()
	if s.state == started {
		s.state = stopped
	}
	for _, m := range s.members {
		s.cancelLocked(m, errStopCalled)
	}
	runs := s.unfinishedLocked()
	s.mu.Unlock()

	if err := call.Wait(ctx, runs...); err != nil {
		return fmt.Errorf("stop informers: %w", err)
	}
	return nil
}

// Remove implements factory.Lifecycle.
func (s *Set) Remove(ctx context.Context, obj runtime.Object) error {
	key, err := s.Config().KindOf(obj)
	if err != nil {
		return fmt.Errorf("remove an informer: %w", err)
	}
	s.drop(func(held config.Key) bool { return held.Kind == key }) // It may be there in several representations.
	return s.WaitForDropped(ctx, key)
}

// WaitForDropped waits for the goroutines of a kind's informers that have been stopped.
func (s *Set) WaitForDropped(ctx context.Context, key config.Kind) error {
	call := run.Enter()
	defer call.Leave()

	s.mu.Lock()
	// A handler may still be in a call from an earlier run.
	runs := slices.DeleteFunc(s.unfinishedLocked(), func(r *run.Run) bool { return s.runs[r] != key || r.Err() == nil })
	s.mu.Unlock()

	if err := call.Wait(ctx, runs...); err != nil {
		return fmt.Errorf("remove the informer for %v: %w", key, err)
	}
	return nil
}

// Drop stops the informer for one key and forgets it. It does not wait.
func (s *Set) Drop(key config.Key) { s.drop(func(held config.Key) bool { return held == key }) }

func (s *Set) drop(unwanted func(config.Key) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = slices.DeleteFunc(s.members, func(m *member) bool {
		if !unwanted(m.Key) {
			return false
		}
		delete(s.byKey, m.Key)
		m.informer.Retire()
		s.cancelLocked(m, errRemoved)
		return true
	})
}

// Shutdown rules out further runs, and waits for the current ones to be ended.
func (s *Set) Shutdown() {
	call := run.Enter()
	defer call.Leave()

	s.mu.Lock()
	s.state = shutDown
	for _, m := range s.members {
		m.informer.Retire()
	}
	runs := s.unfinishedLocked()
	s.mu.Unlock()

	_ = call.Wait(context.Background(), runs...) // Only its context can fail a wait.
	// A second release would take the name from whoever has it by then.
	s.releaseName.Do(s.Config().InformerName.Release)
}
