package wire

import (
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// Table remembers strings and parts of the objects that one informer has decoded, so that equal
// ones are decoded and kept once. It is safe for concurrent use.
//
// It is not told of deletions. It keeps a bounded number of bytes alive, and every releaseEvery
// it lets go of all of them: what some object still has can then be found through a weak pointer,
// and the rest is collected. The timer for that runs only while a watch waits for its server.
type Table struct {
	// stored returns how many objects the cache has, or -1 until its first sync.
	stored func() int
	// most is nil, or returns the limit for the next object.
	most func() Sharing
	// off says that objects get strings of their own, and the table stays empty.
	off atomic.Bool

	// mu is held for one lookup, and never while an object is decoded.
	mu sync.Mutex
	// These have each string's length as their key. boxed has strings as unstructured objects hold them.
	strings, boxed memo[uint16]
	parts          memo[partKey]
	// spareCaches are those that no decoder has borrowed. One of another generation is thrown away.
	spareCaches []*stringCache
	generation  int
	// objects counts all that have been decoded, and agedAt is that count when the memos last aged.
	objects, agedAt int
	// recentBytes is the size of the objects that recent entries may still be from.
	recentBytes int
	// largest is the most objects that the cache is known to have had since the table was emptied.
	largest     int
	inFirstSync bool

	// waiting counts the watches that are reading from their servers.
	waiting      int
	timer        *time.Timer
	nextRelease  time.Time
	releasesLeft int
}

const (
	// These bound recentBytes.
	maxRecentBytes, maxUnsortedBytes = 8 << 20, 64 << 20
	// These bound the repeated entries that each memo keeps alive. A first sync gets more, since
	// the cache is about to hold its objects anyway.
	maxHeld, maxHeldInFirstSync = 1 << 20, 32 << 20

	// checkEvery is how many objects are decoded between two calls of Table.stored.
	checkEvery = 64
	// minAge keeps a small cache's memos from aging before anything has come twice.
	minAge = 256

	// An idle table goes on releasing for five minutes. Go collects garbage at least every two,
	// and only then can the table tell which entries to forget.
	releaseEvery, releasesWhenIdle = 10 * time.Second, 30
)

// NewTable returns a table for a cache. stored returns how many objects that has, or -1 until its
// first sync. It may be nil.
func NewTable(stored func() int) *Table { return &Table{stored: stored} }

// LimitSharing makes each object share no more than most returns, unless it is to share parts. It must
// come before the table's first use. most is called under the table's lock.
func (t *Table) LimitSharing(most func() Sharing) { t.most = most }

// SetOff empties the table and keeps it so, or undoes that. It is for a cache that may keep nothing of its objects.
func (t *Table) SetOff(off bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.off.Store(off)
	t.emptyLocked()
}

func (t *Table) emptyLocked() {
	t.strings, t.boxed, t.parts = memo[uint16]{}, memo[uint16]{}, memo[partKey]{}
	t.spareCaches, t.generation = nil, t.generation+1
}

// anyMemo is a memo with any key.
type anyMemo interface {
	endObject(inUnsortedList bool)
	forgetRecent(inUnsortedList bool)
	age()
	release()
}

func (t *Table) memos() [3]anyMemo { return [...]anyMemo{&t.strings, &t.boxed, &t.parts} }

// begin returns an interner for one object. The caller must pass it to end.
func (t *Table) begin(share Sharing, inUnsortedList bool) interner {
	if t.off.Load() {
		return interner{table: t, off: true}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.most != nil && share != ShareParts {
		share = min(share, t.most())
	}
	in := interner{table: t, share: share, budget: maxHeld, object: uint8(t.objects), inUnsortedList: inUnsortedList}
	if t.inFirstSync {
		in.budget = maxHeldInFirstSync
	}
	if last := len(t.spareCaches) - 1; last >= 0 {
		in.cache, t.spareCaches[last], t.spareCaches = t.spareCaches[last], nil, t.spareCaches[:last]
	} else if t.objects >= checkEvery { // A few objects would not repay it.
		in.cache = &stringCache{generation: t.generation}
	}
	return in
}

// end follows an object of some size, and ages the memos each time that the cache has turned over.
func (t *Table) end(in *interner, bytes int) {
	if in.off || t.count(in, bytes)%checkEvery != 0 {
		return
	}
	stored := 0
	if t.stored != nil {
		stored = t.stored()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch t.largest, t.inFirstSync = max(t.largest, stored), stored < 0; {
	case t.inFirstSync: // Nothing has been deleted yet.
		t.agedAt, t.nextRelease = t.objects, time.Now().Add(releaseEvery)
	case t.objects-t.agedAt > stored+minAge && !in.inUnsortedList:
		t.agedAt = t.objects
		t.changeMemosLocked(anyMemo.age)
	}
}

// count notes an object, takes back its interner's cache, and returns the object's number.
func (t *Table) count(in *interner, bytes int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if in.cache != nil && in.cache.generation == t.generation {
		in.cache.objects++
		t.spareCaches = append(t.spareCaches, in.cache)
	}
	in.cache, in.chunk = nil, nil

	t.recentBytes += bytes
	tooLarge := t.recentBytes > maxUnsortedBytes || t.recentBytes > maxRecentBytes && !in.inUnsortedList
	for _, m := range t.memos() {
		if m.endObject(in.inUnsortedList); tooLarge {
			m.forgetRecent(in.inUnsortedList)
			t.recentBytes = 0
		}
	}

	wasIdle := t.releasesLeft == 0
	if t.releasesLeft = releasesWhenIdle; wasIdle {
		t.nextRelease = time.Now().Add(releaseEvery)
		t.releaseIfDueLocked()
	}
	t.objects++
	return t.objects
}

// changeMemosLocked also drops the string caches, which hold on to what the memos had.
func (t *Table) changeMemosLocked(change func(anyMemo)) {
	for _, m := range t.memos() {
		change(m)
	}
	t.spareCaches, t.generation = nil, t.generation+1
}

// Fit takes the size of the cache after a list or a reload. Those can drop most of it with nothing
// to decode, which would leave the table too large.
func (t *Table) Fit(stored int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.largest = max(t.largest, stored); stored < t.largest/2 {
		t.largest = stored
		t.emptyLocked()
	}
}

// endUnsortedList lets go of the recent entries, of which such a list leaves many.
func (t *Table) endUnsortedList() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changeMemosLocked(func(m anyMemo) { m.forgetRecent(false) })
}

// releaseIfDueLocked also sets the timer for the next release. It does nothing unless a watch waits.
func (t *Table) releaseIfDueLocked() {
	if t.waiting == 0 || t.releasesLeft == 0 {
		return
	}
	if !time.Now().Before(t.nextRelease) {
		t.changeMemosLocked(anyMemo.release)
		t.nextRelease, t.releasesLeft = time.Now().Add(releaseEvery), t.releasesLeft-1
	}
	if t.timer != nil {
		t.timer.Reset(time.Until(t.nextRelease))
		return
	}
	t.timer = time.AfterFunc(time.Until(t.nextRelease), func() { t.addWaiting(0) })
}

func (t *Table) addWaiting(watches int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting += watches; t.waiting == 0 && t.timer != nil {
		t.timer.Stop()
	} else if t.waiting == watches || watches == 0 {
		t.releaseIfDueLocked()
	}
}

// watchBody runs a table's timer for as long as a read of a watch waits. To stop an informer is
// to end those reads, so no timer is left.
type watchBody struct {
	body  io.Reader
	table *Table
}

func (w watchBody) Read(into []byte) (int, error) {
	w.table.addWaiting(1)
	defer w.table.addWaiting(-1)
	return w.body.Read(into)
}
