package controllerruntime

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

var errStopping = errors.New("can't accept new runnable as stop procedure is already engaged") // Programs match controller-runtime's text.

// group is runnables that start together and stop together.
type group struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	// failed is called with the error of a runnable.
	failed func(error)

	mu              sync.Mutex
	isOpen, stopped bool
	waiting         []*job
	running         map[*job]struct{}
}

// job is one runnable of a group.
type job struct {
	name  string
	start func(context.Context) error
	done  chan struct{}
}

func newGroup(base context.Context, failed func(error)) *group {
	g := &group{failed: failed, running: map[*job]struct{}{}}
	g.ctx, g.cancel = context.WithCancelCause(base)
	return g
}

// add calls start on a goroutine, once the group is open.
func (g *group) add(name string, start func(context.Context) error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		return errStopping
	}
	g.waiting = append(g.waiting, &job{name, start, make(chan struct{})})
	g.startWaitingLocked()
	return nil
}

// setOpen sets whether runnables start. Those that have started go on.
func (g *group) setOpen(open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isOpen = open
	g.startWaitingLocked()
}

func (g *group) startWaitingLocked() {
	if !g.isOpen {
		return
	}
	for _, j := range g.waiting {
		g.running[j] = struct{}{}
		go func() {
			defer func() {
				g.mu.Lock()
				defer g.mu.Unlock()
				delete(g.running, j)
				close(j.done)
			}()
			if err := j.start(g.ctx); err != nil {
				g.failed(err)
			}
		}()
	}
	g.waiting = nil
}

// stop cancels the runnables, and starts no more. It does not wait.
func (g *group) stop(cause error) {
	g.mu.Lock()
	g.stopped, g.waiting = true, nil
	g.mu.Unlock()
	g.cancel(cause)
}

// wait returns once the runnables have returned or ctx has ended, and names those that have not.
func (g *group) wait(ctx context.Context) (stillRunning []string) {
	g.mu.Lock()
	running := slices.Collect(maps.Keys(g.running))
	g.mu.Unlock()
	for _, j := range running {
		select {
		case <-j.done:
		case <-ctx.Done():
		}
		if !run.IsClosed(j.done) {
			stillRunning = append(stillRunning, j.name)
		}
	}
	slices.Sort(stillRunning)
	return stillRunning
}
