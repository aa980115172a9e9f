package delivery

import (
	"sync"
	"sync/atomic"

	"github.com/safeinformer/safeinformer/factory/internal/store"
)

// outbox takes deltas to every backlog. In a burst it gathers a batch first, since locking each
// backlog for each delta would cost about as much as the write to the store.
//
// It needs no timer for a burst that stalls. It gathers only after a push, which leaves no
// handler waiting without a deadline, and a handler flushes it before it waits like that again.
type outbox struct {
	handlers *Handlers
	shelf    shelf
	// gathering is written under mu. It is set before the push, so a handler that has seen
	// the push can read it without mu.
	gathering atomic.Bool

	mu    sync.Mutex
	batch []store.Delta // empty unless gathering
}

// send queues deltas for every handler. more says that another call follows at once.
func (o *outbox) send(deltas []store.Delta, more bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if more && o.gathering.Load() && len(o.batch)+len(deltas) < batchSize(int(o.handlers.bound.Load())) {
		o.batch = append(o.batch, deltas...)
		return
	}
	o.emptyLocked()
	o.gathering.Store(more && len(deltas) > 0 && len(o.handlers.All()) > 0)
	o.pushLocked(deltas, more)
}

// flush queues what has been gathered. The next delta is queued at once.
func (o *outbox) flush() {
	if !o.gathering.Load() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.emptyLocked()
	o.gathering.Store(false)
}

func (o *outbox) emptyLocked() {
	if len(o.batch) > 0 {
		o.pushLocked(o.batch, true)
		clear(o.batch)
		o.batch = o.batch[:0]
	}
}

func (o *outbox) pushLocked(deltas []store.Delta, more bool) {
	o.pushTo(o.handlers.All(), deltas, more)
}

// pushTo queues deltas, which it may edit, for some handlers. It needs no lock.
func (o *outbox) pushTo(handlers []*Registration, deltas []store.Delta, more bool) {
	if len(handlers) == 0 {
		return
	}
	o.shelf.wrap(deltas, len(handlers))
	bound := int(o.handlers.bound.Load())
	for _, r := range handlers {
		r.push(deltas, bound, more)
	}
}
