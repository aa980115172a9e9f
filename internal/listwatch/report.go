package listwatch

import (
	"errors"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Some programs exit in their error handler, or count its calls. So it gets no error that
// client-go would keep from it, and is called no more often.

// silentRetries is how often client-go's REST client repeats a request before
// an error handler hears of it.
const silentRetries = 10

// reports reports whether client-go would pass the error to an informer's error handler.
func (p plan) reports(o outcome) bool {
	if (asksForDelay(o.err) || brokenConnection(o.err)) && p.failures < silentRetries {
		return false
	}
	if p.tuning.accepts(o.err) {
		return false
	}
	switch o.step {
	case pagedList, asking:
		return true
	case watching:
		return !o.opened && !notAboutTheRequest(o.err) && !utilnet.IsTimeout(o.err) &&
			!brokenConnection(o.err) && classify(o.err) != interrupted &&
			!errors.Is(o.err, errRestored) && !errors.Is(o.err, errUnanswered) && !errors.Is(o.err, errOverdue)
	default:
		return false
	}
}

// reportHistory spaces the calls of the error handler as client-go's back-off does. Attempts
// can be closer together, since an outage is tried often.
type reportHistory struct {
	count     int
	sinceLast time.Duration
}

// admit reports whether it is time to pass on another error, and returns the new history.
func (h reportHistory) admit(inOutage bool, tuning Tuning) (reportHistory, bool) {
	if h.count == 0 || h.sinceLast > max(backoffWindow, 4*tuning.maxDelay()) {
		return reportHistory{count: 1}, true
	}
	gap := tuning.errorDelay(h.count - 1)
	if inOutage {
		gap *= 2 // That is the longest that client-go's jitter makes it.
	}
	if h.sinceLast < gap {
		return h, false
	}
	return reportHistory{count: h.count + 1}, true
}
