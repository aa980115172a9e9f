package wire

import "math/bits"

// memo remembers entries by their hashes. What it has seen once it soon forgets. What it has
// seen again stays for as long as it is seen between two agings.
type memo[E any] struct {
	recent, current, previous hashSet[E]
	// objects counts those that have been decoded since recent was emptied.
	objects int
}

const (
	// recent is emptied once it has enoughRecent entries from at least enoughObjects objects.
	enoughRecent, enoughObjects = 2000, 16
	// mostEntries bounds each of a memo's sets.
	mostEntries = 1 << 19
)

// find returns the entry with the hash that matches, or nil. It is valid until the next call.
func (m *memo[E]) find(hash uint64, matches func(*E) bool) *E {
	tag := tagOf(hash)
	if found := m.current.find(tag, matches); found != nil {
		return &found.entry
	}
	if found := m.recent.find(tag, matches); found != nil {
		found.repeated = true
		return &found.entry
	}
	if found := m.previous.find(tag, matches); found != nil {
		m.current.add(*found)
		return &found.entry
	}
	return nil
}

// add takes an entry that find has not found.
func (m *memo[E]) add(hash uint64, entry E) { m.recent.add(slot[E]{tag: tagOf(hash), entry: entry}) }

// endObject follows each object of a list in order, or of a watch.
func (m *memo[E]) endObject() {
	if m.objects++; m.recent.used > enoughRecent && m.objects >= enoughObjects {
		m.forgetRecent()
	}
}

// forgetRecent keeps only the recent entries that were seen again.
func (m *memo[E]) forgetRecent() {
	for _, s := range m.recent.slots {
		if s.repeated {
			m.current.add(s)
		}
	}
	if m.objects, m.recent.used = 0, 0; len(m.recent.slots) > 4*enoughRecent {
		m.recent.slots = nil
	}
	clear(m.recent.slots)
}

func (m *memo[E]) age() {
	m.forgetRecent()
	m.previous, m.current = m.current, hashSet[E]{}
}

func (m *memo[E]) isFull() bool { return m.current.used == mostEntries }

// hashSet is open addressing on a hash that the caller has, which a map would work out again for
// each of a memo's sets, and again to grow.
type hashSet[E any] struct {
	slots []slot[E]
	used  int
}

type slot[E any] struct {
	// tag is part of the hash, or 0 in an empty slot.
	tag      uint32
	repeated bool
	entry    E
}

func tagOf(hash uint64) uint32 { return uint32(hash) | 1 }

// home is where the search for a tag begins.
func (h *hashSet[E]) home(tag uint32) int {
	at, _ := bits.Mul32(tag, uint32(len(h.slots)))
	return int(at)
}

func (h *hashSet[E]) find(tag uint32, matches func(*E) bool) *slot[E] {
	if h.used == 0 {
		return nil
	}
	for at := h.home(tag); h.slots[at].tag != 0; {
		if s := &h.slots[at]; s.tag == tag && matches(&s.entry) {
			return s
		}
		if at++; at == len(h.slots) {
			at = 0
		}
	}
	return nil
}

// add does nothing if the set is full.
func (h *hashSet[E]) add(s slot[E]) {
	if h.used == mostEntries {
		return
	}
	if h.used++; 10*h.used > 7*len(h.slots) {
		old := h.slots
		h.slots = make([]slot[E], 16+len(old)*3/2)
		for _, s := range old {
			if s.tag != 0 {
				h.place(s)
			}
		}
	}
	h.place(s)
}

func (h *hashSet[E]) place(s slot[E]) {
	at := h.home(s.tag)
	for h.slots[at].tag != 0 {
		if at++; at == len(h.slots) {
			at = 0
		}
	}
	h.slots[at] = s
}
