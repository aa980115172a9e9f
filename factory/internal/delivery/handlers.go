package delivery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"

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
	// While deferrals is above zero, new registrations wait in deferred and are not in the list.
	deferrals int
	deferred  []*Registration
}

// All returns the registrations, which the caller must not change.
func (h *Handlers) All() []*Registration { return *h.list.Load() }

func (h *Handlers) start(current *run.Run, resyncLoop func(context.Context)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current, h.resync.loop = current, resyncLoop
	h.restartResyncLocked()
	for _, r := range h.All() {
		if !r.inGroup {
			r.start(current)
		}
	}
}

// admission is what the list says to a new handler.
type admission struct {
	listed         bool          // it is in the list, and not deferred or removed
	started        bool          // the informer has had a run
	asked, granted time.Duration // the resync period
}

func errStopped(handler cache.ResourceEventHandler) error {
	// Programs match client-go's text.
	return fmt.Errorf("handler %v was not added to shared informer because it has stopped already", handler)
}

// add takes early for a handler that was added before its view started.
func (h *Handlers) add(r *Registration, early bool) (admission, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closed:
		r.remove()
		return admission{}, errStopped(r.handler)
	case r.isRemoved():
		return admission{}, nil
	case h.deferrals > 0:
		h.deferred = append(h.deferred, r)
		return admission{}, nil
	}
	asked, checkEvery := *cmp.Or(r.resync.own, &h.resync.period), h.resync.checkEvery
	if h.resync.grant(&r.resync, asked, early || h.current == nil); h.resync.checkEvery != checkEvery {
		h.resync.nextCheck = time.Time{}
		h.restartResyncLocked()
	}
	h.list.Store(new(append(slices.Clone(h.All()), r)))
	if h.current != nil && !r.inGroup {
		r.start(h.current)
	}
	return admission{true, h.current != nil, asked, r.resync.granted}, nil
}

// endDeferral returns the registrations that are now to be added.
func (h *Handlers) endDeferral() (due []*Registration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.deferrals--; h.deferrals == 0 {
		due, h.deferred = h.deferred, nil
	}
	return due
}

// Remove drops a handler and its backlog, unless it is another informer's. It does not wait for
// a call in progress.
func (h *Handlers) Remove(r *Registration) {
	if r.outbox.handlers != h {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	isIt := func(other *Registration) bool { return other == r }
	h.list.Store(new(slices.DeleteFunc(slices.Clone(h.All()), isIt)))
	h.deferred = slices.DeleteFunc(h.deferred, isIt)
	r.remove()
}

// Close removes every handler, and refuses further ones.
func (h *Handlers) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range slices.Concat(*h.list.Swap(new([]*Registration)), h.deferred) {
		r.remove()
	}
	h.closed, h.deferred = true, nil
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
