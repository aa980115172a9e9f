package wire

import (
	"hash/maphash"
	"sync/atomic"
)

// shapeID tells apart the ways in which the same bytes can be decoded.
type shapeID uint64

var lastShape atomic.Uint64

func newShapeID() shapeID { return shapeID(lastShape.Add(1)) }

// partKey is a 128-bit hash of a part's encoding, and of its shape. Its seeds are random in each
// process and nothing that depends on them is ever sent, so no input can be made to collide.
type partKey [2]uint64

var partSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func keyOfPart(shape shapeID, encoded []byte) partKey {
	const odd = 0x9e3779b97f4a7c15
	return partKey{maphash.Bytes(partSeeds[0], encoded) + uint64(shape)*odd, maphash.Bytes(partSeeds[1], encoded)}
}

// partTable has maps, slices and pointers, of any type.
type partTable struct {
	// recent is nil until a part is put, and then has wanted slots.
	recent  []partSlot
	wanted  int
	repeats repeats[partKey, any]
}

type partSlot struct {
	key  partKey
	part any
	mark uint32
}

func (t *partTable) growTo(slots int) { t.wanted = slots }

func (t *partTable) slotFor(key partKey) *partSlot {
	if len(t.recent) < t.wanted {
		old := t.recent
		t.recent = make([]partSlot, slotsFor(t.wanted))
		for _, slot := range old {
			if slot.part != nil {
				*t.slotFor(slot.key) = slot
			}
		}
	}
	return &t.recent[key[0]&uint64(len(t.recent)-1)]
}

// get returns nil if it has no such part.
func (t *partTable) get(key partKey) any {
	slot := t.slotFor(key)
	if slot.key != key || slot.part == nil {
		if known := t.repeats.current[key]; known != nil {
			*slot = partSlot{key, known, t.repeats.mark()}
			return known
		}
		known := t.repeats.previous[key]
		if known == nil {
			return nil
		}
		*slot = partSlot{key: key, part: known}
	}
	if slot.mark != t.repeats.mark() {
		slot.mark = t.repeats.mark()
		t.repeats.put(key, slot.part)
	}
	return slot.part
}

func (t *partTable) put(key partKey, part any) { *t.slotFor(key) = partSlot{key: key, part: part} }
