package delivery

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/store"
)

// Publisher puts the writes to a store, and the snapshots of it that handlers get, in
// one order.
type Publisher struct {
	*Handlers
	store     *store.Store
	outbox    outbox
	synced    chan struct{}
	mutations cache.MutationDetector
	detecting run.Turn // runs the mutation detector

	// snapshotting is the queue for snapshots, so that a write waits for at most one. Its
	// holder owns nextSnapshot.
	snapshotting run.Turn
	nextSnapshot time.Time
	writeWaited  atomic.Bool

	// mu makes a write or a snapshot, and the queueing of its deltas, one step.
	mu     sync.Mutex
	buffer [1]store.Delta
}

// NewPublisher returns a publisher with no handlers.
func NewPublisher(objects *store.Store, description string, example runtime.Object) *Publisher {
	p := &Publisher{
		Handlers:     &Handlers{description: description},
		store:        objects,
		synced:       make(chan struct{}),
		mutations:    cache.NewCacheMutationDetector(fmt.Sprintf("%T", example)),
		detecting:    run.NewTurn(),
		snapshotting: run.NewTurn(),
	}
	p.outbox.handlers = p.Handlers
	p.list.Store(new([]*Registration))
	p.bound.Store(defaultBound)
	return p
}

// Start delivers, and resyncs, until r ends.
func (p *Publisher) Start(r *run.Run) {
	r.Go("the mutation detector of "+p.description, func(ctx context.Context) {
		p.detecting.Do(ctx, func(ctx context.Context) { p.mutations.Run(ctx.Done()) })
	})
	p.start(r, p.resyncLoop)
}

// Publish calls write, which may append to the empty slice that it is given, and queues
// the deltas for every handler. more says that another call follows at once.
func (p *Publisher) Publish(more bool, write func([]store.Delta) []store.Delta) {
	if !p.mu.TryLock() {
		p.writeWaited.Store(true)
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	p.queueLocked(write(p.buffer[:0]), more)
	clear(p.buffer[:])
}

func (p *Publisher) queueLocked(deltas []store.Delta, more bool) {
	for _, delta := range deltas {
		if !delta.Type.IsDelete() {
			p.mutations.AddObject(delta.Object)
		}
	}
	p.outbox.send(deltas, more)
}

// PublishCutOver is Publish for a cut-over, of which the first is the first sync. The channel
// that cutOver returns is closed when all is done. It is nil if there was nothing to do.
func (p *Publisher) PublishCutOver(cutOver func() ([]store.Delta, chan<- struct{})) {
	p.mu.Lock()
	defer p.mu.Unlock()
	deltas, done := cutOver()
	if done == nil {
		return
	}
	p.queueLocked(deltas, false)
	if !p.HasSynced() {
		close(p.synced)
		for _, r := range p.All() {
			r.synced.UpstreamHasSynced()
		}
	}
	close(done)
}

// Synced is closed once the first sync has been published.
func (p *Publisher) Synced() <-chan struct{} { return p.synced }

// HasSynced reports whether the first sync has been published.
func (p *Publisher) HasSynced() bool { return run.IsClosed(p.synced) }

// Add gives a handler the store's contents and then every change, with no gap.
func (p *Publisher) Add(handler cache.ResourceEventHandler, site string, options cache.HandlerOptions) (*Registration, error) {
	r := newRegistration(handler, &p.outbox, p.description, site, options)
	return r, p.attach(r)
}

func (p *Publisher) attach(r *Registration) error {
	return p.attachAll([]*Registration{r}, false, func() {})
}

// attachAll calls first, and then puts handlers in the list, with no write in between. It fails only
// if the informer has ended.
func (p *Publisher) attachAll(all []*Registration, early bool, first func()) (err error) {
	admissions := make([]admission, len(all))
	p.betweenWrites(func() {
		first()
		var started []*Registration
		for n, r := range all {
			// Before the first run, what the program has put in the store is announced to nobody.
			if admissions[n], err = p.add(r, early); admissions[n].started {
				started = append(started, r)
			}
		}
		if len(started) > 0 {
			p.outbox.pushTo(started, p.store.Snapshot(store.Added), false)
		}
		for n, r := range all {
			if admissions[n].listed && p.HasSynced() {
				r.synced.UpstreamHasSynced()
			}
		}
	})
	for n, added := range admissions {
		if added.asked > 0 && added.granted != added.asked {
			all[n].logger.Info("Warning: the informer cannot resync a handler at the period that it asked for", "type", p.description, "asked", added.asked, "granted", added.granted)
		}
	}
	return err
}

// DeferNewHandlers keeps the handlers that are added from now on from hearing of anything, until
// end is called. They then get the store's contents. Call end once, and under no lock.
func (p *Publisher) DeferNewHandlers() (end func()) {
	p.Handlers.mu.Lock()
	defer p.Handlers.mu.Unlock()
	p.deferrals++
	return func() {
		if due := p.endDeferral(); len(due) > 0 {
			_ = p.attachAll(due, true, func() {}) // If the informer has ended, they are removed.
		}
	}
}

// betweenWrites calls snapshot under the lock. If that holds up a write, the next snapshot
// waits as long again. So the watch has half of the time, however many handlers are added.
func (p *Publisher) betweenWrites(snapshot func()) {
	p.snapshotting.Do(context.Background(), func(context.Context) {
		time.Sleep(time.Until(p.nextSnapshot))
		p.mu.Lock()
		defer p.mu.Unlock()
		began := time.Now()
		p.outbox.flush() // What it has gathered comes before the snapshot.
		snapshot()
		if p.writeWaited.Swap(false) {
			p.nextSnapshot = time.Now().Add(time.Since(began))
		}
	})
}

func (p *Publisher) resyncLoop(ctx context.Context) {
	select {
	case <-p.synced:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		select {
		case <-time.After(p.untilResyncCheck()):
			p.betweenWrites(p.resyncLocked)
		case <-ctx.Done():
		}
	}
}

func (p *Publisher) resyncLocked() {
	if due := p.takeDue(); len(due) > 0 {
		p.outbox.pushTo(due, p.store.Snapshot(store.Updated), false)
	}
}
