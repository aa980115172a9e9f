// Package coalesce lets callers who need the same fact from a server share one request.
package coalesce

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Moment orders the times at which something needs to be known, and requests are made.
// Unlike times of a clock, no two are equal.
type Moment int64

var lastMoment atomic.Int64

// Now returns a moment that is later than all before it.
func Now() Moment { return Moment(lastMoment.Add(1)) }

// patience is how long a request in flight holds up other callers. It may hang for a reason
// that concerns only its own namespace.
const patience = time.Second

// Request lets callers who need the same fact share one request. The zero value is ready for use.
type Request[T any] struct {
	// Identical says that every caller would send the very same request. They then share any
	// error, and wait for a request that they can use however long it takes.
	Identical bool

	mu sync.Mutex
	// finished is the newest request whose result any caller may use, or nil.
	finished *call[T]
	// running is the newest request in flight, or nil.
	running *call[T]
	// changed is closed when a request ends. It is nil if nobody waits.
	changed chan struct{}
}

type call[T any] struct {
	began   Moment
	overdue time.Time
	value   T
	err     error
}

// Do returns the result of a call of request that began after since, by this caller or by
// another. A 401 or a 403 is not shared, since rights differ by namespace.
func (r *Request[T]) Do(ctx context.Context, since Moment, request func() (T, error)) (value T, err error) {
	for ctx.Err() == nil {
		r.mu.Lock()
		finished, running := r.finished, r.running
		if finished != nil && finished.began > since {
			r.mu.Unlock()
			return finished.value, finished.err
		}
		var overdue <-chan time.Time
		switch {
		case running != nil && r.Identical && running.began > since:
		case running != nil && time.Now().Before(running.overdue):
			overdue = time.After(time.Until(running.overdue))
		default:
			mine, shared := &call[T]{began: Now(), overdue: time.Now().Add(patience)}, false
			r.running = mine
			r.mu.Unlock()
			defer func() { r.finish(mine, shared) }()
			mine.value, mine.err = request()
			refused := apierrors.IsForbidden(mine.err) || apierrors.IsUnauthorized(mine.err)
			shared = mine.err == nil || (ctx.Err() == nil && (r.Identical || !refused))
			return mine.value, mine.err
		}
		if r.changed == nil {
			r.changed = make(chan struct{})
		}
		changed := r.changed
		r.mu.Unlock()
		select {
		case <-changed:
		case <-overdue:
		case <-ctx.Done():
		}
	}
	return value, context.Cause(ctx)
}

func (r *Request[T]) finish(c *call[T], shared bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if shared && (r.finished == nil || c.began > r.finished.began) {
		r.finished = c
	}
	if r.running == c {
		r.running = nil
	}
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// Forget lets go of the last result, which may be large.
func (r *Request[T]) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = nil
}
