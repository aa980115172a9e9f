package leader

import (
	"context"
	"errors"
	"sync"
)

// term is one call of work. It ends when its context does.
type term struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	// checkLease reads the clock, and returns an error if the lease can no longer be relied on.
	checkLease func() error

	// lost is closed once the lease is lost, which may be after the term has ended for
	// another reason. loss then says why.
	lost     chan struct{}
	loss     error
	loseOnce sync.Once
}

func newTerm(ctx context.Context, checkLease func() error) *term {
	t := &term{checkLease: checkLease, lost: make(chan struct{})}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	return t
}

// lose ends the term because of a lost lease. The first reason stands.
func (t *term) lose(reason error) {
	t.loseOnce.Do(func() {
		t.loss = reason
		close(t.lost)
		t.cancel(reason)
	})
}

// ended returns nil while the term lasts, and then ErrLeaseLost or the context's error.
//
// It waits for no timer, which in a process that has just woken may be yet to fire. A loss
// that it finds ends the term, so that work which returns on hearing of it is not taken to
// have finished.
func (t *term) ended() error {
	if err := t.checkLease(); err != nil {
		t.lose(err)
	}
	if errors.Is(context.Cause(t.ctx), ErrLeaseLost) {
		return ErrLeaseLost
	}
	return t.ctx.Err()
}
