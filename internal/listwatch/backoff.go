package listwatch

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	firstErrorDelay = 800 * time.Millisecond
	minOutageDelay  = 250 * time.Millisecond
	maxDelay        = 30 * time.Second
	// maxAbsentDelay caps the back-off for an optional resource that is not there.
	maxAbsentDelay = 5 * time.Second
)

func (t Tuning) firstDelay() time.Duration { return cmp.Or(t.FirstDelay, firstErrorDelay) }
func (t Tuning) maxDelay() time.Duration   { return cmp.Or(t.MaxDelay, maxDelay) }

// errorDelay returns the shortest back-off after an error reply that follows so many others.
func (t Tuning) errorDelay(earlier int) time.Duration {
	delay := t.firstDelay()
	for n := 0; n < earlier && delay < t.maxDelay(); n++ {
		delay *= 2
	}
	return min(delay, t.maxDelay())
}

// backoff is the history of a series of failures. The zero value has none.
type backoff struct {
	errors int           // error replies
	outage time.Duration // how long the server has been unreachable
}

// after returns the new history and the delay that follow a failed attempt.
// jitter is in [0, 1).
//
// A server that answers with errors may be overloaded, so the delay doubles, as
// in client-go. Trying one that does not answer costs it nothing, so the delay
// stays a small part of the outage, and recovery is quick.
func (b backoff) after(err error, lasted time.Duration, tuning Tuning, jitter float64) (backoff, time.Duration) {
	most := tuning.maxDelay()
	if tuning.Optional && classify(err) == missing {
		most = min(most, maxAbsentDelay)
	}
	if classify(err) == unreachable {
		b.outage += lasted
		delay := min(max(stretch(b.outage/16, jitter), minOutageDelay), most)
		b.outage += delay
		return b, delay
	}
	delay := stretch(min(tuning.errorDelay(b.errors), most), jitter)
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		delay = max(delay, time.Duration(seconds)*time.Second)
	}
	return backoff{errors: b.errors + 1}, delay
}

// stretch returns a duration between d and twice d.
func stretch(d time.Duration, jitter float64) time.Duration {
	return d + time.Duration(jitter*float64(d))
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
