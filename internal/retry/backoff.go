package retry

import (
	"cmp"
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

// Policy is the program's settings for failures. The zero value has the defaults.
type Policy struct {
	// FirstDelay is the back-off after an error reply, and MaxDelay the most that it doubles to.
	FirstDelay, MaxDelay time.Duration
	// Optional makes a 404 count as an answer, and OptionalNamespace a 403.
	Optional, OptionalNamespace bool
}

func (p Policy) maxDelay() time.Duration { return cmp.Or(p.MaxDelay, maxDelay) }

// ErrorDelay returns the shortest back-off after an error reply that follows so many others.
func (p Policy) ErrorDelay(earlier int) time.Duration {
	delay := cmp.Or(p.FirstDelay, firstErrorDelay)
	for n := 0; n < earlier && delay < p.maxDelay(); n++ {
		delay *= 2
	}
	return min(delay, p.maxDelay())
}

// Backoff is the history of a series of failures. The zero value has none.
type Backoff struct {
	errors int           // error replies
	outage time.Duration // how long the server has been unreachable
}

// After returns the new history and the delay that follow a failed attempt.
// jitter is in [0, 1).
//
// A server that answers with errors may be overloaded, so the delay doubles, as
// in client-go. Trying one that does not answer costs it nothing, so the delay
// stays a small part of the outage, and recovery is quick.
func (b Backoff) After(err error, lasted time.Duration, policy Policy, jitter float64) (Backoff, time.Duration) {
	most := policy.maxDelay()
	if policy.Optional && Classify(err) == Missing {
		most = min(most, maxAbsentDelay)
	}
	if Classify(err) == Unreachable {
		b.outage += lasted
		delay := min(max(Stretch(b.outage/16, jitter), minOutageDelay), most)
		b.outage += delay
		return b, delay
	}
	delay := Stretch(min(policy.ErrorDelay(b.errors), most), jitter)
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		delay = max(delay, time.Duration(seconds)*time.Second)
	}
	return Backoff{errors: b.errors + 1}, delay
}

// Stretch returns a duration between d and twice d.
func Stretch(d time.Duration, jitter float64) time.Duration {
	return d + time.Duration(jitter*float64(d))
}
