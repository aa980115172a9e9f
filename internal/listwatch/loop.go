package listwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/features"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/internal/coalesce"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// Moment orders the times at which something needs to be known. No two are equal.
type Moment = coalesce.Moment

// Now returns a moment that is later than all before it.
func Now() Moment { return coalesce.Now() }

// Error is a failed list or watch.
type Error = retry.Error

// Loop copies a collection into a [Sink], and can be stopped and run again.
type Loop struct {
	options   Options
	tuner     tuner
	requests  requester
	converter converter
	writer    writer
	waiters   waiters
	health    health
	notifier  notifier
	checker   checker
	prover    prover
	server    serverTraits
	outage    outageLog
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
	l := &Loop{
		options: options, madeOptional: make(chan struct{}, 1),
		writer: writer{contents: contents{sink: sink}}, waiters: waiters{needsList: map[*waiter]bool{}},
	}
	l.requests = requester{
		description: options.Description, tweak: options.Tweak, shard: options.Shard, tuner: &l.tuner,
		peers: cmp.Or(options.Peers, &Peers{}), defaultLimit: NewListLimit(ExtraRequestLimit),
	}
	l.converter = converter{options: &l.options, expected: expect(options.Example), tuner: &l.tuner, quarantine: &l.writer.quarantine}
	l.health = health{tuner: &l.tuner, origin: time.Now(), failures: options.Failures}
	l.options.OnStatus = func(ctx context.Context, status Status) {
		l.noteRecovery(ctx, status)
		if options.OnStatus != nil {
			options.OnStatus(ctx, status)
		}
	}
	l.notifier = notifier{options: &l.options, status: l.Status}
	l.checker = checker{requests: &l.requests, converter: &l.converter, writer: &l.writer}
	l.prover = prover{requests: &l.requests, converter: &l.converter, writer: &l.writer, waiters: &l.waiters, health: &l.health}
	l.prover.inventories.Identical = true
	return l
}

// Tune replaces the tuning. It calls none of the options' functions itself.
func (l *Loop) Tune(tuning Tuning) {
	old := l.tuner.current.Swap(&tuning)
	if old != nil && !old.OptionalNamespace && tuning.OptionalNamespace {
		select {
		case l.madeOptional <- struct{}{}:
		default:
		}
	}
	if old == nil || old.Policy() != tuning.Policy() {
		l.notifier.ifChangedAfter(0)
	}
}

// Status returns what the loop is doing. It never waits for the sink.
func (l *Loop) Status() Status {
	status := l.health.snapshot()
	status.SetAside = l.writer.quarantine.errors()
	return status
}

// Version returns the version of the last list, change or bookmark. It is empty
// before the first list, and may be just ahead of the sink.
func (l *Loop) Version() string { return l.writer.resume.applied() }

// Applied returns the latest version at which the sink is known to be right. It
// waits for a write in progress, and no write begins once the context of Run has
// ended. So after that the answer is final, though Run may not have returned.
func (l *Loop) Applied() (version string) {
	l.writer.read(func(c *contents) { version = c.resume.rightAt() })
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
// It tries again, with Run's back-off, until again returns false for a failure, and
// returns that. If ctx ends first, the error wraps its cause and the last failure.
func (l *Loop) Probe(ctx context.Context, src source.Source, again func(*Error) bool) error {
	return l.requests.keepTrying(ctx, func(err error) bool {
		failure, _ := errors.AsType[*Error](err)
		return again(failure)
	}, func() error { return l.requests.probe(ctx, src, Orderable(l.Version())) })
}

// Run reads from source until ctx ends. It never gives up.
//
// Run may be called again once it has returned, with any source for the same
// collection on the same server. It then resumes without a list if it can.
func (l *Loop) Run(ctx context.Context, src source.Source) {
	defer l.outage.leave(klog.FromContext(ctx))
	l.notifier.beginRun(ctx)
	defer l.notifier.endRun()
	decoding, decodes := src.(source.Decoder)
	if l.converter.decodesItself = decodes; decodes {
		src = decoding.DecodingWith(l.options.decoding())
	}
	can := src.Abilities()
	mayStream := can.StreamsLists && !l.server.stallsLists && l.requests.tweakAllowsStreaming() &&
		features.FeatureGates().Enabled(features.WatchListClient)
	can.StreamsLists = mayStream

	l.health.runBegan(can)
	l.prover.run.Store(&run{src, ctx.Err})
	p := retry.FirstPlan(can.Abilities, l.writer.beginRun() && l.server.resumes())
	a := attempt{
		src: src, since: coalesce.Now(), requests: &l.requests, converter: &l.converter, writer: &l.writer, waiters: &l.waiters,
		health: &l.health, notifier: &l.notifier, checker: &l.checker, server: &l.server, consistent: l.options.Consistent,
	}
	l.checker.noteInterruption(can.Resumes, false)
	l.notifier.ifChanged(ctx)
	sleep(ctx, time.Until(l.restUntil))
	for ctx.Err() == nil {
		select {
		case <-l.madeOptional:
		default:
		}
		comeback, began := l.requests.peers.comeback.next(), coalesce.Now()
		o := a.run(ctx, p.Step)
		if ctx.Err() != nil {
			return
		}
		switch o.Step {
		case retry.Watch:
			a.forWaiter, o.NoResumePoint = retry.Classify(o.Err) == retry.Interrupted, can.Resumes && !l.server.resumes()
		case retry.Ask:
			began = coalesce.Now()
			if p.IsComeback(o) && !a.refused {
				comeback.fire(nil)
			}
		default:
		}
		p.Policy = l.tuner.policy()
		if p = p.After(o, rand.Float64()); p.Failed && l.options.Backoff != nil {
			asked, _ := apierrors.SuggestsClientDelay(o.Err)
			p.Delay = max(l.options.Backoff(), min(p.Delay, time.Duration(asked)*time.Second))
		}
		a.since, a.refused, a.latest = began, apierrors.IsForbidden(o.Err), p.Latest
		l.server.stallsLists = l.server.stallsLists || (mayStream && !p.Can.StreamsLists)
		if o.FailedWatch() {
			l.checker.noteInterruption(can.Resumes, o.ClientGoRelists())
		}
		l.report(ctx, src, o, p)
		l.pause(ctx, o, p, comeback)
	}
}

// pause waits out a delay. Where the loop only polls or has had a 404, a call of WaitForFresh cuts it short,
// and so does a peer that finds that the resource, or the server, is back.
func (l *Loop) pause(ctx context.Context, o retry.Outcome, next retry.Plan, comeback signal) {
	ctx, wake := context.WithCancel(ctx)
	defer wake()
	if next.AwaitsComeback(o) {
		defer context.AfterFunc(comeback, wake)()
	}
	if now := l.health.snapshot().Condition; (now.Excused && next.Policy.Accepts(o.Err)) || (now.State == retry.Unwatchable && o.Step == retry.Watch) {
		defer l.waiters.onListWanted(wake)()
	} else if now.State == retry.NotInstalled {
		// A proof asks for a list once its own requests have found the resource. One that asked before this 404 has to wait.
		l.waiters.setInterrupt(wake)
		defer l.waiters.setInterrupt(nil)
	}
	if !apierrors.IsForbidden(o.Err) || next.Delay <= 0 {
		sleep(ctx, next.Delay)
		return
	}
	select {
	case <-time.After(next.Delay):
	case <-l.madeOptional: // Only a 403 from now on is an answer for the waiters.
	case <-ctx.Done():
	}
}
