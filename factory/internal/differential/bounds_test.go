package differential

import (
	"fmt"
	"time"

	"k8s.io/client-go/rest"
)

// client-go's back-off begins at firstBackoff and doubles up to longestBackoff. Its jitter
// makes each delay one to two times that.
const (
	firstBackoff   = 800 * time.Millisecond
	longestBackoff = 30 * time.Second
)

// immaterial is how much longer a cache may be stale without anyone minding.
const immaterial = 500 * time.Millisecond

// expectations say how to judge an episode. The zero value fits one in which client-go
// never backs off, so that its figures are the same in every run.
type expectations struct {
	// backsOff says that client-go's back-off, and so its jitter, decides some of its figures.
	backsOff bool
	// endless says that it backs off through the calm too.
	endless bool
	// erratic says that the fault changes as it goes, so that jitter also decides which
	// replies a library meets.
	erratic bool
	// calm, if set, replaces the constant.
	calm time.Duration

	allow []allowance

	// These are promised whatever client-go does.
	right         bool
	recoverWithin time.Duration
	sharedChecks  bool // no more checks for 100 streams than mostSharedChecks
	verifies      bool // but for one list of metadata by each stream, where client-go relists
}

// mostSharedChecks allows for a question, a second one if the first was not enough, and
// one repeat of each for the streams that came too late to share it.
const mostSharedChecks = 4

// attempts returns how many begin within d, if each delay is stretched by jitter.
func attempts(d time.Duration, jitter int) (n int) {
	for delay := firstBackoff; d >= 0; delay = min(2*delay, longestBackoff) {
		n++
		d -= time.Duration(jitter) * delay
	}
	return n
}

// trouble returns for how long client-go may be backing off.
func (e episode) trouble() (d time.Duration) {
	for _, p := range e.phases {
		d += p.lasts
	}
	if e.endless {
		d += calm
	}
	return d
}

// mostAttempts returns how many a stream can make: with no delay stretched, and one more
// after the fault.
func (e episode) mostAttempts() int { return attempts(e.trouble(), 1) + 1 }

// longestDelay returns the longest back-off that can begin within the fault.
func (e episode) longestDelay() time.Duration {
	return 2 * min(e.trouble()+firstBackoff, longestBackoff)
}

// jittered returns the worst figures that client-go could have had, given those of one run.
func (e episode) jittered(sample figures, streams int) figures {
	mostAttempts := streams * e.mostAttempts()
	if e.erratic {
		// One run says nothing of another. The last delay may be followed by a 410, and one more.
		return figures{
			stale: e.trouble() + 3*e.longestDelay(),
			lists: mostAttempts, tokens: mostAttempts, reports: mostAttempts, refusals: 2 * mostAttempts,
		}
	}

	// What client-go did not do once in a steady fault, it never does.
	atMost := func(sampled, bound int) int {
		if sampled == 0 {
			return 0
		}
		return max(sampled, bound)
	}
	spread := mostAttempts - streams*attempts(e.trouble(), 2)
	return figures{
		wrong:  sample.wrong,
		stale:  sample.stale + e.longestDelay(),
		lists:  atMost(sample.lists, sample.lists+spread),
		tokens: atMost(sample.tokens, sample.tokens+spread),
		// These are bounded by the back-off alone, although client-go's wait for tokens can
		// lower them. An attempt may be refused a streamed list, and then a list or a watch.
		reports:  atMost(sample.reports, mostAttempts),
		refusals: atMost(sample.refusals+min(sample.lists, 1), 2*mostAttempts),
	}
}

// bounds returns the worst figures that we may have, given client-go's.
func (e episode) bounds(theirs figures, streams int) figures {
	most := theirs
	if e.backsOff {
		most = e.jittered(theirs, streams)
	}
	for _, a := range e.allow {
		a.widen(&most, e, streams)
	}
	if e.backsOff && most.tokens > 0 {
		// Jitter also decides a stream's place in the limiter's queue.
		most.stale += time.Duration(streams) * time.Second / time.Duration(rest.DefaultQPS)
	}
	most.stale += immaterial
	return most
}

// judge returns the ways in which our figures are worse than they may be.
func (e episode) judge(ours, theirs figures, streams int) (faults []string) {
	most := e.bounds(theirs, streams)
	failIf := func(worse bool, format string, args ...any) {
		if worse {
			faults = append(faults, fmt.Sprintf(format, args...))
		}
	}
	failIf(ours.wrong && (e.right || !most.wrong), "the cache is wrong")
	failIf(ours.stale > most.stale, "stale for %v, want at most %v", ours.stale, most.stale)
	failIf(ours.lists > most.lists, "%d full lists, want at most %d", ours.lists, most.lists)
	failIf(ours.refusals > most.refusals, "%d refused requests, want at most %d", ours.refusals, most.refusals)
	failIf(ours.tokens > most.tokens, "%d limiter tokens, want at most %d", ours.tokens, most.tokens)
	failIf(ours.reports > most.reports, "%d calls of the error handler, want at most %d", ours.reports, most.reports)
	failIf(e.recoverWithin > 0 && ours.recovery > e.recoverWithin, "recovered in %v, want at most %v", ours.recovery, e.recoverWithin)
	if most.checks = mostSharedChecks; e.verifies {
		most.checks += streams
	}
	failIf(e.sharedChecks && ours.checks > most.checks, "%d checks, want at most %d", ours.checks, most.checks)
	return faults
}
