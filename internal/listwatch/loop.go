package listwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/features"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Options configure a [Loop]. All are optional.
type Options struct {
	// Description names the collection in errors and logs.
	Description string
	// Example has the type, and if unstructured the kind, that events must have.
	// Others are logged and skipped. It may be a nil pointer.
	Example runtime.Object
	// Tweak edits the options of every request. It cannot move the version from
	// which a watch resumes.
	Tweak func(*metav1.ListOptions)
	// DropManagedFields clears metadata.managedFields, before the transform.
	DropManagedFields bool
	// Transform turns each object into what is stored. An error fails the list, or
	// ends the watch and leads to a list.
	Transform cache.TransformFunc
	// Consistent makes the first list one of the server's latest state. Otherwise a
	// paged one may come from a replica that lags, as in client-go.
	Consistent bool
	// OnError is called, before the back-off, with the errors that client-go passes
	// to a watch error handler. Other errors are logged.
	OnError func(context.Context, error)
	// OnStatus is called, on the goroutine of Run, when a watch has opened and when
	// an attempt has failed.
	OnStatus func(context.Context, Status)
}

// Loop copies a collection into a [Sink], and can be stopped and run again.
type Loop struct {
	options    Options
	expected   expectation
	mirror     *mirror
	health     health
	tuned      atomic.Pointer[Tuning]
	quietPages atomic.Int32

	// What earlier runs learned about the server. Only Run touches these.
	stallsLists    bool // it leaves streamed lists unfinished
	pagesLists     bool // it has no watch cache, so even a list at a version is paged
	sendsBookmarks bool // so a long silence means a dead connection
	lostConnection bool // it may have been restored since we last heard from it

	// restUntil delays a run whose predecessor ended during OnError. A handler that
	// restarts the loop would otherwise skip every back-off. Only Run touches it.
	restUntil time.Time
}

// New returns a reflector that writes to sink. It makes no request.
func New(sink Sink, options Options) *Loop {
	if options.Description == "" {
		options.Description = fmt.Sprintf("%T", options.Example)
	}
	return &Loop{
		options:  options,
		expected: expect(options.Example),
		mirror:   &mirror{sink: sink, prints: prints{}},
		health:   health{origin: time.Now()},
	}
}

// Version returns the version of the last list, change or bookmark. It is empty
// before the first list, and may be just ahead of the sink.
func (r *Loop) Version() string { return r.mirror.version() }

// Applied returns the latest version at which the sink is known to be right. It
// waits for a write in progress, and no write begins once the context of Run has
// ended. So after that the answer is final, though Run may not have returned.
func (r *Loop) Applied() string {
	m := r.mirror
	m.mu.Lock()
	defer m.mu.Unlock()
	return cmp.Or(m.proven, m.applied)
}

// Run reads from source until ctx ends. It never gives up.
//
// Run may be called again once it has returned, with any source for the same
// collection on the same server. It then resumes without a list if it can.
func (r *Loop) Run(ctx context.Context, source Source) {
	can := source.abilities()
	mayStream := can.streamsLists && !r.stallsLists && r.tweakAllowsStreaming() &&
		features.FeatureGates().Enabled(features.WatchListClient)
	can.streamsLists = mayStream

	r.health.edit(func(s *Status) { s.Err = nil })
	p := firstPlan(can, r.mirror.attach(ctx, source))
	sleep(ctx, time.Until(r.restUntil))
	for forWaiter := false; ctx.Err() == nil; {
		a := attempt{Loop: r, source: source, latest: p.latest, forWaiter: forWaiter}
		o := a.run(ctx, p.step)
		if ctx.Err() != nil {
			return
		}
		if o.step == watching {
			forWaiter = classify(o.err) == interrupted
		}
		p.tuning = r.tuning()
		p = p.after(o, rand.Float64())
		r.stallsLists = r.stallsLists || (mayStream && !p.can.streamsLists)
		r.lostConnection = r.lostConnection || serverWasAway(o.err)
		r.record(ctx, o, p)
		r.pause(ctx, p.delay, p.tuning.Optional && o.notServed())
	}
}

// pause waits out a delay. If all that is known is that a resource was not there,
// a call of WaitForFresh cuts it short.
func (r *Loop) pause(ctx context.Context, delay time.Duration, wakeForWaiter bool) {
	ctx, wake := context.WithCancel(ctx)
	defer wake()
	if wakeForWaiter {
		defer r.mirror.onRelistWanted(wake)()
	}
	sleep(ctx, delay)
}

// record makes the end of an attempt known.
func (r *Loop) record(ctx context.Context, o outcome, next plan) {
	why := classify(o.err)
	failure := &Error{Verb: o.verb(), Err: o.err, Resource: r.options.Description}
	notable := why == stalled || errors.Is(o.err, errRestored) || (why == unreachable && o.step == watching) ||
		(next.delay > 0 && why != interrupted && (why != expired || next.failures > 1))
	if notable {
		r.health.edit(func(s *Status) {
			s.Err = failure
			if o.step == pagedList {
				if s.Missing && why != missing && next.tuning.Optional {
					s.Down = time.Now()
				}
				s.Missing = why == missing
			}
			s.Polling = o.step == watching && watchRefused(o) && (o.afterList || s.Polling)
		})
		r.notify(ctx)
	}

	if next.report && r.options.OnError != nil && ctx.Err() == nil {
		var err error = failure
		if o.step == watching {
			err = o.err // client-go wraps only the errors of lists.
		}
		if r.options.OnError(ctx, err); ctx.Err() != nil {
			r.restUntil = time.Now().Add(min(next.delay, cmp.Or(next.tuning.FirstDelay, firstErrorDelay)))
		}
		return
	}
	// An outage is tried often, so only its start is logged by default.
	level := 0
	if !notable || ctx.Err() != nil || (why == unreachable && next.failures != 1) || (why == missing && next.failures > 1) {
		level = 2
	}
	klog.FromContext(ctx).V(level).Info("Reflector step ended", "type", r.options.Description,
		"step", o.step, "err", o.err, "next", next.step, "delay", next.delay)
}

func (r *Loop) notify(ctx context.Context) {
	if r.options.OnStatus != nil {
		r.options.OnStatus(ctx, r.Status())
	}
}

// tweaked returns options as the caller's tweak leaves them.
func (r *Loop) tweaked(options metav1.ListOptions) metav1.ListOptions {
	if r.options.Tweak != nil {
		r.options.Tweak(&options)
	}
	return options
}

// tweakAllowsStreaming reports whether the tweak leaves a streamed list able to
// finish: without bookmarks, the server never marks its end.
func (r *Loop) tweakAllowsStreaming() bool {
	options := r.tweaked(streamedListOptions(""))
	return options.AllowWatchBookmarks && options.SendInitialEvents != nil && *options.SendInitialEvents
}
