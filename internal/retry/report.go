package retry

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
func (p Plan) reports(o Outcome) bool {
	if (asksForDelay(o.Err) || brokenConnection(o.Err)) && p.failures < silentRetries {
		return false
	}
	if p.Policy.Accepts(o.Err) {
		return false
	}
	switch o.Step {
	case PagedList, Ask:
		return true
	case Watch:
		return !o.Opened && !notAboutTheRequest(o.Err) && !utilnet.IsTimeout(o.Err) &&
			!brokenConnection(o.Err) && Classify(o.Err) != Interrupted &&
			!errors.Is(o.Err, ErrRestored) && !errors.Is(o.Err, ErrUnanswered) && !errors.Is(o.Err, ErrOverdue)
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
func (h reportHistory) admit(inOutage bool, policy Policy) (reportHistory, bool) {
	if h.count == 0 || h.sinceLast > max(BackoffWindow, 4*policy.maxDelay()) {
		return reportHistory{count: 1}, true
	}
	gap := policy.ErrorDelay(h.count - 1)
	if inOutage {
		gap *= 2 // That is the longest that client-go's jitter makes it.
	}
	if h.sinceLast < gap {
		return h, false
	}
	return reportHistory{count: h.count + 1}, true
}
