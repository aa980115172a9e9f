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
	parent context.Context
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu    sync.Mutex
	tasks map[*task]struct{}
}

// Start begins a run that has parent's values, and ends with parent or by
// Cancel. It then calls onEnd, as one of its tasks.
func Start(parent context.Context, name string, onEnd func()) *Run {
	r := &Run{parent: parent, tasks: map[*task]struct{}{}}
	// To follow a stop channel, WithCancel would start a goroutine that nobody can
	// wait for. So a task follows the parent.
	r.ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(parent))
	r.Go(name, func(ctx context.Context) {
		select {
		case <-parent.Done():
			r.cancel(context.Cause(parent))
		case <-ctx.Done():
		}
		onEnd()
	})
	r.Err() //nolint:errcheck // Called to end the run now if its parent has ended.
	return r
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
	if r.parent.Err() != nil {
		r.cancel(context.Cause(r.parent))
	}
	return context.Cause(r.ctx)
}

// Finished reports whether the run has ended and all its tasks have returned.
func (r *Run) Finished() bool { return r.ctx.Err() != nil && len(r.unfinished()) == 0 }

// Go runs f on a new goroutine, unless the run has ended. The name is how an
// error tells that f is stuck.
func (r *Run) Go(name string, f func(context.Context)) bool {
	return r.start(&task{name: name}, f)
}

// GoStock is Go for a function that runs a client-go informer, and so waits for
// callbacks on goroutines that are not ours.
func (r *Run) GoStock(name string, f func(context.Context)) bool {
	return r.start(&task{name: name, stock: true}, f)
}

func (r *Run) start(t *task, f func(context.Context)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	t.done = make(chan struct{})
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

func (r *Run) unfinished() []*task {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.tasks))
}

// Turn lets one goroutine at a time do a job that successive runs share.
type Turn chan struct{}

// NewTurn returns a turn that nobody holds.
func NewTurn() Turn { return make(Turn, 1) }

// Do waits for the turn and calls f, unless ctx ends first.
func (t Turn) Do(ctx context.Context, f func(context.Context)) {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		if ctx.Err() == nil {
			f(ctx)
		}
	case <-ctx.Done():
	}
}
