package shared

import (
	"context"
	"sync"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/cache/synctrack"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// pauseAfterPanic slows a handler that panics in a program that survives panics.
const pauseAfterPanic = time.Second

// listener is one registration of a handler, and the handle that the caller gets.
type listener struct {
	handler cache.ResourceEventHandler
	name    string
	site    string // where it was added
	logger  klog.Logger
	synced  *synctrack.SingleFileTracker
	// delivering keeps calls serial when a run starts while the last run's call
	// has not returned.
	delivering run.Turn
	shutdown   chan struct{}

	// ownResync is the period that it asked for, or nil if it follows the informer's.
	ownResync *time.Duration

	// Guarded by the informer's mu.
	resync     time.Duration // as granted; zero for none
	nextResync time.Time

	mu      sync.Mutex
	backlog backlog
	bell    bell
	calling bool
	removed bool
}

func newListener(handler cache.ResourceEventHandler, informer, site string, logger klog.Logger) *listener {
	name := "the handler of " + informer + " added at " + site
	return &listener{
		handler:    handler,
		name:       name,
		site:       site,
		logger:     logger,
		synced:     synctrack.NewSingleFileTracker(name),
		delivering: run.NewTurn(),
		bell:       newBell(),
		shutdown:   make(chan struct{}),
	}
}

// HasSynced implements cache.ResourceEventHandlerRegistration.
func (l *listener) HasSynced() bool { return l.synced.HasSynced() }

// HasSyncedChecker implements cache.ResourceEventHandlerRegistration.
func (l *listener) HasSyncedChecker() cache.DoneChecker { return l.synced }

// ShutdownChan is closed once the handler is not being called and never will be.
// cache.ShutDownEventHandler finds it by type assertion.
func (l *listener) ShutdownChan() <-chan struct{} { return l.shutdown }

// push queues notifications. It never waits for the handler.
func (l *listener) push(bound int, notifications []notification, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range notifications {
		// Counted even if dropped, so that a removed handler does not look synced.
		if n.initial {
			l.synced.Start()
		}
		if !l.removed {
			l.backlog.push(n, bound)
		}
	}
	l.bell.queued(l.backlog.len(), bound, more)
}

func (l *listener) waiting() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.backlog.len()
}

// remove drops the backlog. It does not wait for a call in progress.
func (l *listener) remove() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.removed {
		return
	}
	l.removed, l.backlog = true, backlog{}
	if !l.calling {
		close(l.shutdown)
	}
	l.bell.ring()
}

func (l *listener) startIn(r *run.Run) {
	r.Go(l.name, func(ctx context.Context) { l.delivering.Do(ctx, l.deliver) })
}

// deliver takes one notification at a time, so that what a stop finds queued
// stays queued for the next run.
func (l *listener) deliver(ctx context.Context) {
	defer l.rest()
	for ctx.Err() == nil {
		n, next, removed := l.take()
		switch {
		case removed:
			return
		case next != awake:
			l.bell.wait(ctx, next)
		case !l.call(n):
			l.rest()
			select {
			case <-time.After(pauseAfterPanic):
			case <-ctx.Done():
			}
		}
	}
}

// take returns a notification, or else how to wait for one. It also ends the last
// call, which saves taking the lock for that.
func (l *listener) take() (n notification, next sleep, removed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restLocked()
	n, l.calling = l.backlog.pop()
	return n, l.bell.looked(l.calling), l.removed
}

// call reports whether the handler returned, rather than panicked.
func (l *listener) call(n notification) (returned bool) {
	if n.initial {
		defer l.synced.Finished()
	}
	defer utilruntime.HandleCrashWithLogger(l.logger)
	switch n.verb {
	case added:
		l.handler.OnAdd(n.object, n.initial)
	case updated:
		l.handler.OnUpdate(n.old, n.object)
	case deleted:
		l.handler.OnDelete(n.object)
	}
	return true
}

// rest notes that no call is in progress.
func (l *listener) rest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restLocked()
}

func (l *listener) restLocked() {
	if l.calling && l.removed {
		close(l.shutdown)
	}
	l.calling = false
}
