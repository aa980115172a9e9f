package informerset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
)

var (
	errStopCalled = errors.New("the factory's Stop was called")
	errRemoved    = errors.New("the factory's Remove was called")
)

// Start runs the requested informers that have never run, under ctx. If the factory is
// stopped, it runs the others again too. It does not block.
func (s *Set) Start(ctx context.Context) {
	if s.refusal != nil {
		utilruntime.HandleErrorWithContext(ctx, s.refusal, "The informer factory cannot start")
		return
	}
	if members, state := s.snapshot(); state == factory.NotStarted {
		warnOfIdleOptions(ctx, nil, s.Config(), members)
	}
	for _, key := range s.startMembers(ctx) {
		klog.FromContext(ctx).Info("Warning: Start leaves an informer stopped, since its own stop channel has closed while others run: "+
			"to run it again, start it in a View of the factory, or call its Run", "kind", key.String())
	}
}

func (s *Set) startMembers(ctx context.Context) (leftStopped []config.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == shutDown {
		return nil
	}
	s.state, s.startContext = started, ctx
	// While some informers run, one whose own stop channel has closed was stopped
	// on purpose, and a Start for a newly requested one must not revive it.
	revive := !slices.ContainsFunc(s.members, func(m *member) bool { return m.informer.RunsUnder(m.hold) })
	hold := run.NewHold(ctx)
	for _, m := range s.members {
		if m.requested.Load() {
			m.covered = true
			if started, err := m.informer.Start(hold, revive); started {
				m.hold = hold
			} else if err != nil && m.informer.IsStopped() {
				leftStopped = append(leftStopped, m.Key)
			}
		}
		m.informer.ResumeForViews()
	}
	return leftStopped
}

// runsLocked returns the runs that may have goroutines.
func (s *Set) runsLocked() []*run.Run {
	runs := s.droppedLocked()
	for _, m := range s.members {
		runs = append(runs, m.informer.Runs()...)
	}
	return runs
}

func (s *Set) droppedLocked() []*run.Run {
	maps.DeleteFunc(s.dropped, func(r *run.Run, _ config.Kind) bool { return r.Finished() })
	return slices.Collect(maps.Keys(s.dropped))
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
		m.informer.Stop(errStopCalled)
	}
	runs := s.runsLocked()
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
	s.dropMembers(func(m *member) bool { // It may be there in several representations.
		if m.Key.Kind == key {
			m.removed.Store(true)
		}
		return m.removed.Load()
	})
	return s.WaitForDropped(ctx, key)
}

// WaitForDropped waits for the goroutines of a kind's informers that have been stopped.
func (s *Set) WaitForDropped(ctx context.Context, key config.Kind) error {
	call := run.Enter()
	defer call.Leave()

	s.mu.Lock()
	runs := slices.DeleteFunc(s.droppedLocked(), func(r *run.Run) bool { return s.dropped[r] != key })
	s.mu.Unlock()

	if err := call.Wait(ctx, runs...); err != nil {
		return fmt.Errorf("remove the informer for %v: %w", key, err)
	}
	return nil
}

// Drop stops the informer for one key and forgets it. It does not wait.
func (s *Set) Drop(key config.Key) { s.dropMembers(func(m *member) bool { return m.Key == key }) }

func (s *Set) dropMembers(unwanted func(*member) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.droppedLocked()
	s.members = slices.DeleteFunc(s.members, func(m *member) bool {
		if !unwanted(m) {
			return false
		}
		delete(s.byKey, m.Key)
		m.informer.Retire()
		m.informer.Stop(errRemoved)
		for _, r := range m.informer.Runs() {
			s.dropped[r] = m.Key.Kind
		}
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
	runs := s.runsLocked()
	s.mu.Unlock()

	_ = call.Wait(context.Background(), runs...) // Only its context can fail a wait.
	// A second release would take the name from whoever has it by then.
	s.releaseName.Do(s.Config().InformerName.Release)
}
