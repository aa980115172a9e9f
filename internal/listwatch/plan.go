package listwatch

import (
	"errors"
	"io"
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
	// asking is one small request for all of the peers, in place of a list by each that would
	// probably get a 404 or no answer.
	asking
)

func (s step) String() string {
	return [...]string{"streamed list", "list", "watch", "ask"}[s]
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
	// firstBlindList is the least value of [plan.nextBlindList].
	firstBlindList = 5 * time.Second
	// backoffWindow is how long a relist or a report counts towards the delay of the next, as in client-go.
	backoffWindow = 2 * time.Minute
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
	// noResumePoint says that the server has not shown that a watch could go on from here.
	noResumePoint bool
	// afterList says that the watch was refused straight after a list.
	afterList bool
	// lasted is the time spent in the step.
	lasted time.Duration
}

// verb returns the API verb of the step, as RBAC names it.
func (o outcome) verb() string {
	if o.lists() {
		return "list"
	}
	return "watch"
}

// notServed reports whether a list found no such resource.
func (o outcome) notServed() bool { return o.lists() && classify(o.err) == missing }

// lists reports whether the step makes LIST requests.
func (o outcome) lists() bool { return o.step == pagedList || o.step == asking }

// sound reports whether the outcome is that of a watch that did its job.
func (o outcome) sound() bool {
	if o.step != watching || !o.opened {
		return false
	}
	why := classify(o.err)
	return o.advanced || o.lasted >= longWatch || (o.lasted >= shortWatch && (why == ended || why == unreachable))
}

// failedWatch reports whether a watch did anything but work and end in good order.
func (o outcome) failedWatch() bool {
	why := classify(o.err)
	return o.step == watching && why != interrupted && (why != ended || !o.sound())
}

// clientGoRelists reports whether client-go's reflector would list again after the outcome,
// which would put right whatever a restore of the server has left wrong.
func (o outcome) clientGoRelists() bool {
	switch {
	case !o.failedWatch(), notAboutTheRequest(o.err):
		return false
	case errors.Is(o.err, errOverdue), errors.Is(o.err, errSilent), errors.Is(o.err, errUnanswered):
		return false // It would still be waiting.
	case utilnet.IsProbableEOF(o.err), errors.Is(o.err, io.ErrUnexpectedEOF), utilnet.IsTimeout(o.err):
		return o.opened && !o.sound() // It takes these for the end of the stream.
	default:
		return true
	}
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
	failures      int // attempts since the last sound watch
	failedWatches int // those of them that a list might get around
	lastAsked     askResult
	// nextBlindList is how long an outage must last for a list to be tried, although asking has failed.
	nextBlindList time.Duration
	relists       relistHistory
	reported      reportHistory
}

// askResult is what the last asking step found, if no paged list has been tried since.
type askResult int

const (
	notAsked askResult = iota
	notThere           // an error that the tuning accepts, or no answer
	there
)

// relistHistory outlasts watches that worked. A server can answer each list, send one event,
// and then demand another list.
type relistHistory struct {
	count int
	age   time.Duration // since the first of them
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
	p.relists.age += p.delay + o.lasted
	if p.relists.count == 0 || p.relists.age > backoffWindow {
		p.relists = relistHistory{}
	}
	p.reported.sinceLast += p.delay + o.lasted
	if o.sound() {
		p = plan{can: p.can, tuning: p.tuning, relists: p.relists, reported: p.reported}
	}
	p.delay = 0
	p.report = p.reports(o)
	switch o.step {
	case watching:
		p = p.afterWatch(o, jitter)
	case asking:
		p = p.afterAsking(o, jitter)
	default:
		p = p.afterList(o, jitter)
	}
	if p.report {
		p.reported, p.report = p.reported.admit(p.backoff.outage > 0, p.tuning)
	}
	return p
}

// askOrList returns the step after a list that got an error that the tuning accepts, or no answer.
func (p plan) askOrList() step {
	if p.can.skipsLimiter {
		return asking
	}
	return pagedList
}

func (p plan) afterAsking(o outcome, jitter float64) plan {
	switch why := classify(o.err); {
	case why == unreachable && p.backoff.outage >= max(p.nextBlindList, firstBlindList):
		// It may be only the small request that does not get through.
		p.step, p.lastAsked = p.listStep(), notThere
		p.nextBlindList = p.backoff.outage + min(p.backoff.outage, 2*p.tuning.maxDelay())
	case why == unreachable, p.tuning.accepts(o.err):
		p.step, p.lastAsked = asking, notThere
	case why == busy:
		p.step, p.lastAsked = p.listStep(), notAsked
	case p.lastAsked == notThere:
		p.step, p.lastAsked, p.report = p.listStep(), there, false
		return p
	default:
		// The server is there, so the trouble may be with streamed lists.
		p.step, p.lastAsked, p.report = pagedList, there, false
		return p
	}
	return p.backOff(o, jitter)
}

func (p plan) afterList(o outcome, jitter float64) plan {
	why, answers := classify(o.err), p.lastAsked == there
	if o.step == pagedList {
		p.lastAsked = notAsked
	}
	switch {
	case (why == expired || why == ahead) && !p.latest:
		p.step, p.latest, p.report = o.step, true, false
		return p
	case o.lists() && p.tuning.accepts(o.err):
		p.step = p.askOrList()
	case p.tuning.accepts(o.err) && !answers:
		p.step = p.askOrList()
		return p
	case o.step == pagedList && why != unreachable:
		p.step = p.listStep()
	case o.step == pagedList:
		p.step = p.askOrList()
		if answers || (fromProxy(o.err) && !p.can.skipsLimiter) {
			o.err = errListCut // It may be the list that is too much for the server, or for the limiter.
		}
	case notAboutTheRequest(o.err):
		p.step = streamedList
	case why == unreachable && !answers && !o.opened:
		p.step = p.askOrList()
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
	p.step, p.latest, p.lastAsked = watching, why == ahead, notAsked
	switch {
	case why == interrupted:
		p.step = p.listStep()
		return p
	case why == expired, why == ahead, why == gap, o.noResumePoint && o.sound():
		// The first is no sign of load, whatever failed before: it is how a restarted
		// server answers every watch.
		p.step, p.delay = p.listStep(), time.Duration(jitter*float64(relistSpread))
		p.failures++
		return p.spaceRelists(jitter)
	case why == missing:
		// If it comes back, it is another collection. Only a list can say that it is gone.
		p.step = pagedList
		if p.tuning.Optional {
			p.step = p.askOrList()
		}
	case p.tuning.acceptsRefusal(o.err):
		p.step = p.askOrList()
	case why == badObject, o.noResumePoint, apierrors.IsMethodNotSupported(o.err):
		p.step = p.listStep()
	case o.sound() && (why == ended || (why == unreachable && p.can.resumes)):
		return p
	default:
		// A list gets no further than a watch with a server that is away.
		if away := why == busy || (why == unreachable && !o.opened); !away {
			p.failedWatches++
		}
		if !p.can.resumes || (p.failedWatches >= resumeTries && why != busy) {
			p.step = p.listStep()
		}
	}
	p = p.backOff(o, jitter)
	if p.step == watching {
		return p
	}
	return p.spaceRelists(jitter)
}

// spaceRelists delays each relist but the first as client-go would, whatever worked in between.
func (p plan) spaceRelists(jitter float64) plan {
	if p.relists.count > 0 {
		p.delay = max(p.delay, stretch(p.tuning.errorDelay(p.relists.count), jitter))
	}
	p.relists.count++
	return p
}

func (p plan) backOff(o outcome, jitter float64) plan {
	if o.sound() {
		o.lasted = 0 // That time was no part of an outage.
	}
	p.failures++
	p.backoff, p.delay = p.backoff.after(o.err, o.lasted, p.tuning, jitter)
	return p
}

// notAboutTheRequest reports whether the server turned us away unheard, so that
// no other request would have fared better.
func notAboutTheRequest(err error) bool {
	return utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err)
}

// watchRefused reports whether the server turned a watch down, and would again.
func watchRefused(o outcome) bool { return !o.opened && classify(o.err) == rejected }
