package listwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/features"
	"k8s.io/klog/v2"
)

// Loop copies a collection into a [Sink], and can be stopped and run again.
type Loop struct {
	parts
	prover prover
	// restUntil delays a run whose predecessor ended during OnError. A handler that
	// restarts the loop would otherwise skip every back-off. Only Run touches it.
	restUntil time.Time
	// madeOptional has a value if the namespace has become optional since the last attempt began.
	madeOptional chan struct{}
}

// New returns a loop that writes to sink. It makes no request.
func New(sink Sink, options Options) *Loop {
	if options.Description == "" {
		options.Description = fmt.Sprintf("%T", options.Example)
	}
	l := &Loop{parts: parts{
		options:  options,
		expected: expect(options.Example),
		requests: requester{
			tweak: options.Tweak, shard: options.Shard, peers: cmp.Or(options.Peers, &Peers{}),
			defaultLimit: sync.OnceValue(func() *ListLimit { return NewListLimit(OwnRequestLimit) }),
		},
		writer:  writer{contents: contents{sink: sink}},
		waiters: waiters{needsList: map[*waiter]bool{}},
		health:  health{origin: time.Now()},
	}, madeOptional: make(chan struct{}, 1)}
	l.prover.parts, l.prover.inventories.costly, l.requests.tuner = &l.parts, true, &l.tuner
	return l
}

// Tune replaces the tuning.
func (l *Loop) Tune(tuning Tuning) {
	if old := l.tuner.current.Swap(&tuning); old != nil && !old.OptionalNamespace && tuning.OptionalNamespace {
		select {
		case l.madeOptional <- struct{}{}:
		default:
		}
	}
}

// Status returns what the loop is doing. It never waits for the sink.
func (l *Loop) Status() Status { return l.status() }

// Version returns the version of the last list, change or bookmark. It is empty
// before the first list, and may be just ahead of the sink.
func (l *Loop) Version() string { return l.writer.resume.applied() }

// Applied returns the latest version at which the sink is known to be right. It
// waits for a write in progress, and no write begins once the context of Run has
// ended. So after that the answer is final, though Run may not have returned.
func (l *Loop) Applied() (version string) {
	l.writer.inspect(func(c *contents) { version = c.resume.rightAt() })
	return version
}

// WaitForFresh returns nil once the sink holds at least what the server held at a moment
// that has passed. That takes a Run in progress. Peers that are given the same moment share
// requests. If ctx ends first, the error wraps its cause and the last failure.
func (l *Loop) WaitForFresh(ctx context.Context, since Moment) error {
	return l.prover.waitForFresh(ctx, since)
}

// WaitForVersion is WaitForFresh for a caller who needs only a version that the
// server had sent by then. It makes no request if the watch gets there promptly.
func (l *Loop) WaitForVersion(ctx context.Context, version string, since Moment) error {
	return l.prover.waitForVersion(ctx, version, since)
}

// Probe finds out whether Run could carry on with source: it lists the metadata
// of at most one object, and opens and closes a watch. It may be called during a
// Run.
//
// It tries again, with Run's back-off, until retry returns false for a failure, and
// returns that. If ctx ends first, the error wraps its cause and the last failure.
func (l *Loop) Probe(ctx context.Context, source Source, retry func(*Error) bool) error {
	return l.probe(ctx, source, retry)
}

// Run reads from source until ctx ends. It never gives up.
//
// Run may be called again once it has returned, with any source for the same
// collection on the same server. It then resumes without a list if it can.
func (l *Loop) Run(ctx context.Context, source Source) {
	if decoding, ok := source.(decodingSource); ok {
		source = decoding.decodingWith(l.options.decoding())
	}
	can := source.abilities()
	mayStream := can.streamsLists && !l.server.stallsLists && l.requests.tweakAllowsStreaming() &&
		features.FeatureGates().Enabled(features.WatchListClient)
	can.streamsLists = mayStream

	l.health.edit(func(s *Status) { s.Err, s.GlobalScheme, s.Fake = nil, can.globalScheme, !can.resumes })
	l.prover.run.Store(&run{source, ctx.Err})
	p := firstPlan(can, l.writer.beginRun() && l.server.resumes())
	since := Now()
	l.noteInterruption(can)
	sleep(ctx, time.Until(l.restUntil))
	for forWaiter, refused := false, false; ctx.Err() == nil; {
		select {
		case <-l.madeOptional:
		default:
		}
		absence, began := l.requests.peers.absence.current(), Now()
		a := attempt{parts: &l.parts, source: source, latest: p.latest, forWaiter: forWaiter, refused: refused, since: since}
		o := a.run(ctx, p.step)
		if ctx.Err() != nil {
			return
		}
		since, refused = began, apierrors.IsForbidden(o.err)
		switch o.step {
		case watching:
			forWaiter, o.noResumePoint = classify(o.err) == interrupted, can.resumes && !l.server.resumes()
		case asking:
			since = Now()
			if p.lastAsked == notThere && o.err == nil && !a.refused {
				absence.end(nil)
			}
		default:
		}
		p.tuning = l.tuner.get()
		p = p.after(o, rand.Float64())
		l.server.stallsLists = l.server.stallsLists || (mayStream && !p.can.streamsLists)
		if o.failedWatch() {
			l.noteInterruption(can)
		}
		if o.clientGoRelists() {
			_ = l.writer.write(context.WithoutCancel(ctx), func() { l.writer.unverified = true }) // Only an ended context fails it.
		}
		l.record(ctx, o, p)
		l.pause(ctx, o, p, absence)
	}
}

func (l *Loop) noteInterruption(can abilities) {
	l.server.unchecked, l.server.interrupted = interruption{Now(), l.Version()}, can.resumes
}

// pause waits out a delay. Where the loop only polls, a call of WaitForFresh cuts it short,
// and so does a peer that finds that the resource, or the server, is back.
func (l *Loop) pause(ctx context.Context, o outcome, next plan, absence era) {
	ctx, wake := context.WithCancel(ctx)
	defer wake()
	absent := next.tuning.Optional && o.notServed()
	refused := next.tuning.acceptsRefusal(o.err)
	if absent || (next.lastAsked == notThere && !refused) {
		defer context.AfterFunc(absence, wake)()
	}
	if absent || refused || (o.step == watching && l.health.snapshot().HasNoWatch()) {
		defer l.waiters.onListWanted(wake)()
	}
	if !apierrors.IsForbidden(o.err) || next.delay <= 0 {
		sleep(ctx, next.delay)
		return
	}
	select {
	case <-time.After(next.delay):
	case <-l.madeOptional: // Only a 403 from now on is an answer for the waiters.
	case <-ctx.Done():
	}
}

// record makes the end of an attempt known.
func (l *Loop) record(ctx context.Context, o outcome, next plan) {
	why := classify(o.err)
	failure := &Error{Verb: o.verb(), Err: o.err, Resource: l.options.Description}
	notable := why == stalled || errors.Is(o.err, errRestored) || why == gap || (why == unreachable && o.step == watching) ||
		(next.delay > 0 && why != interrupted && (why != expired || next.failures > 1) && (why != ended || !o.sound()))
	if notable {
		l.health.edit(func(s *Status) {
			if s.IsForbidden() && next.tuning.OptionalNamespace && !next.tuning.accepts(o.err) {
				s.Down = time.Now()
			}
			s.Err = failure
			if o.lists() {
				if s.Missing && why != missing && next.tuning.Optional {
					s.Down = time.Now()
				}
				s.Missing = why == missing
			}
			s.Polling = o.step == watching && watchRefused(o) && (o.afterList || s.Polling)
			if o.afterList && s.HasNoWatch() {
				s.Down = time.Now()
			}
		})
		l.notify(ctx)
	}

	if next.report && l.options.OnError != nil && ctx.Err() == nil {
		var err error = failure
		if o.step == watching {
			err = o.err // client-go wraps only the errors of lists.
		}
		l.options.OnError(ctx, err)
		if ctx.Err() != nil {
			l.restUntil = time.Now().Add(min(next.delay, next.tuning.firstDelay()))
		}
		return
	}
	// An outage is tried often, so only its start is logged by default.
	level := 0
	if !notable || ctx.Err() != nil || (why == unreachable && next.failures != 1) || ((why == missing || next.tuning.accepts(o.err)) && next.failures > 1) {
		level = 2
	}
	klog.FromContext(ctx).V(level).Info("Reflector step ended", "type", l.options.Description,
		"step", o.step, "err", o.err, "next", next.step, "delay", next.delay)
}
