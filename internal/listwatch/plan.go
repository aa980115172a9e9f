package listwatch

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// step is a way to read from the server.
type step int

const (
	streamedList step = iota
	pagedList
	watching
)

func (s step) String() string {
	return [...]string{"streamed list", "list", "watch"}[s]
}

const (
	// shortWatch is the life below which a watch that brought nothing has failed.
	shortWatch = time.Second
	// longWatch is the life above which a watch was sound, however it ended.
	longWatch = time.Minute
	// resumeTries is how many watches in a row may fail before a list is tried.
	resumeTries = 3
	// relistSpread is the time over which watches that expire together relist.
	relistSpread = 250 * time.Millisecond
	// silentRetries is how often client-go's REST client repeats a request before
	// an error handler hears of it.
	silentRetries = 10
)

// outcome is how an attempt ended.
type outcome struct {
	// step is the last one reached: an attempt that finishes its list goes on to
	// watch.
	step step
	err  error
	// opened says that the server accepted the step's stream.
	opened bool
	// advanced says that the watch brought something new.
	advanced bool
	// checking says that the check before a watch failed, so none was asked for.
	checking bool
	// afterList says that the watch was refused straight after a list.
	afterList bool
	// lasted is the time spent in the step.
	lasted time.Duration
}

// verb returns the API verb of the step, as RBAC names it.
func (o outcome) verb() string {
	if o.step == pagedList || o.checking {
		return "list"
	}
	return "watch"
}

// notServed reports whether a list found no such resource.
func (o outcome) notServed() bool { return o.step == pagedList && classify(o.err) == missing }

// sound reports whether the outcome is that of a watch that did its job.
func (o outcome) sound() bool {
	if o.step != watching || !o.opened {
		return false
	}
	why := classify(o.err)
	return o.advanced || o.lasted >= longWatch || (o.lasted >= shortWatch && (why == ended || why == unreachable))
}

// plan says what to do next, and holds what that depends on.
type plan struct {
	step  step
	delay time.Duration
	// latest makes the next list ask for the server's latest state, because it
	// cannot serve the version that we have.
	latest bool
	// report says that the outcome before this plan goes to the error handler.
	report bool

	can           abilities
	tuning        Tuning
	backoff       backoff
	failures      int  // attempts since the last sound watch
	failedWatches int  // those of them that a list might get around
	lostVersion   bool // one of them found our version useless
}

// firstPlan starts a run.
func firstPlan(can abilities, hasResumePoint bool) plan {
	p := plan{step: watching, can: can}
	if !hasResumePoint || !can.resumes {
		p.step = p.listStep()
	}
	return p
}

func (p plan) listStep() step {
	if p.can.streamsLists {
		return streamedList
	}
	return pagedList
}

// after returns the plan that follows an outcome. jitter is in [0, 1).
func (p plan) after(o outcome, jitter float64) plan {
	if o.sound() {
		p = plan{can: p.can, tuning: p.tuning}
	}
	p.delay = 0
	p.report = p.reports(o)
	if o.step == watching {
		return p.afterWatch(o, jitter)
	}
	return p.afterList(o, jitter)
}

func (p plan) afterList(o outcome, jitter float64) plan {
	why := classify(o.err)
	switch {
	case (why == expired || why == ahead) && !p.latest:
		p.step, p.latest, p.report = o.step, true, false
		return p
	case o.notServed() && p.tuning.Optional:
		p.step = pagedList
	case o.step == pagedList && why != unreachable:
		p.step = p.listStep()
	case o.step == streamedList && notAboutTheRequest(o.err):
		p.step = streamedList
	case why == unreachable, asksForDelay(o.err):
		// Something on the way may be breaking long replies, or turning streams away.
		p.step = pagedList
	default:
		// The server may not stream lists. Finding that out again is cheap, unless
		// it takes a silence.
		p.step = pagedList
		if why == stalled && o.opened {
			p.can.streamsLists = false
		}
		return p
	}
	return p.backOff(o, jitter)
}

func (p plan) afterWatch(o outcome, jitter float64) plan {
	why := classify(o.err)
	p.step, p.latest = watching, why == ahead
	switch why {
	case interrupted:
		p.step = p.listStep()
		return p
	case expired, ahead:
		p.step = p.listStep()
		// The first is no sign of load, whatever failed before: it is how a restarted
		// server answers every watch.
		if !p.lostVersion {
			p.failures++
			p.lostVersion, p.delay = true, time.Duration(jitter*float64(relistSpread))
			return p
		}
	case missing:
		// If it comes back, it is another collection. Only a list can say that it is gone.
		p.step = pagedList
	case badObject:
		p.step = p.listStep()
	default:
		if o.sound() && (why == ended || (why == unreachable && p.can.resumes)) {
			return p
		}
		// A list gets no further than a watch with a server that is away.
		if away := why == busy || (why == unreachable && !o.opened); !away {
			p.failedWatches++
		}
		if !p.can.resumes || (p.failedWatches >= resumeTries && why != busy) {
			p.step = p.listStep()
		}
	}
	return p.backOff(o, jitter)
}

func (p plan) backOff(o outcome, jitter float64) plan {
	if o.sound() {
		o.lasted = 0 // That time was no part of an outage.
	}
	p.failures++
	p.backoff, p.delay = p.backoff.after(o.err, o.lasted, p.tuning, jitter)
	return p
}

// reports reports whether client-go would pass the error to an informer's error
// handler. Some programs exit there, so we pass no others.
func (p plan) reports(o outcome) bool {
	if (asksForDelay(o.err) || brokenConnection(o.err)) && p.failures < silentRetries {
		return false
	}
	if p.tuning.Optional && classify(o.err) == missing {
		return false
	}
	switch o.step {
	case pagedList:
		return true
	case watching:
		return !o.opened && !notAboutTheRequest(o.err) && !utilnet.IsTimeout(o.err) &&
			!brokenConnection(o.err) && classify(o.err) != interrupted &&
			!errors.Is(o.err, errRestored) && !errors.Is(o.err, errUnanswered) && !errors.Is(o.err, errOverdue)
	default:
		return false
	}
}

// notAboutTheRequest reports whether the server turned us away unheard, so that
// no other request would have fared better.
func notAboutTheRequest(err error) bool {
	return utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err)
}

// watchRefused reports whether the server turned a watch down, and would again.
func watchRefused(o outcome) bool { return !o.opened && !o.checking && classify(o.err) == rejected }
