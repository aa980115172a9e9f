package leader

import "time"

// shortestVisibleTerm is the least that a term lasts after a renewal that rivals notice. The
// next one that they notice can be a second away, and needs time to be answered.
const shortestVisibleTerm = 1250 * time.Millisecond

// renewal is a write of the lease that the server accepted. Its times are from
// before the request, since a rival may have seen the write long before we saw the
// reply.
type renewal struct {
	sent time.Time
	// visible is when a rival may have started to count. client-go compares records
	// with their times cut to whole seconds, so of several writes in one second it
	// may notice only the first.
	visible time.Time
}

// stopTime is how long before the lease expires a term is normally cancelled.
func (c *Config) stopTime() time.Duration {
	return c.LeaseDuration - c.RenewDeadline - c.RetryPeriod
}

// cancelAt is when the term ends unless there is a renewal after r.
func (c *Config) cancelAt(r renewal) time.Time {
	beforeRivals := r.visible.Add(max(c.LeaseDuration-c.stopTime()/2, shortestVisibleTerm))
	return earlier(r.sent.Add(c.RetryPeriod+c.RenewDeadline), beforeRivals)
}

// giveUpAt is when work that was cancelled at the given time counts as stuck. It
// leaves the caller a fifth of the stop time in which to exit.
func (c *Config) giveUpAt(r renewal, cancelled time.Time) time.Time {
	margin := c.stopTime() / 5
	last, usual := r.visible.Add(c.LeaseDuration-margin), cancelled.Add(c.stopTime()-margin)
	switch {
	case cancelled.After(last): // The process was paused, and work has only now been told.
		return usual
	case cancelled.Add(margin).After(last): // Nearly so. This is still before the lease expires.
		return cancelled.Add(margin)
	}
	return earlier(last, usual)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
