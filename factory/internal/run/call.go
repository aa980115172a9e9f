package run

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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
	hosted := c.task == nil && mayBeHosted()
	var stuck []string
	for _, r := range runs {
		select {
		case <-r.Done(): // From here on, no task is added.
		case <-ctx.Done():
		}
		for _, t := range r.unfinished() {
			// A callback under [Host] has no task to mark as inside a call, so it skips every host.
			if skipped := hosted && t.hosting.Load(); !skipped && !t.await(ctx, hosted || c.task != nil) {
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

// await reports whether the task has returned, or is to be skipped.
func (t *task) await(ctx context.Context, fromCallback bool) bool {
	var skip <-chan struct{}
	if fromCallback {
		skip = t.insideCall()
	}
	select {
	case <-t.done:
	case <-skip:
	case <-ctx.Done():
	}
	return IsClosed(t.done) || IsClosed(skip)
}
