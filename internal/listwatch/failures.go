package listwatch

import (
	"sync/atomic"

	"github.com/safeinformer/safeinformer/internal/retry"
)

// Failures counts the lists, watches and freshness proofs that have failed, by reason. Loops that
// share one add to it, so the counts outlast any of them. The zero value is ready for use.
type Failures struct{ counts [retry.Reasons]atomic.Int64 }

// Add counts one failure. On a nil receiver it does nothing.
func (f *Failures) Add(err error) {
	if f != nil {
		f.counts[retry.ReasonFor(err)].Add(1)
	}
}

// ByReason returns the counts that are not zero, by the names of their reasons.
func (f *Failures) ByReason() (counts map[string]int) {
	for reason := range retry.Reasons {
		if n := f.counts[reason].Load(); n > 0 {
			if counts == nil {
				counts = map[string]int{}
			}
			counts[reason.String()] = int(n)
		}
	}
	return counts
}
