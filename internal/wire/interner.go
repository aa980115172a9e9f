package wire

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"reflect"
	"sync/atomic"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// interner looks the strings and parts of one object up in a table.
type interner struct {
	table *Table
	// off says that nothing is looked up.
	off   bool
	share Sharing
	// budget is how many bytes of repeated entries each memo may keep alive.
	budget         int
	inUnsortedList bool
	// object differs from that of the last few objects.
	object uint8
	// cache may be nil.
	cache *stringCache
	// cacheOnlyUpTo is the length of the longest string that is looked up in cache alone.
	cacheOnlyUpTo int
	// chunk is what this object's next strings are cut from, if it shares nothing.
	chunk []byte
	// private counts the values so far that objects must not share. A part that has one is not shared.
	private int
}

// stringCache has the latest repeated strings, and spares most lookups the table and its lock.
type stringCache struct {
	generation int
	// objects counts those that it has been lent for.
	objects int
	// Each place has two strings, so that a name that comes once does not push out one that every object has.
	plain      [512]struct{ found, added string }
	boxed      [512]any
	quantities quantityCache
}

// longestNotWorthFinding returns the length up to which the table should not be searched for a protobuf
// string. A search of a large table misses the processor's cache, and a short string saves few bytes.
// In a burst of Pods, leaving those to c costs 2% more heap and saves a fifth of the decoding. A table
// makes new caches every releaseEvery, so at a low rate of events every string is still searched for.
func (c *stringCache) longestNotWorthFinding() int {
	const burst, short = 512, 48
	if c == nil || c.objects < burst {
		return 0
	}
	return short
}

// longestString is the longest that a table takes.
const longestString = 256

var stringSeed = maphash.MakeSeed()

// hashOf hashes data in one pass. maphash.Bytes starts anew every 128 bytes, which takes three times as long.
func hashOf(seed maphash.Seed, data []byte) uint64 {
	return maphash.Comparable(seed, layout.String(data))
}

// placeOf says where a cache has a string that is not empty. It reads only the ends and the middle,
// since strings that collide cost no more than a search of the table.
func placeOf(encoded []byte) uint32 {
	const odd = 0x9e3779b97f4a7c15
	var mixed uint64
	if n := len(encoded); n >= 8 {
		mixed = (binary.LittleEndian.Uint64(encoded)*odd^bits.RotateLeft64(binary.LittleEndian.Uint64(encoded[n/2-4:]), 21))*odd ^ binary.LittleEndian.Uint64(encoded[n-8:])
		mixed ^= mixed >> 32
	} else if n >= 4 {
		mixed = uint64(binary.LittleEndian.Uint32(encoded))<<24 ^ uint64(binary.LittleEndian.Uint32(encoded[n-4:]))
	} else {
		mixed = uint64(encoded[0])<<24 | uint64(encoded[n/2])<<16 | uint64(encoded[n-1])<<8
	}
	return uint32((mixed + uint64(len(encoded))) * odd >> 48)
}

// intern compares contents, so no hash can make it give the wrong string.
func (in *interner) intern(encoded []byte) string {
	switch {
	case len(encoded) <= 1 || len(encoded) > longestString || in.off:
		return string(encoded)
	case in.share == ShareNothing:
		return in.cut(encoded)
	case in.cache == nil:
		return in.findString(encoded, nil)
	}
	pair := &in.cache.plain[placeOf(encoded)%uint32(len(in.cache.plain))]
	switch {
	case pair.found == string(encoded):
	case pair.added == string(encoded):
		pair.found, pair.added = pair.added, pair.found
	case len(encoded) > in.cacheOnlyUpTo:
		return in.findString(encoded, &pair.added)
	default:
		pair.added = string(encoded)
		return pair.added
	}
	return pair.found
}

// cut copies a short string with, as a rule, no allocation. A program that keeps it keeps one chunk alive.
func (in *interner) cut(encoded []byte) string {
	if len(encoded) > cap(in.chunk)-len(in.chunk) {
		in.chunk = make([]byte, 0, 2*longestString)
	}
	in.chunk = append(in.chunk, encoded...)
	return layout.String(in.chunk[len(in.chunk)-len(encoded):])
}

// findString returns the table's string, which it adds if need be. cached may be nil.
func (in *interner) findString(encoded []byte, cached *string) string {
	hash := hashOf(stringSeed, encoded)
	in.table.mu.Lock()
	defer in.table.mu.Unlock()
	if _, data, isRepeated := in.table.strings.find(in, hash, len(encoded), func(length uint16, data *byte) bool {
		return ref{data, int(length)}.asString() == string(encoded)
	}); data != nil {
		known := ref{data, len(encoded)}.asString()
		if isRepeated && cached != nil {
			*cached = known
		}
		return known
	}
	text := string(encoded)
	in.table.strings.add(in, hash, uint16(len(text)), refOfString(text).data)
	return text
}

// internBoxed also saves the allocation that putting a string into an interface takes.
func (in *interner) internBoxed(encoded []byte) any {
	if len(encoded) == 0 || len(encoded) > longestString || in.off {
		return string(encoded)
	} else if in.share == ShareNothing {
		return in.cut(encoded)
	}
	cached := new(any)
	if in.cache != nil {
		if cached = &in.cache.boxed[placeOf(encoded)%uint32(len(in.cache.boxed))]; *cached != nil && (*cached).(string) == string(encoded) {
			return *cached
		}
	}
	hash := hashOf(stringSeed, encoded)
	in.table.mu.Lock()
	defer in.table.mu.Unlock()
	if _, data, isRepeated := in.table.boxed.find(in, hash, len(encoded), func(_ uint16, data *byte) bool {
		return ref{data: data}.asBoxed("").(string) == string(encoded)
	}); data != nil {
		known := ref{data: data}.asBoxed("")
		if isRepeated {
			*cached = known
		}
		return known
	}
	var boxed any = string(encoded)
	in.table.boxed.add(in, hash, uint16(len(encoded)), refOfBoxed(boxed).data)
	return boxed
}

// shapeID tells apart the ways in which the same bytes can be decoded.
type shapeID uint64

var lastShape atomic.Uint64

func newShapeID() shapeID { return shapeID(lastShape.Add(1)) }

// partKey and a slot's tag make a 127-bit hash of a part's encoding, and of its shape. The seeds are
// random in each process and nothing that depends on them is ever sent, so no input can be made to collide.
type partKey struct {
	hash [3]uint32
	// length is that of a slice.
	length uint32
}

var partSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// internPart returns the map, slice or pointer that some bytes are known to give in a shape. If
// there is none it returns a zero ref, after it has called decode and remembered the result.
func (in *interner) internPart(shape shapeID, encoded []byte, decode func() (ref, bool)) (known ref, ok bool) {
	const odd = 0x9e3779b97f4a7c15
	first, second := hashOf(partSeeds[0], encoded)+uint64(shape)*odd, hashOf(partSeeds[1], encoded)
	t, hash := in.table, [3]uint32{uint32(first >> 32), uint32(second), uint32(second >> 32)}
	t.mu.Lock()
	key, data, _ := t.parts.find(in, first, len(encoded), func(key partKey, _ *byte) bool { return key.hash == hash })
	t.mu.Unlock()
	if data != nil {
		return ref{data, int(key.length)}, true
	}
	private := in.private
	part, ok := decode()
	if ok && part.data != nil && in.private == private {
		t.mu.Lock()
		t.parts.add(in, first, partKey{hash, uint32(part.length)}, part.data)
		t.mu.Unlock()
	}
	return ref{}, ok
}

// noteOpaque takes a value that code other than a plan has filled in.
func (in *interner) noteOpaque(v reflect.Value) {
	if in.share == ShareParts && !makeShareable(v, true, 0) {
		in.private++
	}
}
