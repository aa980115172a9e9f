package reflector

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/features"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Options configure a [Reflector]. All are optional.
type Options struct {
	// Description names the collection in errors and logs.
	Description string
	// Example has the type, and if unstructured the kind, that events must have.
	// Others are logged and skipped. It may be a nil pointer.
	Example runtime.Object
	// Tweak edits the options of every request. It cannot move the version from
	// which a watch resumes.
	Tweak func(*metav1.ListOptions)
	// Transform turns each object into what is stored. An error fails the list, or
	// ends the watch and leads to a list.
	Transform cache.TransformFunc
	// OnError is called, before the back-off, with the errors that client-go passes
	// to a watch error handler. Other errors are logged.
	OnError func(context.Context, error)
}

// Reflector copies a collection into a [Sink], and can be stopped and run again.
type Reflector struct {
	options  Options
	expected expectation
	mirror   *mirror
	lastErr  atomic.Pointer[error]

	// What earlier runs learned about the server. Only Run touches these.
	stallsLists bool // it leaves streamed lists unfinished
	pagesLists  bool // it has no watch cache, so even a list at a version is paged
}

// New returns a reflector that writes to sink. It makes no request.
func New(sink Sink, options Options) *Reflector {
	if options.Description == "" {
		options.Description = fmt.Sprintf("%T", options.Example)
	}
	return &Reflector{options: options, expected: expect(options.Example), mirror: &mirror{sink: sink}}
}

// Version returns the version of the last list, change or bookmark. It is empty
// before the first list.
func (r *Reflector) Version() string { return r.mirror.version() }

// Err returns why the last request failed, or nil if it worked.
func (r *Reflector) Err() error {
	if err := r.lastErr.Load(); err != nil {
		return *err
	}
	return nil
}

// Run reads from source until ctx ends. It never gives up.
//
// Run may be called again once it has returned, with any source for the same
// collection on the same server. It then resumes without a list if it can.
func (r *Reflector) Run(ctx context.Context, source Source) {
	can := source.abilities()
	mayStream := can.streamsLists && !r.stallsLists && r.tweakAllowsStreaming() &&
		features.FeatureGates().Enabled(features.WatchListClient)
	can.streamsLists = mayStream

	r.lastErr.Store(nil)
	p := firstPlan(can, r.mirror.attach(source))
	for forWaiter := false; ctx.Err() == nil; {
		a := attempt{Reflector: r, source: source, latest: p.latest, forWaiter: forWaiter}
		o := a.run(ctx, p.step)
		if ctx.Err() != nil {
			return
		}
		if o.step == watching {
			forWaiter = classify(o.err) == interrupted
		}
		p = p.after(o, rand.Float64())
		r.stallsLists = r.stallsLists || (mayStream && !p.can.streamsLists)
		r.record(ctx, o, p)
		sleep(ctx, p.delay)
	}
}

// record makes the end of an attempt known.
func (r *Reflector) record(ctx context.Context, o outcome, next plan) {
	why := classify(o.err)
	err := fmt.Errorf("failed to %s %s: %w", o.verb(), r.options.Description, o.err)
	routine := why == interrupted || why == expired || next.delay == 0
	if !routine || why == stalled {
		r.lastErr.Store(new(err))
	}

	if next.report && r.options.OnError != nil {
		if o.step == watching {
			err = o.err // client-go wraps only the errors of lists.
		}
		r.options.OnError(ctx, err)
		return
	}
	// An outage is tried often, so only its start is logged by default.
	level := 0
	if (routine && why != stalled) || (why == unreachable && next.failures > 1) {
		level = 2
	}
	klog.FromContext(ctx).V(level).Info("Reflector step ended", "type", r.options.Description,
		"step", o.step, "err", o.err, "next", next.step, "delay", next.delay)
}

// tweaked returns options as the caller's tweak leaves them.
func (r *Reflector) tweaked(options metav1.ListOptions) metav1.ListOptions {
	if r.options.Tweak != nil {
		r.options.Tweak(&options)
	}
	return options
}

// tweakAllowsStreaming reports whether the tweak leaves a streamed list able to
// finish: without bookmarks, the server never marks its end.
func (r *Reflector) tweakAllowsStreaming() bool {
	options := r.tweaked(streamedListOptions(""))
	return options.AllowWatchBookmarks && options.SendInitialEvents != nil && *options.SendInitialEvents
}
