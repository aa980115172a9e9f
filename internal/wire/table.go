package wire

import (
	"sync"
)

// Table remembers strings and parts of the objects that one informer has decoded, so that equal
// ones are decoded and kept once.
//
// What is seen for the first time goes into a small array, and is soon overwritten. What is seen
// again there moves to a map, and stays for as long as it goes on being seen. So the table needs
// no word of deletions, and what it keeps alive is in proportion to the cache.
type Table struct {
	// stored returns how many objects the cache has, or -1 until its first sync.
	stored func() int

	// mu is held while one object is decoded.
	mu      sync.Mutex
	strings stringTable
	parts   partTable
	decoded int
	// sinceCheck and sinceAging are what has been decoded since the cache's size was last asked
	// for, and since the maps last aged.
	sinceCheck, sinceAging work
	// recentBytes counts those that the array of parts may still refer to.
	recentBytes int
}

type work struct{ objects, bytes int }

func (w *work) add(bytes int) { w.objects, w.bytes = w.objects+1, w.bytes+bytes }

const (
	// The arrays grow with the first objects, so that a kind with few has small ones.
	slotsPerObject                     = 32
	maxStringSlots, maxPartSlots       = 1 << 12, 1 << 12
	maxPartSlotsUnsorted               = 1 << 19
	maxRepeats                         = 1 << 18
	maxRecentBytes                     = 8 << 20
	checkEveryObjects, checkEveryBytes = 64, 1 << 20
	// minAge keeps a small cache's maps from aging before anything has come twice.
	minAge = 256
)

// NewTable returns a table for a cache. stored returns how many objects that has, or -1 until its
// first sync. It may be nil.
func NewTable(stored func() int) *Table { return &Table{stored: stored} }

// begin takes the table for one object. unsorted counts the objects of a list in progress that
// have come out of order: their siblings are then far apart, and more must be remembered.
func (t *Table) begin(unsorted int) {
	t.mu.Lock()
	t.decoded++
	wanted := t.decoded * slotsPerObject
	t.strings.growTo(min(wanted, maxStringSlots))
	t.parts.growTo(max(min(wanted, maxPartSlots), min(4*unsorted*slotsPerObject, maxPartSlotsUnsorted)))
}

// end gives the table back after an object of some size.
func (t *Table) end(bytes, unsorted int) {
	defer t.mu.Unlock()
	// A list's parts are alive anyway, but those of replaced objects would be so only for the table.
	if t.recentBytes += bytes; t.recentBytes > maxRecentBytes && unsorted == 0 {
		t.forgetRecent()
	}
	t.sinceAging.add(bytes)
	if t.sinceCheck.add(bytes); t.sinceCheck.objects < checkEveryObjects && t.sinceCheck.bytes < checkEveryBytes {
		return
	}
	t.sinceCheck = work{}
	stored := 0
	if t.stored != nil {
		stored = t.stored()
	}
	turnedOver := t.sinceAging.objects > stored+minAge || (t.sinceAging.objects > stored && t.sinceAging.bytes > maxRecentBytes)
	switch {
	case len(t.strings.repeats.current)+len(t.parts.repeats.current) > maxRepeats, turnedOver && stored >= 0:
		t.strings.repeats.age()
		t.parts.repeats.age()
		t.sinceAging = work{}
	case stored < 0:
		t.sinceAging = work{}
	}
}

// endList lets go of what an unsorted list has made grow.
func (t *Table) endList() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.parts.recent) > maxPartSlots {
		t.forgetRecent()
	}
}

func (t *Table) forgetRecent() {
	if t.recentBytes = 0; len(t.parts.recent) > maxPartSlots {
		t.parts.recent = nil
	}
	clear(t.parts.recent)
}

// repeats has what has been seen more than once. An entry that is not seen between two agings is dropped.
type repeats[K comparable, V any] struct {
	current, previous map[K]V
	// generation counts the agings. It may wrap around.
	generation uint32
}

func (r *repeats[K, V]) age() {
	r.current, r.previous = nil, r.current
	r.generation++
}

func (r *repeats[K, V]) put(key K, value V) {
	if r.current == nil {
		r.current = map[K]V{}
	}
	r.current[key] = value
}

// mark is what a slot has once its entry is in the current map. It is never 0, short of wrapping.
func (r *repeats[K, V]) mark() uint32 { return r.generation + 1 }

// slotsFor rounds up to a power of two.
func slotsFor(wanted int) int {
	slots := slotsPerObject
	for slots < wanted {
		slots *= 2
	}
	return slots
}
