package reflector

import (
	"context"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// minWatchTimeout is the least time that a watch asks for; the most is twice that.
	minWatchTimeout = 5 * time.Minute
	// overdueAfter is how long a server may overrun that time before we hang up.
	overdueAfter = 30 * time.Second
)

// attempt is one step of a plan, and the watch that follows a successful list.
type attempt struct {
	*Reflector
	source Source
	// latest: the server cannot serve the version that we have.
	latest bool
	// forWaiter: the list replaces a working watch, only to prove the store fresh.
	forWaiter bool
}

func (a *attempt) run(ctx context.Context, s step) outcome {
	switch s {
	case streamedList:
		return a.streamList(ctx)
	case pagedList:
		return a.pageList(ctx)
	default:
		return a.resume(ctx)
	}
}

func (a *attempt) resume(ctx context.Context) outcome {
	if a.mirror.relistWanted() {
		return outcome{step: watching, err: errRelistWanted}
	}
	from := a.mirror.resumePoint()
	w := a.newWatch(ctx, a.watchOptions(from))
	defer w.close()
	if err := w.open(); err != nil {
		return w.outcome(watching, err)
	}
	return a.follow(ctx, w)
}

func (a *attempt) watchOptions(from string) metav1.ListOptions {
	options := a.tweaked(metav1.ListOptions{ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: watchTimeout()})
	options.ResourceVersion = from
	return options
}

func watchTimeout() *int64 {
	return new(int64(stretch(minWatchTimeout, rand.Float64()).Seconds()))
}

// follow applies the changes that an open watch brings, until it ends.
func (a *attempt) follow(ctx context.Context, w *openWatch) outcome {
	a.lastErr.Store(nil)
	defer a.mirror.onRelistWanted(func() { w.cancel(errRelistWanted) })()

	w.began = time.Now()
	before := a.mirror.version()
	var err error
	for err == nil {
		if err = context.Cause(ctx); err == nil {
			err = a.applyNext(ctx, w)
		}
	}
	o := w.outcome(watching, err)
	// A fake's events have no versions, but it sends each only once.
	o.advanced = a.mirror.version() != before || (w.events > 0 && !a.source.abilities().resumes)
	return o
}

func (a *attempt) applyNext(ctx context.Context, w *openWatch) error {
	event, metadata, err := a.receive(ctx, w)
	if err != nil {
		return err
	}
	if event.Type == watch.Bookmark {
		a.mirror.bookmark(metadata.GetResourceVersion())
		return nil
	}
	item, err := a.prepare(event.Object, metadata)
	if err != nil {
		return err
	}
	a.mirror.apply(Event{Type: event.Type, Item: item})
	return nil
}

// receive returns the next change or bookmark, skipping events that are neither.
func (a *attempt) receive(ctx context.Context, w *openWatch) (watch.Event, metav1.Object, error) {
	for ctx.Err() == nil {
		event, err := w.stream.next()
		if err != nil {
			return event, nil, err
		}
		if event.Type == watch.Error {
			return event, nil, apierrors.FromObject(event.Object)
		}
		metadata, err := a.expected.check(event)
		if err == nil {
			w.events++
			return event, metadata, nil
		}
		utilruntime.HandleErrorWithContext(ctx, err, "Skipping a watch event", "type", a.options.Description)
	}
	return watch.Event{}, nil, context.Cause(ctx)
}

// openWatch is one watch request, with the means to end it from outside.
type openWatch struct {
	source  Source
	options metav1.ListOptions
	ctx     context.Context
	cancel  context.CancelCauseFunc
	overdue *time.Timer
	began   time.Time
	stream  stream // nil until opened
	events  int
}

func (a *attempt) newWatch(ctx context.Context, options metav1.ListOptions) *openWatch {
	w := &openWatch{source: a.source, options: options, began: time.Now()}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	timeout := 2 * minWatchTimeout
	if seconds := options.TimeoutSeconds; seconds != nil && *seconds > 0 {
		timeout = time.Duration(*seconds) * time.Second
	}
	w.overdue = time.AfterFunc(timeout+overdueAfter, func() { w.cancel(errOverdue) })
	return w
}

func (w *openWatch) open() (err error) {
	w.stream, err = w.source.watch(w.ctx, w.options)
	return err
}

// outcome prefers our reason for ending the watch to the error that this caused.
func (w *openWatch) outcome(s step, err error) outcome {
	if cause := context.Cause(w.ctx); cause != nil {
		err = cause
	}
	return outcome{step: s, err: err, opened: w.stream != nil, lasted: time.Since(w.began)}
}

func (w *openWatch) close() {
	w.overdue.Stop()
	w.cancel(nil)
	if w.stream != nil {
		w.stream.close()
	}
}
