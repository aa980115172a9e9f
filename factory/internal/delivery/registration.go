package delivery

import (
	"context"
	"sync"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/cache/synctrack"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/store"
)

// pauseAfterPanic slows a handler that panics in a program that survives panics.
const pauseAfterPanic = time.Second

type handlerState int

const (
	idle     handlerState = iota
	calling               // a call is in progress
	lastCall              // a call is in progress, and the handler has been removed
	removed
)

// Registration is one handler with its backlog, and the handle that the program gets.
type Registration struct {
	handler    cache.ResourceEventHandler
	outbox     *outbox
	name, site string
	logger     klog.Logger
	synced     *synctrack.SingleFileTracker
	shutdown   chan struct{}
	// inGroup says that a [Group] starts its goroutines.
	inGroup bool
	// delivering keeps calls serial if a run starts before the last run's call has returned.
	delivering run.Turn
	opener     opener        // belongs to the holder of that turn
	resync     handlerResync // guarded by the lock of [Handlers]

	mu      sync.Mutex
	state   handlerState
	backlog backlog
	waker   batchWaker
}

func newRegistration(handler cache.ResourceEventHandler, from *outbox, informer, site string, options cache.HandlerOptions) *Registration {
	name := "the handler of " + informer + " added at " + site
	r := &Registration{
		handler:    handler,
		outbox:     from,
		name:       name,
		site:       site,
		logger:     klog.Background(),
		synced:     synctrack.NewSingleFileTracker(name),
		shutdown:   make(chan struct{}),
		delivering: run.NewTurn(),
		waker:      newBatchWaker(),
	}
	if options.Logger != nil {
		r.logger = *options.Logger
	}
	if options.ResyncPeriod != nil {
		r.resync.own = new(*options.ResyncPeriod)
	}
	return r
}

// HasSynced implements cache.ResourceEventHandlerRegistration.
func (r *Registration) HasSynced() bool { return r.synced.HasSynced() }

// HasSyncedChecker implements cache.ResourceEventHandlerRegistration.
func (r *Registration) HasSyncedChecker() cache.DoneChecker { return r.synced }

// ShutdownChan is closed once the handler is not being called and never will be.
// cache.ShutDownEventHandler finds it by type assertion.
func (r *Registration) ShutdownChan() <-chan struct{} { return r.shutdown }

// Site returns where the handler was added.
func (r *Registration) Site() string { return r.site }

// Waiting returns how many calls are waiting for the handler.
func (r *Registration) Waiting() int {
	r.outbox.flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.backlog.len()
}

// push queues deltas. It never waits for the handler.
func (r *Registration) push(deltas []store.Delta, bound int, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range deltas {
		// Counted even if dropped, so that a removed handler does not look synced.
		if deltas[i].Initial {
			r.synced.Start()
		}
	}
	if r.state < lastCall {
		r.backlog.pushAll(deltas, bound)
	} else {
		waiveAll(deltas)
	}
	r.waker.queued(r.backlog.len(), bound, more)
}

// Handler returns what the registration calls.
func (r *Registration) Handler() cache.ResourceEventHandler { return r.handler }

func (r *Registration) isRemoved() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state >= lastCall
}

// remove is called under the lock of [Handlers].
func (r *Registration) remove() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state >= lastCall {
		return
	}
	wasIdle := r.state == idle
	r.state = lastCall
	r.backlog.drop()
	if wasIdle {
		r.endCallLocked()
	}
	r.waker.wake()
}

func (r *Registration) start(current *run.Run) {
	current.Go(r.name, func(ctx context.Context) {
		r.delivering.Do(ctx, func(ctx context.Context) { r.deliver(ctx, current) })
	})
}

// deliver takes one delta at a time, so that what a stop finds queued stays queued.
func (r *Registration) deliver(ctx context.Context, current *run.Run) {
	defer r.endCall()
	var delta store.Delta
	// The store goes on after a view's end, and the run's context learns of that end a moment late.
	for ctx.Err() == nil && (!r.inGroup || current.Err() == nil) {
		next, state := r.take(&delta)
		switch {
		case state == removed:
			return
		case state == idle:
			r.wait(ctx, next)
		case !r.call(&delta):
			r.endCall()
			select {
			case <-time.After(pauseAfterPanic):
			case <-ctx.Done():
			}
		}
	}
}

// wait sees to it that nothing stays in the outbox for longer than a batch may take.
func (r *Registration) wait(ctx context.Context, how sleep) {
	if how == untilAny {
		r.outbox.flush()
	}
	if overdue := r.waker.wait(ctx, how); overdue {
		r.outbox.flush()
	}
}

// take begins a call, or else says how to wait for one. It also ends the last call,
// which saves taking the lock for that.
func (r *Registration) take(delta *store.Delta) (sleep, handlerState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endCallLocked()
	found := r.backlog.pop(delta)
	if found {
		r.state = calling
	}
	return r.waker.looked(found), r.state
}

// call reports whether the handler returned, rather than panicked.
func (r *Registration) call(delta *store.Delta) (returned bool) {
	if delta.Initial {
		defer r.synced.Finished()
	}
	defer utilruntime.HandleCrashWithLogger(r.logger)
	switch old, obj := r.opener.open(delta); delta.Type {
	case store.Added:
		r.handler.OnAdd(obj, delta.Initial)
	case store.Updated:
		r.handler.OnUpdate(old, obj)
	case store.Deleted:
		r.handler.OnDelete(obj)
	case store.Unlisted, store.LeftScope:
		r.handler.OnDelete(cache.DeletedFinalStateUnknown{Key: delta.Key, Obj: obj})
	}
	return true
}

func (r *Registration) endCall() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endCallLocked()
}

func (r *Registration) endCallLocked() {
	switch r.state {
	case calling:
		r.state = idle
	case lastCall:
		r.state = removed
		close(r.shutdown)
	default:
	}
}
