package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/safeinformer/safeinformer/factory/leader"
)

// defaultRenewDeadline is controller-runtime's.
const defaultRenewDeadline = 10 * time.Second

// term is one spell of leadership.
type term struct {
	// ctx ends when the lease is lost, or when the manager stops its leader-only runnables.
	ctx    context.Context
	proofs proofs
	// busy counts the reconciles and runnables that are running in it.
	busy sync.WaitGroup
}

func (t *term) lost() bool { return errors.Is(context.Cause(t.ctx), leader.ErrLeaseLost) }

type termKey struct{}

// contextFor returns a context that ends with the term and has the values of another. Like the
// context that controller-runtime gives a reconciler, it outlives the call.
func (t *term) contextFor(values context.Context) context.Context {
	return termContext{t.ctx, t.mark(context.WithoutCancel(values))}
}

// mark returns a context whose reads and writes count as the term's.
func (t *term) mark(ctx context.Context) context.Context {
	return forLeader(context.WithValue(ctx, termKey{}, t))
}

type termContext struct {
	context.Context
	values context.Context
}

func (c termContext) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key) // This is how package context finds the cause.
}

// terms lets leader-only work run only while there is a term.
type terms struct {
	// stopping ends when the manager stops its leader-only runnables.
	stopping context.Context
	stop     context.CancelFunc
	first    sync.Once

	mu      sync.Mutex
	current *term         // nil between terms
	opened  chan struct{} // closed, and replaced, when a term opens
	busy    map[string]int
	// unpausable names the runnables that have started, and can run only once.
	unpausable []string
}

func newTerms() *terms {
	ts := &terms{opened: make(chan struct{}), busy: map[string]int{}}
	ts.stopping, ts.stop = context.WithCancel(context.Background())
	return ts
}

// prepare returns a term that nothing may enter yet.
func (ts *terms) prepare(lease context.Context) *term {
	ctx, cancel := context.WithCancel(lease)
	detach := context.AfterFunc(ts.stopping, cancel)
	context.AfterFunc(ctx, func() { detach() })
	return &term{ctx: ctx}
}

func (ts *terms) open(t *term, elected chan<- struct{}) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.current = t
	close(ts.opened)
	ts.opened = make(chan struct{})
	ts.first.Do(func() { close(elected) })
}

// close lets nothing more enter a term that is lost. It is an error if something cannot wait for the next.
func (ts *terms) close() error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.current = nil
	if len(ts.unpausable) == 0 {
		return nil
	}
	return fmt.Errorf("the manager cannot pause %s: to outlive a lost lease, pass it through controllerruntime.EveryTerm or, for a controller, controllerruntime.Pausable",
		strings.Join(ts.unpausable, ", or "))
}

// tryEnter returns the term, which then waits for leave. Between terms it returns nil, and a
// channel that the next one closes.
func (ts *terms) tryEnter(name string, pausable bool) (*term, <-chan struct{}) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.current == nil || ts.current.ctx.Err() != nil {
		return nil, ts.opened
	}
	ts.current.busy.Add(1)
	ts.busy[name]++
	if !pausable {
		ts.unpausable = append(ts.unpausable, name)
	}
	return ts.current, nil
}

// enter is tryEnter, and waits for a term. It returns nil if the manager stops first.
func (ts *terms) enter(name string, pausable bool) *term {
	for {
		t, opened := ts.tryEnter(name, pausable)
		if t != nil || !ts.await(opened) {
			return t
		}
	}
}

// await returns false if the manager stops before the channel is closed.
func (ts *terms) await(opened <-chan struct{}) bool {
	select {
	case <-opened:
		return true
	case <-ts.stopping.Done():
		return false
	}
}

func (ts *terms) leave(t *term, name string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.busy[name]--; ts.busy[name] == 0 {
		delete(ts.busy, name)
	}
	t.busy.Done()
}

// stillBusy names what has entered a term, and has not left it.
func (ts *terms) stillBusy() string {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return strings.Join(slices.Sorted(maps.Keys(ts.busy)), ", ")
}
