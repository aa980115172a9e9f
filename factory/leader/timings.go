package leader

import (
	"fmt"
	"math"
	"time"

	"k8s.io/client-go/tools/leaderelection"
)

// longestMadeStopTime is the stop time of the default timings.
const longestMadeStopTime = 3 * time.Second

// checkTimings has client-go's rules, and one more for the shortest lease.
func (c *Config) checkTimings() error {
	lease, renew, retry := c.LeaseDuration, c.RenewDeadline, c.RetryPeriod
	switch {
	case retry < 0:
		return fmt.Errorf("RetryPeriod (%v) is negative", retry)
	case renew < 0:
		return fmt.Errorf("RenewDeadline (%v) is negative", renew)
	case lease < 2*time.Second:
		return fmt.Errorf("LeaseDuration (%v) must be at least 2s, because client-go notices one renewal a second at most", lease)
	case !allowsRetry(renew, retry):
		return fmt.Errorf("RenewDeadline (%v) must be longer than %v times RetryPeriod (%v)", renew, leaderelection.JitterFactor, retry)
	case lease <= renew:
		return fmt.Errorf("LeaseDuration (%v) must be longer than RenewDeadline (%v)", lease, renew)
	}
	return nil
}

// requestTimeout lets one request hang, and leaves time for another.
func (c *Config) requestTimeout() time.Duration { return c.RenewDeadline / 2 }

// allowsRetry is client-go's rule, with its rounding.
func allowsRetry(renew, retry time.Duration) bool {
	return renew > time.Duration(leaderelection.JitterFactor*float64(retry))
}

// fitTimings turns valid timings into the ones to run with, which have a lease of
// whole seconds and a stop time above zero. It reports whether it had to make that time.
func (c *Config) fitTimings() (shortened bool) {
	// Rivals go by the Lease, in which client-go stores whole seconds, rounded down.
	c.LeaseDuration = min(c.LeaseDuration.Truncate(time.Second), math.MaxInt32*time.Second)
	if c.LeaseDuration-c.RenewDeadline > c.RetryPeriod {
		return false
	}
	cancelAfter := c.LeaseDuration - min(c.LeaseDuration/5, longestMadeStopTime)
	if !allowsRetry(cancelAfter-c.RetryPeriod, c.RetryPeriod) {
		// The renewal would be due so late that one failure, or none, ended the term.
		c.RetryPeriod = cancelAfter / 3
	}
	c.RenewDeadline = cancelAfter - c.RetryPeriod
	return true
}
