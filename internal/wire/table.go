package wire

import "sync"

// Table remembers strings and parts of the objects that one informer has decoded, so that equal
// ones are decoded and kept once. It needs no word of deletions: it forgets what is no longer
// seen, at a pace that keeps what it holds in proportion to the cache.
type Table struct {
	// stored returns how many objects the cache has, or -1 until its first sync.
	stored func() int

	// mu is held while one object is decoded.
	mu      sync.Mutex
	strings memo[string]
	// boxed has strings as unstructured objects hold them.
	boxed memo[any]
	parts memo[part]
	// sinceCheck and sinceAging are what has been decoded since the cache's size was last asked
	// for, and since the memos last aged.
	sinceCheck, sinceAging work
	// recentBytes counts those that recent parts may still be from.
	recentBytes int
	// largest is the most objects that the cache is known to have had since the table was emptied.
	largest int
}

type work struct{ objects, bytes int }

func (w *work) add(bytes int) { w.objects, w.bytes = w.objects+1, w.bytes+bytes }

const (
	maxRecentBytes                     = 8 << 20
	checkEveryObjects, checkEveryBytes = 64, 1 << 20
	// minAge keeps a small cache's memos from aging before anything has come twice.
	minAge = 256
)

// NewTable returns a table for a cache. stored returns how many objects that has, or -1 until its
// first sync. It may be nil.
func NewTable(stored func() int) *Table { return &Table{stored: stored} }

// begin takes the table for one object.
func (t *Table) begin() { t.mu.Lock() }

// end gives the table back after an object of some size. In an unsorted list an object's siblings
// are far away, and all that it has is alive anyway, so nothing is forgotten until the list ends.
func (t *Table) end(bytes int, inUnsortedList bool) {
	defer t.mu.Unlock()
	if inUnsortedList {
		return
	}
	t.strings.endObject()
	t.boxed.endObject()
	if t.recentBytes += bytes; t.recentBytes > maxRecentBytes {
		t.recentBytes = 0
		t.parts.forgetRecent()
	}
	t.parts.endObject()

	t.sinceAging.add(bytes)
	if t.sinceCheck.add(bytes); t.sinceCheck.objects < checkEveryObjects && t.sinceCheck.bytes < checkEveryBytes {
		return
	}
	t.sinceCheck = work{}
	stored := 0
	if t.stored != nil {
		stored = t.stored()
	}
	t.largest = max(t.largest, stored)
	turnedOver := t.sinceAging.objects > stored+minAge || (t.sinceAging.objects > stored && t.sinceAging.bytes > maxRecentBytes)
	switch {
	case t.strings.isFull(), t.boxed.isFull(), t.parts.isFull(), turnedOver && stored >= 0:
		t.strings.age()
		t.boxed.age()
		t.parts.age()
		t.sinceAging = work{}
	case stored < 0:
		t.sinceAging = work{}
	}
}

// Fit takes the size of the cache after a list or a reload. Those can drop most of it with nothing
// to decode, and the table would then keep its parts alive.
func (t *Table) Fit(stored int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.largest = max(t.largest, stored); stored < t.largest/2 {
		t.strings, t.boxed, t.parts, t.largest = memo[string]{}, memo[any]{}, memo[part]{}, stored
	}
}

// endUnsortedList lets go of what that has made grow.
func (t *Table) endUnsortedList() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.strings.forgetRecent()
	t.boxed.forgetRecent()
	t.parts.forgetRecent()
}
