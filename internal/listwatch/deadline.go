package listwatch

import (
	"context"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// minWatchTimeout is the least time that a watch asks for; the most is twice that.
	minWatchTimeout = 5 * time.Minute
	// openWithin is how long a server may take to accept a watch.
	openWithin = time.Minute
	// silentAfter is how long a server that sends a bookmark each minute may send
	// nothing.
	silentAfter = 150 * time.Second
	// pagePatience is how long a page may bring nothing. A server gives up after a
	// minute by default, and the request may first wait for the rate limiter.
	pagePatience = 2 * time.Minute
)

func watchTimeout() *int64 {
	return new(int64(stretch(minWatchTimeout, rand.Float64()).Seconds()))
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
	source  Source
	options metav1.ListOptions
	ctx     context.Context
	cancel  context.CancelCauseFunc
	overdue *time.Timer
	silence *time.Timer // nil until the server is known to send bookmarks
	began   time.Time
	stream  stream // nil until opened
	events  int
}

func newWatch(ctx context.Context, source Source, options metav1.ListOptions) *openWatch {
	w := &openWatch{source: source, options: options, began: time.Now()}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.overdue = time.AfterFunc(overdueAfter(options, 2*minWatchTimeout), func() { w.cancel(errOverdue) })
	return w
}

func (w *openWatch) open() (err error) {
	defer time.AfterFunc(openWithin, func() { w.cancel(errUnanswered) }).Stop()
	w.stream, err = w.source.watch(w.ctx, w.options)
	return err
}

// expectMore ends the watch unless it is called again in time.
func (w *openWatch) expectMore() {
	if w.silence == nil {
		w.silence = time.AfterFunc(silentAfter, func() { w.cancel(errSilent) })
		return
	}
	w.silence.Reset(silentAfter)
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
	if w.silence != nil {
		w.silence.Stop()
	}
	w.cancel(nil)
	if w.stream != nil {
		w.stream.close()
	}
}
