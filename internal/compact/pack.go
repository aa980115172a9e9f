package compact

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Packed bytes are a series of steps, each of which appends to the output:
//
//	uvarint  a number of literal bytes, and those bytes. The last step ends here.
//	uvarint  a number of bytes to copy, times two, plus 1 if they are from the output itself
//	uvarint  from the output, how far back they begin; or else
//	varint   from the base, how far they begin from where they would if nothing had moved since the last such copy
//
// Siblings differ in names, times and addresses, which seldom move what follows. So most steps take three bytes
// and the literal, which is half of what a general compressor with a dictionary needs.

const (
	// minFound is the shortest copy of bytes that have moved. Of others, four are enough.
	minFound = 6
	// baseStride is how far apart the positions in a base are that can be found. A copy extends backwards from there.
	baseStride = 4
)

// packer packs one object's bytes at a time.
type packer struct {
	packed []byte
	// seen has positions by the hash of the bytes there. Those in the input follow those in the base.
	seen []uint32
}

func load64(b []byte, at int) uint64 { return binary.LittleEndian.Uint64(b[at:]) }

// hashOf takes the first minFound bytes of a word.
func hashOf(word uint64, shift uint) uint64 {
	return (word << (64 - 8*minFound) * 0x9e3779b97f4a7c15) >> (shift & 63)
}

// commonPrefix returns how many bytes a and b begin with alike.
func commonPrefix(a, b []byte) (n int) {
	for limit := min(len(a), len(b)); n < limit; n++ {
		for ; n+8 <= limit; n += 8 {
			if difference := load64(a, n) ^ load64(b, n); difference != 0 {
				return n + bits.TrailingZeros64(difference)/8
			}
		}
		if n == limit || a[n] != b[n] {
			break
		}
	}
	return n
}

// index fills p.seen with a base, and returns the shift for hashOf. The work is bounded by the input's size, not the base's.
func (p *packer) index(base []byte, inputSize int) (shift uint) {
	base = base[:min(len(base), 4*inputSize)]
	width := min(bits.Len(uint(len(base)/baseStride+inputSize/4+64)), 18)
	p.seen, shift = slices.Grow(p.seen[:0], 1<<width)[:1<<width], uint(64-width)
	seen := p.seen
	clear(seen)
	for at := 0; at+8 <= len(base); at += baseStride {
		seen[hashOf(load64(base, at), shift)] = uint32(at)
	}
	return shift
}

// pack returns input as its difference from base. The result is valid until the next call.
func (p *packer) pack(base, input []byte) []byte {
	shift := p.index(base, len(input))
	packed, seen := p.packed[:0], p.seen
	// The bytes from literal to at have no copy yet. moved is how far the last copy's place in the base was from its place in the input.
	var literal, moved int
	for at := 0; at+8 <= len(input); {
		word, source, from, own := load64(input, at), base, at+moved, 0
		if from+8 > len(base) || uint32(load64(base, from)) != uint32(word) {
			slot := &seen[hashOf(word, shift)]
			from, *slot = int(*slot), uint32(len(base)+at)
			if from >= len(base) {
				source, from, own = input, from-len(base), 1
			}
			if from+8 > len(source) || (load64(source, from)^word)<<(64-8*minFound) != 0 || own == 1 && from == at {
				at += 1 + (at-literal)>>6 // It hurries through what does not repeat.
				continue
			}
		}
		for at > literal && from > 0 && source[from-1] == input[at-1] {
			at, from = at-1, from-1
		}
		n := commonPrefix(source[from:], input[at:])
		packed = append(binary.AppendUvarint(packed, uint64(at-literal)), input[literal:at]...)
		packed = binary.AppendUvarint(packed, uint64(n<<1|own))
		if own == 1 {
			packed = binary.AppendUvarint(packed, uint64(at-from))
		} else {
			packed, moved = binary.AppendVarint(packed, int64(from-at-moved)), from-at
		}
		at += n
		literal = at
	}
	p.packed = append(binary.AppendUvarint(packed, uint64(len(input)-literal)), input[literal:]...)
	return p.packed
}

// word is what unpack copies in place of fewer bytes, wherever there is room. That takes no call, and the next step overwrites the excess.
type word = [32]byte

// unpack returns the size bytes that were packed against base. It reuses buffer.
func unpack(buffer, base, packed []byte, size int) []byte {
	output := slices.Grow(buffer[:0], size+len(word{}))[:size+len(word{})]
	for at, step, moved := 0, 0, 0; ; {
		var n, distance int
		n, step = uvarint(packed, step)
		put(output[at:], packed[step:], n)
		if at, step = at+n, step+n; step == len(packed) {
			return output[:size]
		}
		n, step = uvarint(packed, step)
		distance, step = uvarint(packed, step)
		switch own, n := n&1 == 1, n>>1; {
		case !own:
			moved += distance>>1 ^ -(distance & 1)
			put(output[at:], base[at+moved:], n)
		case distance >= n:
			put(output[at:], output[at-distance:], n)
		default: // The copy overlaps its own result.
			for done := 0; done < n; {
				done += copy(output[at+done:at+n], output[at-distance:at+done])
			}
		}
		at += n >> 1
	}
}

func put(to, from []byte, n int) {
	if n <= len(word{}) && len(from) >= len(word{}) {
		copied := word(from)
		*(*word)(to) = copied
	} else {
		copy(to[:n], from)
	}
}

// uvarint returns the number that begins at a position, and the position after it. It is small enough to be inlined.
func uvarint(data []byte, at int) (n, next int) {
	for shift := 0; ; shift += 7 {
		b := data[at]
		n, at = n|int(b&0x7f)<<(shift&63), at+1
		if b < 0x80 {
			return n, at
		}
	}
}
