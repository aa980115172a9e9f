package sharedinformer

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// ErrOverdue is in the error of a [Reload.Prepare] whose new streams did not catch up
// within the barrier's limit.
var ErrOverdue = errors.New("the new streams did not catch up in time")

// overdue is ErrOverdue, with the text of what held the streams up.
type overdue struct{ error }

func (o overdue) Unwrap() []error { return []error{ErrOverdue, o.error} }

// Barrier keeps the informers of one reload from pausing any stream until all of them
// have synced their new ones, which may take any time.
type Barrier struct {
	notBefore  time.Time
	pauseLimit time.Duration
	absent     atomic.Int64
	complete   chan struct{}
}

// NewBarrier returns a barrier for one call of [Reload.Prepare] by each of the informers.
// It opens no sooner than delay from now, and streams are then paused for at most pauseLimit.
func NewBarrier(informers int, delay, pauseLimit time.Duration) *Barrier {
	b := &Barrier{notBefore: time.Now().Add(delay), pauseLimit: pauseLimit, complete: make(chan struct{})}
	b.absent.Store(int64(informers))
	return b
}

func (b *Barrier) arrive() {
	if b.absent.Add(-1) == 0 {
		close(b.complete)
	}
}

// wait reports whether the barrier opened, before ctx ended or giveUp was closed.
func (b *Barrier) wait(ctx context.Context, giveUp <-chan struct{}) bool {
	var open <-chan time.Time
	for complete := b.complete; ; complete = nil {
		select {
		case <-complete:
			// In a synctest bubble, timers that are due at once can crash Go's race detector.
			left := time.Until(b.notBefore)
			if left <= 0 {
				return true
			}
			open = time.After(left)
		case <-open:
			return true
		case <-giveUp:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
