package listwatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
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

// question lets callers who need the same fact share one request. The zero value is ready for use.
type question[T any] struct {
	// costly makes callers wait for a request that they can use, however long it takes.
	costly bool

	mu sync.Mutex
	// finished is the newest request whose result any caller may use.
	finished call[T]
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

// ask returns the result of a call of request that began after since, by this caller or by
// another. Another caller's error is used only if holdsForAll accepts it.
func (q *question[T]) ask(ctx context.Context, since Moment, holdsForAll func(error) bool, request func() (T, error)) (value T, err error) {
	for ctx.Err() == nil {
		q.mu.Lock()
		finished, running := q.finished, q.running
		if finished.began > since {
			q.mu.Unlock()
			return finished.value, finished.err
		}
		var overdue <-chan time.Time
		switch {
		case running != nil && q.costly && running.began > since:
		case running != nil && time.Now().Before(running.overdue):
			overdue = time.After(time.Until(running.overdue))
		default:
			mine, shared := &call[T]{began: Now(), overdue: time.Now().Add(patience)}, false
			q.running = mine
			q.mu.Unlock()
			defer func() { q.finish(mine, shared) }()
			mine.value, mine.err = request()
			shared = mine.err == nil || (ctx.Err() == nil && holdsForAll(mine.err))
			return mine.value, mine.err
		}
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		changed := q.changed
		q.mu.Unlock()
		select {
		case <-changed:
		case <-overdue:
		case <-ctx.Done():
		}
	}
	return value, context.Cause(ctx)
}

func (q *question[T]) finish(c *call[T], shared bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if shared && c.began > q.finished.began {
		q.finished = *c
	}
	if q.running == c {
		q.running = nil
	}
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// forget lets go of the last result, which may be large.
func (q *question[T]) forget() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.finished = call[T]{}
}
