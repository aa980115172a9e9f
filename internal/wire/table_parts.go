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

// part is a map, a slice or a pointer, of any type.
type part struct {
	key   partKey
	value any
}

// part returns nil if the table has none for the key.
func (t *Table) part(key partKey) any {
	if known := t.parts.find(key[0], func(known *part) bool { return known.key == key }); known != nil {
		return known.value
	}
	return nil
}

func (t *Table) addPart(key partKey, value any) { t.parts.add(key[0], part{key, value}) }
