package listwatch

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/object"
)

// listResult is what the last list that got an answer found.
type listResult int

const (
	neverListed listResult = iota
	listed
	// absent: the resource or the namespace is optional, and the server does not serve it.
	absent
)

// contents is the sink, and what is known about how current it is.
type contents struct {
	sink       Sink
	resume     resumePoint
	quarantine quarantine
	lastList   listResult
	// unverified says that the sink may hold what a restore of the server has undone.
	unverified bool
	// changedKeys has the keys of the events since trackChanges. It is nil unless they are tracked.
	changedKeys sets.Set[string]
}

// writer makes a write to the sink and the move of the resume point one step, so that
// a freshness proof always knows which version it is looking at.
//
// Its writes do nothing once their context has ended. They check that under the lock,
// so cancelling a run and then taking the lock puts an end to them.
type writer struct {
	mu sync.Mutex
	contents
	// writeOnly is the store behind a sink that cannot be read, or nil.
	writeOnly WriteOnlyStore
	hashes    contentHashes
	// transient has, by key, the events of objects that came and went before the proven
	// version. They are announced together, so that the store never shows those objects.
	transient map[string][]Event
	// listing says that a list is on its way in.
	listing bool
	// inBurst says that the sink's last event promised another.
	inBurst bool
	changed chan struct{} // closed at the next change; nil if nobody waits
}

// inspect calls look, during which nothing is written. It returns a channel that the
// next change closes, and whether a list is on its way in.
func (w *writer) inspect(look func(*contents)) (changed <-chan struct{}, listing bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	look(&w.contents)
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.changed, w.listing
}

// read is inspect for a caller who does not wait for a change.
func (w *writer) read(look func(*contents)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	look(&w.contents)
}

func (w *writer) markUnverified() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unverified = true
}

// trackChanges empties changedKeys, turns it on or off, and returns the version that the sink has.
func (w *writer) trackChanges(on bool) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changedKeys = nil; on {
		w.changedKeys = sets.Set[string]{}
	}
	return w.resume.rightAt()
}

func (w *writer) noteChangeLocked(key string) {
	if w.changedKeys != nil {
		w.changedKeys.Insert(key)
	}
}

// write makes a change unless ctx has ended, and wakes those who wait for one.
func (w *writer) write(ctx context.Context, change func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	change()
	w.wakeLocked()
	return nil
}

func (w *writer) wakeLocked() {
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// beginRun wakes those who wait for a run, and reports whether there is a version to
// resume from.
func (w *writer) beginRun() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wakeLocked()
	return w.lastList == listed && isVersion(w.resume.applied())
}

// beginList returns an empty list, and the waiters that it will answer. endList must
// follow, whether or not the list is finished.
func (w *writer) beginList(latest bool, ws *waiters) (*staging, []*waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listing = true
	waiting := ws.all()
	// After a 404 or a 403, the sink may have dropped our list and taken over newer objects from
	// another loop. Our version then says nothing about which lists would set it back.
	latest = latest || (w.lastList == absent && w.resume.applied() != "")
	staged := &staging{mustBeLatest: latest || len(waiting) > 0, stored: w.sink, storedKeys: w.hashes.keys(w.sink)}
	if version := w.resume.rightAt(); !staged.mustBeLatest && isVersion(version) {
		staged.notOlderThan = version
	}
	staged.reset()
	return staged, waiting
}

func (w *writer) endList() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listing = false
	w.wakeLocked()
}

// markAbsent notes that a list got an error that the tuning accepts.
func (w *writer) markAbsent(ctx context.Context) error {
	return w.write(ctx, func() {
		w.lastList = absent
		w.sink.NotFound()
	})
}

// replace gives the sink a finished list. It calls before just ahead of that.
func (w *writer) replace(ctx context.Context, staged *staging, before func()) error {
	var refused error
	ended := w.write(ctx, func() {
		if refused = w.offerLocked(staged.list); refused != nil {
			return
		}
		before()
		for key, bad := range staged.bad {
			staged.list.SetAside[key] = bad.stamp
		}
		w.resume.reset(staged.list.Version)
		w.quarantine.replace(staged.bad)
		w.lastList, w.hashes, w.transient, w.unverified = listed, staged.hashes, nil, false
		w.sink.Replace(staged.list)
	})
	return cmp.Or(ended, refused)
}

func (w *writer) apply(ctx context.Context, event Event, hash uint64) error {
	return w.write(ctx, func() { w.applyLocked(event, hash) })
}

func (w *writer) advanceLocked(event Event) {
	w.noteChangeLocked(event.Item.Key)
	// A watch from no version starts with the collection as adds, in any order.
	if event.Type != watch.Added || isVersion(w.resume.applied()) {
		w.resume.advance(event.Item.Stamp.Version)
	}
}

func (w *writer) applyLocked(event Event, hash uint64) {
	version, key := event.Item.Stamp.Version, event.Item.Key
	transient := w.resume.isTransient(version)
	w.advanceLocked(event)
	w.quarantine.remove(key)

	switch {
	case !transient:
		if event.Type == watch.Deleted {
			hash = 0
		}
		w.hashes.put(event.Item, hash)
		w.inBurst = event.More
		w.sink.Apply(event)
	case event.Type == watch.Deleted:
		w.sink.Announce(append(w.transient[key], event))
		delete(w.transient, key)
	default:
		if w.transient == nil {
			w.transient = map[string][]Event{}
		}
		event.Item.Decoded = nil // The wait may be long.
		w.transient[key] = append(w.transient[key], event)
	}
}

// setAside takes an event whose object is bad. If it is a deletion, the last good
// version stands in for the object.
func (w *writer) setAside(ctx context.Context, kind watch.EventType, bad *badObjectError) error {
	return w.write(ctx, func() {
		w.noteChangeLocked(bad.key)
		last, known := w.sink.Get(bad.key)
		if life := w.transient[bad.key]; len(life) > 0 {
			last, known = life[len(life)-1].Item, true
		}
		switch {
		case kind != watch.Deleted:
			w.quarantine.put(bad)
		case known:
			last.Stamp = bad.stamp
			w.applyLocked(Event{Type: watch.Deleted, Item: last, StandIn: true}, 0)
		default:
			w.quarantine.remove(bad.key)
		}
		if isVersion(w.resume.applied()) {
			w.resume.advance(bad.stamp.Version)
		}
		w.sink.SetAside(Event{Type: kind, Item: object.Record{Key: bad.key, Stamp: bad.stamp}})
		w.sink.Bookmark(w.resume.applied())
	})
}

// knows reports whether the sink has a key, or is yet to be told of its short life.
func (w *writer) knows(key string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, stored := w.sink.Get(key)
	return stored || len(w.transient[key]) > 0
}

// storedKey returns the key of the stored object that has the item's UID, or else the item's own. It looks at every object.
func (w *writer) storedKey(item object.Record) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, key := range w.sink.Keys() {
		if stored, _ := w.sink.Get(key); item.Stamp.UID != "" && stored.Stamp.UID == item.Stamp.UID {
			return key
		}
	}
	return item.Key
}

// skip takes an event whose object is not kept, and whose item has only a key and a stamp.
// If the sink has an earlier version of that object, it is deleted.
func (w *writer) skip(ctx context.Context, event Event, rejected bool) error {
	return w.write(ctx, func() {
		key, stamp := event.Item.Key, event.Item.Stamp
		delete(w.transient, key)
		if w.quarantine.get(key) != nil {
			w.quarantine.remove(key)
			w.sink.SetAside(Event{Type: watch.Deleted, Item: event.Item})
		}
		if last, stored := w.sink.Get(key); stored && last.Stamp.UID == stamp.UID && !w.resume.isTransient(stamp.Version) {
			last.Stamp = stamp
			deleted := event.Type == watch.Deleted
			w.applyLocked(Event{Type: watch.Deleted, Item: last, More: event.More, StandIn: deleted, LeftScope: !deleted}, 0)
			return
		}
		if _, stored := w.sink.Get(key); rejected && !stored {
			w.sink.Reject(event)
		}
		w.advanceLocked(event)
		// A bookmark ends a burst, so it waits for the last event of one.
		w.inBurst = event.More
		if !event.More {
			w.sink.Bookmark(w.resume.applied())
		}
	})
}

func (w *writer) bookmark(ctx context.Context, version string) error {
	return w.write(ctx, func() {
		w.resume.advance(version)
		w.sink.Bookmark(version)
	})
}

// endBurst tells the sink that the event which it was promised is not coming.
func (w *writer) endBurst(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inBurst && ctx.Err() == nil {
		w.sink.Bookmark(w.resume.applied())
	}
	w.inBurst = false
}
