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

// turnPatience is how long a request that began too early to be of use holds up the next.
const turnPatience = time.Second

// question lets those who need to know the same thing share one request.
type question[T any] struct {
	mu     sync.Mutex
	latest *answer[T]
}

type answer[T any] struct {
	asked Moment
	done  chan struct{}
	// These are set before done is closed.
	value  T
	err    error
	shared bool
}

// ask returns the result of a call of request that began after since, by this caller or by
// another. Another's error is taken only if holdsForAll accepts it.
func (q *question[T]) ask(ctx context.Context, since Moment, holdsForAll func(error) bool, request func() (T, error)) (value T, err error) {
	var useless *answer[T]
	for ctx.Err() == nil {
		a, mine := q.join(useless)
		if mine {
			defer close(a.done)
			a.value, a.err = request()
			a.shared = a.err == nil || (ctx.Err() == nil && holdsForAll(a.err))
			return a.value, a.err
		}
		var overdue <-chan time.Time
		if a.asked < since {
			overdue = time.After(turnPatience)
		}
		select {
		case <-a.done:
			if a.asked > since && a.shared {
				return a.value, a.err
			}
		case <-overdue:
		case <-ctx.Done():
		}
		useless = a
	}
	return value, context.Cause(ctx)
}

// join returns the latest answer. If that is the useless one, the caller is to give the next.
func (q *question[T]) join(useless *answer[T]) (a *answer[T], mine bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if mine = q.latest == nil || q.latest == useless; mine {
		q.latest = &answer[T]{asked: Now(), done: make(chan struct{})}
	}
	return q.latest, mine
}

// forget lets go of the latest answer, which may be large.
func (q *question[T]) forget() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.latest = nil
}
