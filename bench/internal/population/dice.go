package population

import (
	"math/rand/v2"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// dice makes up values. The same seed gives the same ones.
type dice struct {
	*rand.Rand
	// alien replaces the words and numbers that workloads usually have in common.
	alien bool
}

func newDice(seed, stream int, alien bool) dice {
	return dice{rand.New(rand.NewPCG(uint64(seed), uint64(stream))), alien}
}

func (d dice) text(alphabet string, n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = alphabet[d.IntN(len(alphabet))]
	}
	return string(text)
}

func (d dice) hex(n int) string              { return d.text("0123456789abcdef", n) }
func (d dice) suffix(n int) string           { return d.text("bcdfghjklmnpqrstvwxz2456789", n) }
func (d dice) chance(percent int) bool       { return d.IntN(100) < percent }
func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// word returns the usual word, or an alien's own.
func (d dice) word(usual string) string {
	if d.alien {
		return d.suffix(max(len(usual), 5))
	}
	return usual
}

// number returns one of the usual numbers, or an alien's own.
func (d dice) number(usual ...int) int {
	if d.alien {
		return 1 + d.IntN(60_000)
	}
	return usual[d.IntN(len(usual))]
}

func (d dice) uid() types.UID {
	return types.UID(d.hex(8) + "-" + d.hex(4) + "-4" + d.hex(3) + "-" + d.text("89ab", 1) + d.hex(3) + "-" + d.hex(12))
}

func (d dice) time() metav1.Time { return metav1.Unix(1_780_000_000+d.Int64N(10_000_000), 0) }

func after(t metav1.Time, seconds int) metav1.Time { return metav1.Unix(t.Unix()+int64(seconds), 0) }

func digest(text string) string {
	seed := 0
	for _, c := range text {
		seed = seed*131 + int(c)
	}
	return newDice(seed, 11, false).hex(64)
}
