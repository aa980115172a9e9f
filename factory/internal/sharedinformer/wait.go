package sharedinformer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// errNeverStarted is why an informer that has no run cannot be waited for.
var errNeverStarted = errors.New("requested but never started: call Start after requesting it")

// WaitForSync waits for the first list or, after a restart, for a fresh store.
func (i *Informer) WaitForSync(ctx context.Context) error {
	switch s := i.driver.snapshot().session; {
	case s == nil:
		return errNeverStarted
	case !s.restart:
		select {
		case <-i.publisher.Synced():
		case <-s.Done():
		case <-ctx.Done():
		}
		if i.HasSynced() {
			return nil
		}
		return because(whyNot(ctx, s.Run), i.Progress())
	case ctx.Err() != nil && s.fresh.Load():
		// Callers poll with a closed channel, which leaves no time for a new proof.
		return nil
	default:
		return i.waitFor(ctx, s, proveAsFarAsPossible)
	}
}

// proveAsFarAsPossible is WaitForFresh, except that a loop which allows no proof makes do with its list.
func proveAsFarAsPossible(l Loop, ctx context.Context, since listwatch.Moment) error { //nolint:revive // It has the shape of a method expression.
	return l.WaitForVersion(ctx, "", since)
}

// WaitForFresh waits until the store holds at least what the server holds now.
func (i *Informer) WaitForFresh(ctx context.Context) error {
	s := i.driver.snapshot().session
	if s == nil {
		return errNeverStarted
	}
	return i.waitFor(ctx, s, Loop.WaitForFresh)
}

// waitFor proves every desired stream fresh, and waits until the store shows them. If a
// reload brings other streams meanwhile, it starts again with those.
func (i *Informer) waitFor(ctx context.Context, s *session, prove func(Loop, context.Context, listwatch.Moment) error) error {
	i.driver.awaitRebuild(ctx)
	since := listwatch.Now()
	for {
		desired := i.driver.snapshot().desired
		if ctx.Err() != nil || s.Err() != nil {
			return because(whyNot(ctx, s.Run), problemsOf(desired.streams))
		}
		jobs := make([]job, len(desired.streams))
		for n, stream := range desired.streams {
			jobs[n] = job{stream, func(ctx context.Context) error { return prove(stream.loop, ctx, since) }}
		}
		switch outcome, problems := s.runJobs(ctx, desired.superseded, "the freshness check of "+i.description, jobs); {
		case outcome == jobsDone && slices.ContainsFunc(desired.streams, awaitsRelist):
			// One stream has found a restore, after another had been proved by its version.
		case outcome == jobsDone:
			select {
			case <-desired.served:
			case <-desired.superseded:
			case <-s.Done():
			case <-ctx.Done():
			}
			if run.IsClosed(desired.served) {
				s.fresh.Store(true)
				return nil
			}
		case run.IsClosed(desired.superseded):
		case ctx.Err() != nil || s.Err() != nil:
			return because(whyNot(ctx, s.Run), problems)
		default:
			return problems
		}
	}
}

// awaitsRelist reports whether the server has gone back since the stream's last list. One that
// has got a 404, or a 403 that will do, since has had its answer.
func awaitsRelist(s *stream) bool {
	status := s.loop.Status()
	return status.Restored && status.Condition.State != retry.NotInstalled && !status.Condition.Excused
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
