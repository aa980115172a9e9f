package delivery

import (
	"context"
	"time"
)

const (
	// burstBatch is how many notifications of a burst wake a handler.
	burstBatch = 128
	// burstDelay is how long it waits for that many.
	burstDelay = time.Millisecond
)

// sleep is what a handler's goroutine is waiting for.
type sleep uint8

const (
	awake sleep = iota
	untilAny
	untilBatch
)

// batchWaker wakes a handler's goroutine. Doing that for each event would cost more than the
// rest of its delivery. So in a burst the goroutine waits for a batch, for the end of
// the burst or for burstDelay, whichever comes first.
//
// The registration's mu guards every method but wait.
type batchWaker struct {
	woken chan struct{}
	sleep sleep
	// more says that the last notification is to be followed at once.
	more bool
}

func newBatchWaker() batchWaker { return batchWaker{woken: make(chan struct{}, 1)} }

// batchSize stays well below a backlog's bound, so that waiting for a batch makes no updates merge.
func batchSize(bound int) int {
	if bound < 0 {
		return burstBatch
	}
	return min(burstBatch, bound/16)
}

// queued wakes the goroutine if the backlog's length calls for it.
func (b *batchWaker) queued(length, bound int, more bool) {
	b.more = more
	enough := b.sleep == untilAny || !more || length >= batchSize(bound)
	if b.sleep != awake && length > 0 && enough {
		b.wake()
	}
}

func (b *batchWaker) wake() {
	b.sleep = awake
	select {
	case b.woken <- struct{}{}:
	default:
	}
}

// looked notes whether the goroutine found a notification, and returns how it is to wait.
func (b *batchWaker) looked(found bool) sleep {
	switch {
	case found:
		b.sleep = awake
	case b.more:
		b.sleep, b.more = untilBatch, false
	default:
		b.sleep = untilAny
	}
	return b.sleep
}

// wait reports whether it gave up on a batch.
func (b *batchWaker) wait(ctx context.Context, how sleep) bool {
	var overdue <-chan time.Time
	if how == untilBatch {
		timer := time.NewTimer(burstDelay)
		defer timer.Stop()
		overdue = timer.C
	}
	select {
	case <-b.woken:
	case <-overdue:
		return true
	case <-ctx.Done():
	}
	return false
}
