package run

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// tasksByGoroutine finds the task that a goroutine runs. It spans the process
// because handlers of two factories may each stop the other's.
var tasksByGoroutine sync.Map

type task struct {
	name  string
	stock bool
	done  chan struct{}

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
type Call struct {
	task *task
	// stock says that the caller is a callback of a client-go informer.
	stock bool
}

// Enter marks the calling goroutine as inside a lifecycle call, until Leave.
func Enter() Call {
	found, ok := tasksByGoroutine.Load(goroutineID())
	if !ok {
		return Call{stock: calledByClientGo()}
	}
	t := found.(*task)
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
	var stuck []string
	for _, r := range runs {
		select {
		case <-r.Done(): // From here on, no task is added.
		case <-ctx.Done():
		}
		for _, t := range r.unfinished() {
			if !c.await(ctx, t) {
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

func (c Call) await(ctx context.Context, t *task) bool {
	if c.stock && t.stock {
		return true
	}
	var skip <-chan struct{}
	if c != (Call{}) {
		skip = t.insideCall()
	}
	select {
	case <-t.done:
	case <-skip:
	case <-ctx.Done():
		// Blame the task only if nothing else was ready.
		select {
		case <-t.done:
		case <-skip:
		default:
			return false
		}
	}
	return true
}

// goroutineID reads the number in "goroutine 42 [running]:". Handlers are given
// no context, so nothing else can tell that a call comes from one.
func goroutineID() string {
	var buffer [40]byte
	header := buffer[:runtime.Stack(buffer[:], false)]
	id, _, _ := bytes.Cut(bytes.TrimPrefix(header, []byte("goroutine ")), []byte(" "))
	return string(id)
}

// calledByClientGo reports whether client-go's cache package is on the stack.
func calledByClientGo() bool {
	_, found := FindCaller(func(function string) bool { return strings.HasPrefix(function, ClientGoCache) })
	return found
}

// ClientGoCache begins the name of every function in client-go's cache package.
const ClientGoCache = "k8s.io/client-go/tools/cache."

// FindCaller returns the innermost frame, from the caller's outwards, whose
// function has a matching name.
func FindCaller(match func(function string) bool) (runtime.Frame, bool) {
	var pcs [128]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); match(frame.Function) {
			return frame, true
		}
	}
	return runtime.Frame{}, false
}
