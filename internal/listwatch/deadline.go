package listwatch

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

const (
	// minWatchTimeout is the least time that a watch asks for; the most is twice that.
	minWatchTimeout = 5 * time.Minute
	// openWithin is how long a server may take to accept a watch.
	openWithin = time.Minute
	// heldAfter is how long a watch may have no reply, from a server that answers other
	// requests, before it counts as open. Some proxies hold the headers until the first event.
	heldAfter = 3 * time.Second
	// minSilence is how long a watch that has brought a bookmark each minute may bring nothing.
	minSilence = 150 * time.Second
	// pagePatience is how long a page may bring nothing. A server gives up after a
	// minute by default, and the request may first wait for the rate limiter.
	pagePatience = 2 * time.Minute
)

func watchTimeout() *int64 {
	return new(int64(retry.Stretch(minWatchTimeout, rand.Float64()).Seconds()))
}

// RaiseWatchTimeout makes a watch ask for least to twice that, if that is more than the default.
func RaiseWatchTimeout(options *metav1.ListOptions, least time.Duration) {
	if options.TimeoutSeconds != nil && least > minWatchTimeout {
		options.TimeoutSeconds = new(int64(retry.Stretch(least, rand.Float64()).Seconds()))
	}
}

// overdueAfter returns when to hang up on a request that has a timeout: once the
// server has overrun it by a quarter, within 1 to 30 seconds.
func overdueAfter(options metav1.ListOptions, otherwise time.Duration) time.Duration {
	if options.TimeoutSeconds == nil || *options.TimeoutSeconds <= 0 {
		return otherwise
	}
	timeout := time.Duration(*options.TimeoutSeconds) * time.Second
	return timeout + min(max(timeout/4, time.Second), 30*time.Second)
}

// openWatch is one watch request, with the means to end it from outside.
type openWatch struct {
	src     source.Source
	options metav1.ListOptions
	// resumed says that it does not directly follow a list.
	resumed bool
	ctx     context.Context
	cancel  context.CancelCauseFunc
	began   time.Time
	stream  source.Stream // nil until opened
	events  int

	// answered is closed when it has been opened, or presumed so, by whoever stops unanswered.
	answered            chan struct{}
	unanswered, overdue *time.Timer

	// silence is nil until this watch has brought a bookmark. Another's prove nothing: one that
	// begins at the version of the server's cache gets none until that moves.
	silence      *time.Timer
	silentAfter  time.Duration
	lastBookmark time.Time
}

func newWatch(ctx context.Context, src source.Source, options metav1.ListOptions) *openWatch {
	w := &openWatch{src: src, options: options, began: time.Now(), answered: make(chan struct{})}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.unanswered = time.AfterFunc(openWithin, func() { w.cancel(retry.ErrUnanswered) })
	w.overdue = time.AfterFunc(overdueAfter(options, 2*minWatchTimeout), func() { w.cancel(retry.ErrOverdue) })
	return w
}

func (w *openWatch) open() (err error) {
	w.stream, err = w.src.Watch(w.ctx, w.options)
	if err == nil {
		w.presumeOpen()
	}
	return err
}

// presumeOpen reports whether the watch did not count as open before, and does now.
func (w *openWatch) presumeOpen() bool {
	first := w.unanswered.Stop()
	if first {
		close(w.answered)
	}
	return first
}

// endWith ends the watch if ctx ends before stop is called.
func (w *openWatch) endWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { w.cancel(context.Cause(ctx)) })
}

// heardBookmark makes the watch expect more of them. No interval is promised, so it allows
// for two and a half of the longest that it has seen.
func (w *openWatch) heardBookmark() {
	interval := time.Since(w.began)
	if !w.lastBookmark.IsZero() {
		interval = time.Since(w.lastBookmark)
	}
	w.silentAfter, w.lastBookmark = max(w.silentAfter, minSilence, interval*5/2), time.Now()
}

// expectMore ends a watch that has brought bookmarks, unless it is called again in time.
func (w *openWatch) expectMore() {
	if w.silence != nil {
		w.silence.Reset(w.silentAfter)
	} else if w.silentAfter > 0 {
		w.silence = time.AfterFunc(w.silentAfter, func() { w.cancel(retry.ErrSilent) })
	}
}

// outcome prefers our reason for ending the watch to the error that this caused.
func (w *openWatch) outcome(s retry.Step, err error) retry.Outcome {
	o := retry.Outcome{Step: s, Err: err, Opened: w.stream != nil, Lasted: time.Since(w.began)}
	cause := context.Cause(w.ctx)
	if cause != nil {
		o.Err = cause
	}
	select {
	case <-w.answered:
		o.Opened = o.Opened || retry.Classify(o.Err) == retry.Unreachable
	default:
	}
	if s == retry.Watch && o.Opened && cause == nil && errors.Is(err, context.DeadlineExceeded) {
		o.Err = io.EOF // The client's own timeout is no sign of trouble.
	}
	return o
}

func (w *openWatch) close() {
	w.unanswered.Stop()
	w.overdue.Stop()
	if w.silence != nil {
		w.silence.Stop()
	}
	w.cancel(nil)
	if w.stream != nil {
		w.stream.Close()
	}
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
