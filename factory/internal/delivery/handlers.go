package delivery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// Handlers is the list of an informer's registrations. Its methods wait for no write and
// no handler.
type Handlers struct {
	description string
	// These are written under mu, and read for each event without it.
	list  atomic.Pointer[[]*Registration]
	bound atomic.Int64

	mu      sync.Mutex
	current *run.Run // nil until the first
	closed  bool
	resync  resyncSchedule
}

// All returns the registrations, which the caller must not change.
func (h *Handlers) All() []*Registration { return *h.list.Load() }

func (h *Handlers) start(current *run.Run, resyncLoop func(context.Context)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current, h.resync.loop = current, resyncLoop
	h.restartResyncLocked()
	for _, r := range h.All() {
		r.start(current)
	}
}

// admission is what the list says to a new handler.
type admission struct {
	started        bool          // the informer has had a run
	asked, granted time.Duration // the resync period
}

func (h *Handlers) add(r *Registration) (admission, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		// Programs match client-go's text.
		return admission{}, fmt.Errorf("handler %v was not added to shared informer because it has stopped already", r.handler)
	}
	asked := *cmp.Or(r.resync.own, &h.resync.period)
	h.resync.grant(&r.resync, asked, h.current == nil)
	h.list.Store(new(append(slices.Clone(h.All()), r)))
	if h.current != nil {
		r.start(h.current)
	}
	return admission{h.current != nil, asked, r.resync.granted}, nil
}

// Remove drops a handler and its backlog. It does not wait for a call in progress.
func (h *Handlers) Remove(r *Registration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := h.All()
	if at := slices.Index(all, r); at >= 0 {
		h.list.Store(new(slices.Concat(all[:at], all[at+1:])))
		r.remove()
	}
}

// Close removes every handler, and refuses further ones.
func (h *Handlers) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for _, r := range *h.list.Swap(new([]*Registration)) {
		r.remove()
	}
}

// Configure sets the default resync period, and how many updates may wait for a handler
// before they merge. A bound of zero is the default, and one below zero is none.
func (h *Handlers) Configure(resync time.Duration, bound int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.bound.Store(int64(cmp.Or(bound, defaultBound)))
	if resync != h.resync.period {
		h.resync.setPeriod(resync, h.All())
		h.restartResyncLocked()
	}
}
