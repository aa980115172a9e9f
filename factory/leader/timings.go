package leader

import (
	"fmt"
	"math"
	"time"

	"k8s.io/client-go/tools/leaderelection"
)

const (
	// longestMadeStopTime is the stop time of the default timings.
	longestMadeStopTime = 3 * time.Second
	// shortestLease is the least that keeps a rival waiting, since client-go notices one
	// renewal a second at most.
	shortestLease = 2 * time.Second
)

// checkTimings has client-go's rules.
func (c *Config) checkTimings() error {
	lease, renew, retry := c.LeaseDuration, c.RenewDeadline, c.RetryPeriod
	switch {
	case retry < 0:
		return fmt.Errorf("RetryPeriod (%v) is negative", retry)
	case renew < 0:
		return fmt.Errorf("RenewDeadline (%v) is negative", renew)
	case !allowsRetry(renew, retry):
		return fmt.Errorf("RenewDeadline (%v) must be longer than %v times RetryPeriod (%v)", renew, leaderelection.JitterFactor, retry)
	case lease <= renew:
		return fmt.Errorf("LeaseDuration (%v) must be longer than RenewDeadline (%v)", lease, renew)
	}
	return nil
}

// requestTimeout lets one request hang, and leaves time for another. With less than a
// second, a new connection might never be made in time.
func (c *Config) requestTimeout() time.Duration { return max(c.RenewDeadline/2, time.Second) }

// allowsRetry is client-go's rule, with its rounding.
func allowsRetry(renew, retry time.Duration) bool {
	return renew > time.Duration(leaderelection.JitterFactor*float64(retry))
}

// fitTimings turns valid timings into the ones to run with, which have a lease of
// whole seconds and a stop time above zero. It returns a log message for each change
// that the caller would not expect.
func (c *Config) fitTimings() (changes []string) {
	if c.LeaseDuration < shortestLease {
		c.LeaseDuration = shortestLease
		changes = append(changes, "LeaseDuration was raised to 2s, because other replicas notice one renewal a second at most")
	}
	// Rivals go by the Lease, in which client-go stores whole seconds, rounded down.
	c.LeaseDuration = min(c.LeaseDuration.Truncate(time.Second), math.MaxInt32*time.Second)
	if c.LeaseDuration-c.RenewDeadline > c.RetryPeriod {
		return changes
	}
	cancelAfter := c.LeaseDuration - min(c.LeaseDuration/5, longestMadeStopTime)
	if !allowsRetry(cancelAfter-c.RetryPeriod, c.RetryPeriod) {
		// The renewal would be due so late that one failure, or none, ended the term.
		c.RetryPeriod = cancelAfter / 3
	}
	c.RenewDeadline = cancelAfter - c.RetryPeriod
	return append(changes, "The timings leave work no time to stop, so a term that cannot be renewed is cancelled earlier; "+
		"to choose when, make LeaseDuration longer than RenewDeadline plus RetryPeriod")
}
