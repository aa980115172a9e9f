package compact

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func checkPacking(t rapid.TB, base, input []byte) (size int) {
	packed := new(packer).pack(base, input)
	if got := unpack([]byte("an earlier result"), base, packed, len(input)); !bytes.Equal(got, input) {
		t.Fatalf("against %q, %q was unpacked as %q", base, input, got)
	}
	return len(packed)
}

func FuzzPack(f *testing.F) {
	f.Add([]byte(nil), []byte(nil))
	f.Add([]byte(nil), make([]byte, 100))
	f.Add([]byte("the quick brown fox jumps over the lazy dog"), []byte("a quick brown cat jumps over the lazy, lazy, lazy, lazy dog"))
	f.Fuzz(func(t *testing.T, base, input []byte) { checkPacking(t, base, input) })
}

func TestEditedBytesAreUnpackedEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SliceOfN(rapid.ByteRange(0, rapid.SampledFrom([]byte{1, 255}).Draw(t, "largest")), 0, 400)
		base := text.Draw(t, "base")
		input := slices.Clone(base)
		for range rapid.IntRange(0, 6).Draw(t, "edits") {
			from := rapid.IntRange(0, len(input)).Draw(t, "from")
			to := rapid.IntRange(from, len(input)).Draw(t, "to")
			input = slices.Concat(input[:from], [][]byte{text.Draw(t, "new"), input[from:to], input[:to], nil}[rapid.IntRange(0, 3).Draw(t, "how")], input[to:])
		}
		checkPacking(t, base, input)
	})
}

func TestAChangeCostsLittleMoreThanItsBytes(t *testing.T) {
	base := rapid.SliceOfN(rapid.Byte(), 4000, 4000).Example(1)
	input := slices.Concat(base[:1000], []byte("replaced"), base[1008:2000], []byte("inserted"), base[2000:3000], base[3100:])
	if size := checkPacking(t, base, input); size > 40 {
		t.Errorf("three changes, of 16 new bytes, took %d", size)
	}
}
