// Package run owns goroutines. Every goroutine of a running informer belongs to
// one [Run], so stopping the informer is cancelling that and waiting for it.
package run

import (
	"context"
	"maps"
	"slices"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Run is a set of goroutines under one context.
type Run struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu    sync.Mutex
	holds []*Hold
	tasks map[*task]struct{}
}

// Start begins a run that has the first hold's values, and ends with its last hold or by
// Cancel. It then calls onEnd, as one of its tasks.
func Start(name string, onEnd func(), holds ...*Hold) *Run {
	r := &Run{holds: slices.Clone(holds), tasks: map[*task]struct{}{}}
	// To follow a stop channel, WithCancel would start a goroutine that nobody can
	// wait for. So a task follows the holds.
	r.ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(holds[0].ctx))
	r.Go(name, func(ctx context.Context) {
		for h := r.lastingHold(); h != nil; h = r.lastingHold() {
			h.await(ctx.Done())
		}
		onEnd()
	})
	r.lastingHold()
	return r
}

// Extend makes the run last for as long as another hold does. It is false if the run has ended.
func (r *Run) Extend(h *Hold) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lastingHoldLocked() == nil {
		return false
	}
	r.holds = append(slices.DeleteFunc(r.holds, func(h *Hold) bool { return !h.Lasts() }), h)
	return true
}

// lastingHold returns one of the holds that keep the run going. If there is none, it ends the run.
func (r *Run) lastingHold() *Hold {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lastingHoldLocked()
}

func (r *Run) lastingHoldLocked() *Hold {
	if r.ctx.Err() != nil {
		return nil
	}
	if at := slices.IndexFunc(r.holds, (*Hold).Lasts); at >= 0 {
		return r.holds[at]
	}
	r.cancel(r.holds[len(r.holds)-1].cause())
	return nil
}

// Cancel ends the run. It does not wait.
func (r *Run) Cancel(cause error) { r.cancel(cause) }

// Context returns the context of the run's tasks.
func (r *Run) Context() context.Context { return r.ctx }

// Done is closed soon after the run has ended. Tasks may still be returning.
func (r *Run) Done() <-chan struct{} { return r.ctx.Done() }

// Err returns why the run ended, or nil. Unlike Done, it is never late: a caller
// that has closed the stop channel sees the end.
func (r *Run) Err() error {
	r.lastingHold()
	return context.Cause(r.ctx)
}

// Finished reports whether the run has ended and all its tasks have returned.
func (r *Run) Finished() bool { return r.ctx.Err() != nil && len(r.unfinished()) == 0 }

// Go runs f on a new goroutine, unless the run has ended. The name is how an
// error tells that f is stuck.
func (r *Run) Go(name string, f func(context.Context)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	t := &task{name: name, done: make(chan struct{})}
	r.tasks[t] = struct{}{}
	go func() {
		id := goroutineID()
		tasksByGoroutine.Store(id, t)
		defer func() {
			tasksByGoroutine.Delete(id)
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.tasks, t)
			close(t.done)
		}()
		defer utilruntime.HandleCrashWithContext(r.ctx)
		f(r.ctx)
	}()
	return true
}

// Wait returns once the run has ended and all its tasks have returned, whoever calls it.
func (r *Run) Wait() {
	<-r.Done()
	for _, t := range r.unfinished() {
		<-t.done
	}
}

func (r *Run) unfinished() []*task {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.tasks))
}

// IsClosed reports whether a channel that nothing is sent on has been closed.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Turn lets one goroutine at a time do a job that successive runs share.
type Turn chan struct{}

// NewTurn returns a turn that nobody holds.
func NewTurn() Turn { return make(Turn, 1) }

// Take waits for the turn, and reports whether it got it before ctx ended.
func (t Turn) Take(ctx context.Context) bool {
	select {
	case t <- struct{}{}:
		if ctx.Err() == nil {
			return true
		}
		t.Release()
	case <-ctx.Done():
	}
	return false
}

// Release gives up a turn that was taken.
func (t Turn) Release() { <-t }

// Do calls f with the turn, unless ctx ends first.
func (t Turn) Do(ctx context.Context, f func(context.Context)) {
	if t.Take(ctx) {
		defer t.Release()
		f(ctx)
	}
}
