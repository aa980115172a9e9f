package wire

import "encoding/binary"

const stringCacheBits = 11

// stringCache lets objects share their recurring strings, which saves both
// allocations and live heap. A new string replaces the one in its slot, so a
// weak hash can cost no more than the saving.
type stringCache [1 << stringCacheBits]string

func (c *stringCache) get(text []byte) string {
	const longest, odd = 128, 0x9e3779b97f4a7c15
	var head, tail uint64
	switch n := len(text); {
	case n <= 1, n > longest:
		return string(text)
	case n >= 8:
		head, tail = binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[n-8:])
	default:
		head, tail = uint64(binary.LittleEndian.Uint16(text))|uint64(text[n/2])<<16, uint64(binary.LittleEndian.Uint16(text[n-2:]))
	}
	slot := &c[((head+uint64(len(text)))*odd^tail)*odd>>(64-stringCacheBits)]
	if *slot != string(text) {
		*slot = string(text)
	}
	return *slot
}
