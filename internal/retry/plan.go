package retry

import (
	"errors"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Abilities is what the plan needs to know about a source.
type Abilities struct {
	// StreamsLists says that a streamed list is worth trying.
	StreamsLists bool
	// Resumes says that a watch from an old version replays every change since.
	// A fake's does not: it forgets deletions.
	Resumes bool
	// SkipsLimiter says that checks and proofs can stay outside the client's rate limiter.
	SkipsLimiter bool
}

// Step is a way to read from the server.
type Step int

// The steps.
const (
	StreamedList Step = iota
	PagedList
	Watch
	// Ask is one small request for all of the peers, in place of a list by each that would
	// probably get a 404 or no answer.
	Ask
)

func (s Step) String() string {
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
	// firstBlindList is the least value of [Plan.nextBlindList].
	firstBlindList = 5 * time.Second
	// BackoffWindow is how long a relist or a report counts towards the delay of the next, as in client-go.
	BackoffWindow = 2 * time.Minute
)

// Outcome is how an attempt ended.
type Outcome struct {
	// Step is the last one reached: an attempt that finishes its list goes on to
	// watch.
	Step Step
	Err  error
	// Opened says that the server accepted the step's stream.
	Opened bool
	// Advanced says that the watch brought something new.
	Advanced bool
	// NoResumePoint says that the server has not shown that a watch could go on from here.
	NoResumePoint bool
	// AfterList says that the watch was refused straight after a list.
	AfterList bool
	// Lasted is the time spent in the step.
	Lasted time.Duration
}

// Verb returns the API verb of the step, as RBAC names it.
func (o Outcome) Verb() string {
	if o.lists() {
		return "list"
	}
	return "watch"
}

// lists reports whether the step makes LIST requests.
func (o Outcome) lists() bool { return o.Step == PagedList || o.Step == Ask }

// CameToNothing reports whether a watch failed before it had done its job.
func (o Outcome) CameToNothing() bool { return !o.sound() && Classify(o.Err) != Interrupted }

// sound reports whether the outcome is that of a watch that did its job.
func (o Outcome) sound() bool {
	if o.Step != Watch || !o.Opened {
		return false
	}
	why := Classify(o.Err)
	return o.Advanced || o.Lasted >= longWatch || (o.Lasted >= shortWatch && (why == Ended || why == Unreachable))
}

// FailedWatch reports whether a watch did anything but work and end in good order.
func (o Outcome) FailedWatch() bool {
	why := Classify(o.Err)
	return o.Step == Watch && why != Interrupted && (why != Ended || !o.sound())
}

// ClientGoRelists reports whether client-go's reflector would list again after the outcome,
// which would put right whatever a restore of the server has left wrong.
func (o Outcome) ClientGoRelists() bool {
	switch {
	case !o.FailedWatch(), notAboutTheRequest(o.Err):
		return false
	case errors.Is(o.Err, ErrOverdue), errors.Is(o.Err, ErrSilent), errors.Is(o.Err, ErrUnanswered):
		return false // It would still be waiting.
	case utilnet.IsProbableEOF(o.Err), errors.Is(o.Err, io.ErrUnexpectedEOF), utilnet.IsTimeout(o.Err):
		return o.Opened && !o.sound() // It takes these for the end of the stream.
	default:
		return true
	}
}

// Plan says what to do next, and holds what that depends on.
type Plan struct {
	Step  Step
	Delay time.Duration
	// Latest makes the next list ask for the server's latest state, because it
	// cannot serve the version that we have.
	Latest bool
	// Report says that the outcome before this plan goes to the error handler.
	Report bool
	// Failed says that the outcome goes in the status, and News that it is logged by default.
	Failed, News bool

	// Can loses StreamsLists if the server leaves a streamed list unfinished.
	Can           Abilities
	Policy        Policy
	backoff       Backoff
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
	notThere           // an error that the policy accepts, or no answer
	there
)

// relistHistory outlasts watches that worked. A server can answer each list, send one event,
// and then demand another list.
type relistHistory struct {
	count int
	age   time.Duration // since the first of them
}

// FirstPlan starts a run.
func FirstPlan(can Abilities, hasResumePoint bool) Plan {
	p := Plan{Step: Watch, Can: can}
	if !hasResumePoint || !can.Resumes {
		p.Step = p.listStep()
	}
	return p
}

func (p Plan) listStep() Step {
	if p.Can.StreamsLists {
		return StreamedList
	}
	return PagedList
}

// After returns the plan that follows an outcome. jitter is in [0, 1).
func (p Plan) After(o Outcome, jitter float64) Plan {
	p.relists.age += p.Delay + o.Lasted
	if p.relists.count == 0 || p.relists.age > BackoffWindow {
		p.relists = relistHistory{}
	}
	p.reported.sinceLast += p.Delay + o.Lasted
	if o.sound() {
		p = Plan{Can: p.Can, Policy: p.Policy, relists: p.relists, reported: p.reported}
	}
	p.Delay = 0
	p.Report = p.reports(o)
	switch o.Step {
	case Watch:
		p = p.afterWatch(o, jitter)
	case Ask:
		p = p.afterAsking(o, jitter)
	default:
		p = p.afterList(o, jitter)
	}
	if p.Report {
		p.reported, p.Report = p.reported.admit(p.backoff.outage > 0, p.Policy)
	}
	p.Failed = p.isFailure(o)
	// An outage or an absent resource is tried often, so only the first failure is news.
	why := Classify(o.Err)
	p.News = p.Failed && (why != Unreachable || p.failures == 1) && (p.failures <= 1 || (why != Missing && !p.Policy.Accepts(o.Err)))
	return p
}

// isFailure reports whether the outcome that led to p is worth showing to an operator. A watch
// that ends or expires in the normal course of things is not, nor is a fallback that costs no time.
func (p Plan) isFailure(o Outcome) bool {
	switch why := Classify(o.Err); {
	case why == Stalled, why == Gap, errors.Is(o.Err, ErrRestored), why == Unreachable && o.Step == Watch:
		return true
	case why == Interrupted, why == Expired && p.failures <= 1, why == Ended && o.sound():
		return false
	default:
		return p.Delay > 0
	}
}

// IsComeback reports whether the outcome of p's step shows that the server, or the resource, is back.
func (p Plan) IsComeback(o Outcome) bool {
	return o.Step == Ask && o.Err == nil && p.lastAsked == notThere
}

// AwaitsComeback reports whether the loop is waiting for the server, or the resource, to be back.
func (p Plan) AwaitsComeback(o Outcome) bool {
	refused := p.Policy.OptionalNamespace && apierrors.IsForbidden(o.Err)
	return (p.Policy.Optional && o.lists() && Classify(o.Err) == Missing) || (p.lastAsked == notThere && !refused)
}

// askOrList returns the step after a list that got an error that the policy accepts, or no answer.
func (p Plan) askOrList() Step {
	if p.Can.SkipsLimiter {
		return Ask
	}
	return PagedList
}

func (p Plan) afterAsking(o Outcome, jitter float64) Plan {
	switch why := Classify(o.Err); {
	case why == Unreachable && p.backoff.outage >= max(p.nextBlindList, firstBlindList):
		// It may be only the small request that does not get through.
		p.Step, p.lastAsked = p.listStep(), notThere
		p.nextBlindList = p.backoff.outage + min(p.backoff.outage, 2*p.Policy.maxDelay())
	case why == Unreachable, p.Policy.Accepts(o.Err):
		p.Step, p.lastAsked = Ask, notThere
	case why == Busy:
		p.Step, p.lastAsked = p.listStep(), notAsked
	case p.lastAsked == notThere:
		p.Step, p.lastAsked, p.Report = p.listStep(), there, false
		return p
	default:
		// The server is there, so the trouble may be with streamed lists.
		p.Step, p.lastAsked, p.Report = PagedList, there, false
		return p
	}
	return p.backOff(o, jitter)
}

func (p Plan) afterList(o Outcome, jitter float64) Plan {
	why, answers := Classify(o.Err), p.lastAsked == there
	if o.Step == PagedList {
		p.lastAsked = notAsked
	}
	switch {
	case (why == Expired || why == Ahead) && !p.Latest:
		p.Step, p.Latest, p.Report = o.Step, true, false
		return p
	case o.lists() && p.Policy.Accepts(o.Err):
		p.Step = p.askOrList()
	case p.Policy.Accepts(o.Err) && !answers:
		p.Step = p.askOrList()
		return p
	case o.Step == PagedList && why != Unreachable:
		p.Step = p.listStep()
	case o.Step == PagedList:
		p.Step = p.askOrList()
		if answers || (fromProxy(o.Err) && !p.Can.SkipsLimiter) {
			o.Err = ErrListCut // It may be the list that is too much for the server, or for the limiter.
		}
	case notAboutTheRequest(o.Err):
		p.Step = StreamedList
	case why == Unreachable && !answers && !o.Opened:
		p.Step = p.askOrList()
	case why == Unreachable, asksForDelay(o.Err):
		// Something on the way may be breaking long replies, or turning streams away.
		p.Step = PagedList
	default:
		// The server may not stream lists. Finding that out again is cheap, unless
		// it takes a silence.
		p.Step = PagedList
		if why == Stalled && o.Opened {
			p.Can.StreamsLists = false
		}
		return p
	}
	return p.backOff(o, jitter)
}

func (p Plan) afterWatch(o Outcome, jitter float64) Plan {
	why := Classify(o.Err)
	p.Step, p.Latest, p.lastAsked = Watch, why == Ahead, notAsked
	switch {
	case why == Interrupted:
		p.Step = p.listStep()
		return p
	case why == Expired, why == Ahead, why == Gap, o.NoResumePoint && o.sound():
		// The first is no sign of load, whatever failed before: it is how a restarted
		// server answers every watch.
		p.Step, p.Delay = p.listStep(), time.Duration(jitter*float64(relistSpread))
		p.failures++
		return p.spaceRelists(jitter)
	case why == Missing:
		// If it comes back, it is another collection. Only a list can say that it is gone.
		p.Step = PagedList
		if p.Policy.Optional {
			p.Step = p.askOrList()
		}
	case p.Policy.Accepts(o.Err):
		p.Step = p.askOrList()
	case why == BadObject, o.NoResumePoint, apierrors.IsMethodNotSupported(o.Err):
		p.Step = p.listStep()
	case o.sound() && (why == Ended || (why == Unreachable && p.Can.Resumes)):
		return p
	default:
		// A list gets no further than a watch with a server that is away.
		if away := why == Busy || (why == Unreachable && !o.Opened); !away {
			p.failedWatches++
		}
		if !p.Can.Resumes || (p.failedWatches >= resumeTries && why != Busy) {
			p.Step = p.listStep()
		}
	}
	p = p.backOff(o, jitter)
	if p.Step == Watch {
		return p
	}
	return p.spaceRelists(jitter)
}

// spaceRelists delays each relist but the first as client-go would, whatever worked in between.
func (p Plan) spaceRelists(jitter float64) Plan {
	if p.relists.count > 0 {
		p.Delay = max(p.Delay, Stretch(p.Policy.ErrorDelay(p.relists.count), jitter))
	}
	p.relists.count++
	return p
}

func (p Plan) backOff(o Outcome, jitter float64) Plan {
	if o.sound() {
		o.Lasted = 0 // That time was no part of an outage.
	}
	p.failures++
	p.backoff, p.Delay = p.backoff.After(o.Err, o.Lasted, p.Policy, jitter)
	return p
}

// notAboutTheRequest reports whether the server turned us away unheard, so that
// no other request would have fared better.
func notAboutTheRequest(err error) bool {
	return utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err)
}
