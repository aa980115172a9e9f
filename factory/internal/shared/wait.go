package shared

import (
	"context"
	"errors"
	"fmt"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// ErrNeverStarted is why an informer that has no run cannot be waited for.
var ErrNeverStarted = errors.New("requested but never started: call Start after requesting it")

// WaitForSync waits for the first list or, after a restart, for a fresh store.
func (i *Informer) WaitForSync(ctx context.Context) error {
	s := i.session()
	switch {
	case s == nil:
		return ErrNeverStarted
	case !s.restart:
		err := AwaitFirstList(ctx, s.Run, i.synced)
		if last := i.reflector.Err(); err != nil && last != nil {
			return fmt.Errorf("%w; last error: %w", err, last)
		}
		return err
	case ctx.Err() != nil && s.fresh.Load():
		// Callers poll with a closed channel, which leaves no time for a new proof.
		return nil
	default:
		return i.waitForFresh(ctx, s)
	}
}

// AwaitFirstList returns nil once synced is closed, or why it will not be.
func AwaitFirstList(ctx context.Context, r *run.Run, synced <-chan struct{}) error {
	select {
	case <-synced:
	case <-r.Done():
	case <-ctx.Done():
	}
	select {
	case <-synced:
		return nil
	default:
		return whyNot(ctx, r)
	}
}

// WaitForFresh waits until the store holds at least what the server holds now.
func (i *Informer) WaitForFresh(ctx context.Context) error {
	s := i.session()
	if s == nil {
		return ErrNeverStarted
	}
	return i.waitForFresh(ctx, s)
}

func (i *Informer) waitForFresh(ctx context.Context, s *session) error {
	if ctx.Err() != nil || s.Err() != nil {
		return whyNot(ctx, s.Run)
	}
	// The proof calls the user's tweak and client, so it is a task that Stop awaits.
	proof, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	result := make(chan error, 1)
	started := s.Go("the freshness check of "+i.description, func(context.Context) {
		defer close(result)
		result <- i.reflector.WaitForFresh(proof)
	})
	if !started {
		return whyNot(ctx, s.Run)
	}
	var err error
	var answered bool
	select {
	case err, answered = <-result:
	case <-ctx.Done():
		cancel(whyNot(ctx, s.Run))
		err, answered = <-result
	case <-s.Done():
		cancel(whyNot(ctx, s.Run))
		err, answered = <-result
	}
	if !answered {
		return errors.New("the freshness check panicked")
	}
	if err == nil {
		s.fresh.Store(true)
	}
	return err
}

// whyNot explains a wait that ctx or the end of the run has cut short. The two
// often end together, and callers test for the context's cause.
func whyNot(ctx context.Context, r *run.Run) error {
	ended := r.Err()
	switch {
	case errors.Is(ended, ErrCannotRun) && ctx.Err() != nil:
		return fmt.Errorf("%w: %w", context.Cause(ctx), ended)
	case errors.Is(ended, ErrCannotRun):
		return ended
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("the informer is stopped: %w", ended)
	}
}
