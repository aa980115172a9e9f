package wire

import (
	"cmp"
	"math/bits"
	"slices"
	"weak"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// memo finds strings or parts by their hashes. An entry is recent when it is first seen, and is
// soon forgotten. If another object has it before that, it is repeated, and stays while it is in use.
//
// An entry has a strong pointer, which is quicker to follow, or only a weak one. It then keeps
// nothing alive, and can be found for as long as any object has its value.
type memo[K any] struct {
	recent, repeated hashSet[K]
	// objects counts those that have been decoded since recent was emptied.
	objects int
	// held counts the bytes of the repeated entries that were made strong since the last release.
	held int
}

const (
	// recent is emptied once it has enoughRecent entries from at least enoughObjects objects.
	enoughRecent, enoughObjects = 2000, 16
	// mostRecent and mostRepeated bound the entries in a memo's sets.
	mostRecent, mostRepeated = 1 << 19, 1 << 20
)

// find returns the entry with the hash that matches, or nil data. It makes a repeated entry strong
// if that, at size bytes, keeps the memo within the interner's budget.
func (m *memo[K]) find(in *interner, hash uint64, size int, matches func(K, *byte) bool) (key K, data *byte, isRepeated bool) {
	tag := tagOf(hash)
	s, data := m.repeated.find(tag, matches)
	if s == nil {
		if s, data = m.recent.find(tag, matches); s == nil {
			return key, nil, false
		} else if s.object == in.object || m.repeated.used == mostRepeated {
			return s.key, data, false
		}
		s = m.repeated.add(slot[K]{tag: tag, key: s.key, weak: s.weak})
	}
	if s.seen = true; s.strong == nil {
		if s.strong = data; m.held+size > in.budget {
			s.weaken()
		} else {
			m.held += size
		}
	}
	return s.key, data, true
}

// add takes an entry that find has not found.
func (m *memo[K]) add(in *interner, hash uint64, key K, data *byte) {
	if m.recent.used < mostRecent {
		m.recent.add(slot[K]{tag: tagOf(hash), object: in.object, key: key, strong: data})
	}
}

// endObject follows each object. In an unsorted list an object's siblings are far away, so
// recent entries last for as long as there is room.
func (m *memo[K]) endObject(inUnsortedList bool) {
	if m.objects++; m.recent.used == mostRecent || !inUnsortedList && m.recent.used > enoughRecent && m.objects >= enoughObjects {
		m.forgetRecent(inUnsortedList)
	}
}

func (m *memo[K]) forgetRecent(inUnsortedList bool) {
	if m.objects, m.recent.used = 0, 0; !inUnsortedList && len(m.recent.slots) > 4*enoughRecent {
		m.recent.slots = nil
	}
	clear(m.recent.slots)
}

// age forgets the repeated entries that have not been seen since the last call.
func (m *memo[K]) age() {
	m.repeated.retain(func(s *slot[K]) bool { return s.seen })
	for i := range m.repeated.slots {
		m.repeated.slots[i].seen = false
	}
}

// release makes every entry weak, and forgets those whose values have been collected.
func (m *memo[K]) release() {
	if m.held = 0; m.recent.used > 4*enoughRecent {
		m.forgetRecent(false) // Weak pointers to all of an unsorted list would cost too much.
	}
	for _, set := range [...]*hashSet[K]{&m.recent, &m.repeated} {
		var strong []*slot[K]
		for i := range set.slots {
			if set.slots[i].strong != nil {
				strong = append(strong, &set.slots[i])
			}
		}
		// The runtime lists a page's weak pointers by address, and searches that list to add one.
		// From the highest address down, that takes a twentieth of the time.
		slices.SortFunc(strong, func(a, b *slot[K]) int {
			return cmp.Compare(layout.Of(b.strong).Address(), layout.Of(a.strong).Address())
		})
		for _, s := range strong {
			s.weaken()
		}
		set.retain((*slot[K]).isAlive)
	}
}

// hashSet is open addressing on a hash that the caller has, which a map would work out again for
// each of a memo's sets, and again to grow.
type hashSet[K any] struct {
	slots []slot[K]
	used  int
}

type slot[K any] struct {
	strong *byte
	weak   weak.Pointer[byte]
	// tag is part of the hash, or 0 in an empty slot.
	tag uint32
	// seen says that a repeated entry was found since the memo last aged.
	seen bool
	// object is the interner's number for the object that a recent entry is from.
	object uint8
	key    K
}

// data returns nil if the value has been collected.
func (s *slot[K]) data() *byte {
	if s.strong != nil {
		return s.strong
	}
	return s.weak.Value()
}

func (s *slot[K]) isAlive() bool { return s.data() != nil }

func (s *slot[K]) weaken() {
	if s.weak == (weak.Pointer[byte]{}) {
		s.weak = weak.Make(s.strong)
	}
	s.strong = nil
}

func tagOf(hash uint64) uint32 { return uint32(hash) | 1 }

// home is where the search for a tag begins.
func (h *hashSet[K]) home(tag uint32) int {
	at, _ := bits.Mul32(tag, uint32(len(h.slots)))
	return int(at)
}

func (h *hashSet[K]) find(tag uint32, matches func(K, *byte) bool) (*slot[K], *byte) {
	if h.used == 0 {
		return nil, nil
	}
	for at := h.home(tag); h.slots[at].tag != 0; {
		if s := &h.slots[at]; s.tag == tag {
			if data := s.data(); data != nil && matches(s.key, data) {
				return s, data
			}
		}
		if at++; at == len(h.slots) {
			at = 0
		}
	}
	return nil, nil
}

// add returns the entry's slot, which is valid until the set next changes.
func (h *hashSet[K]) add(s slot[K]) *slot[K] {
	if 10*h.used >= 7*len(h.slots) {
		isAlive := (*slot[K]).isAlive
		h.rebuild(h.count(isAlive), isAlive)
	}
	h.used++
	at := h.home(s.tag)
	for h.slots[at].tag != 0 {
		if at++; at == len(h.slots) {
			at = 0
		}
	}
	h.slots[at] = s
	return &h.slots[at]
}

// retain calls keep for every entry. It drops the rejected ones only if they are at least an
// eighth of all, since that takes a new array.
func (h *hashSet[K]) retain(keep func(*slot[K]) bool) {
	if kept := h.count(keep); 8*kept < 7*h.used {
		h.rebuild(kept, keep)
	}
}

func (h *hashSet[K]) count(keep func(*slot[K]) bool) (kept int) {
	for i := range h.slots {
		if s := &h.slots[i]; s.tag != 0 && keep(s) {
			kept++
		}
	}
	return kept
}

// rebuild moves at most count entries to a new array. That has its final size from the start:
// entries come in the order of their tags, and would pile up at the front of a growing one.
func (h *hashSet[K]) rebuild(count int, keep func(*slot[K]) bool) {
	old := h.slots
	*h = hashSet[K]{slots: make([]slot[K], 16+2*count)}
	for i := range old {
		if s := &old[i]; s.tag != 0 && keep(s) {
			h.add(*s)
		}
	}
}
