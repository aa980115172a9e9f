package run

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// tasksByGoroutine finds the task that a goroutine runs. It spans the process
// because handlers of two factories may each stop the other's.
var tasksByGoroutine sync.Map

func taskOf(goroutine string) *task {
	found, _ := tasksByGoroutine.Load(goroutine)
	t, _ := found.(*task)
	return t
}

type task struct {
	name    string
	done    chan struct{}
	hosting atomic.Bool // it is in [Host]

	mu     sync.Mutex
	depth  int           // lifecycle calls that the task is inside
	inside chan struct{} // closed while depth > 0; made on demand
}

func (t *task) insideCall() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.insideLocked()
}

func (t *task) insideLocked() chan struct{} {
	if t.inside == nil {
		t.inside = make(chan struct{})
	}
	return t.inside
}

// Call is a lifecycle call in progress.
//
// A callback that waited for its own return, or for another that waits for it,
// would wait for ever. So a call from a callback skips every task that is inside
// a call. That cannot deadlock: whoever waits is inside one.
//
// The zero value is a call from outside, which skips nothing.
type Call struct{ task *task }

// Enter marks the calling goroutine as inside a lifecycle call, until Leave.
func Enter() Call {
	t := taskOf(goroutineID())
	if t == nil {
		return Call{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.depth++; t.depth == 1 {
		close(t.insideLocked())
	}
	return Call{task: t}
}

// Leave ends the call.
func (c Call) Leave() {
	t := c.task
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.depth--; t.depth == 0 {
		t.inside = nil
	}
}

// Wait returns nil once the runs have ended and their tasks have returned. If
// ctx ends first, the error names the tasks that have not.
func (c Call) Wait(ctx context.Context, runs ...*Run) error {
	w := waiter{fromCallback: c.task != nil}
	if _, fromClientGo := FindCaller(func(function string) bool { return strings.HasPrefix(function, ClientGoCache) }); fromClientGo && c.task == nil {
		w.nextLook = firstLook
	}
	var stuck []string
	for _, r := range runs {
		select {
		case <-r.Done(): // From here on, no task is added.
		case <-ctx.Done():
		}
		for _, t := range r.unfinished() {
			if !w.await(ctx, t) {
				stuck = append(stuck, t.name)
			}
		}
	}
	if len(stuck) == 0 {
		return nil
	}
	slices.Sort(stuck)
	return fmt.Errorf("still running: %s: %w", strings.Join(slices.Compact(stuck), "; "), context.Cause(ctx))
}

// firstLook is how long a callback of a client-go informer waits before it looks whether the
// wait may be for itself. The time doubles for each further look.
const firstLook = 10 * time.Millisecond

// waiter is one call of Wait.
type waiter struct {
	fromCallback bool
	// hosted says that the caller is a callback of an informer under [Host]. It has no task to
	// mark as inside a call, so it skips every host.
	hosted bool
	// nextLook is zero if there is no doubt about that.
	nextLook time.Duration
}

// await reports whether the task has returned, or is to be skipped.
func (w *waiter) await(ctx context.Context, t *task) bool {
	for !w.hosted || !t.hosting.Load() {
		var skip <-chan struct{}
		if w.fromCallback {
			skip = t.insideCall()
		}
		var look <-chan time.Time
		if w.nextLook > 0 {
			look = time.After(w.nextLook)
		}
		select {
		case <-t.done:
			return true
		case <-skip:
			return true
		case <-ctx.Done():
			return IsClosed(t.done) || IsClosed(skip)
		case <-look:
		}
		w.nextLook *= 2
		if isHostedCallback() {
			*w = waiter{fromCallback: true, hosted: true}
		}
	}
	return true
}
