package shared

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/internal/listwatch"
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
		select {
		case <-i.synced:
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
		// An informer that is not ours may allow no proof. Its new list then has to do.
		return i.waitFor(ctx, s, func(ctx context.Context, f *feed) error {
			if f.spec.Load().Origin.Construct != nil {
				return f.loop.WaitForVersion(ctx, "")
			}
			return f.loop.WaitForFresh(ctx)
		})
	}
}

// WaitForFresh waits until the store holds at least what the server holds now.
func (i *Informer) WaitForFresh(ctx context.Context) error {
	s := i.session()
	if s == nil {
		return ErrNeverStarted
	}
	return i.waitFor(ctx, s, func(ctx context.Context, f *feed) error { return f.loop.WaitForFresh(ctx) })
}

// waitFor proves every feed fresh and sees it shown. If a reload brings other feeds
// meanwhile, it starts again with those.
func (i *Informer) waitFor(ctx context.Context, s *session, prove func(context.Context, *feed) error) error {
	for {
		wanted := i.wanted.Load()
		if ctx.Err() != nil || s.Err() != nil {
			return because(whyNot(ctx, s.Run), problems(wanted.feeds))
		}
		err := i.forEach(ctx, s, wanted, wanted.feeds, "the freshness check", func(ctx context.Context, f *feed) error {
			err := prove(ctx, f)
			if err == nil && !i.changed.await(ctx, func() bool { return i.shown.Load() == wanted }) {
				err = context.Cause(ctx)
			}
			return err
		})
		if err == nil {
			s.fresh.Store(true)
		}
		if err == nil || i.wanted.Load() == wanted {
			return err
		}
	}
}

var (
	errCalledOff = errors.New("called off")
	errPanicked  = errors.New("it panicked")
)

// forEach does a job for each feed, all at once, and ends them at the first failure
// or with ctx, the run or the layout. The jobs call the user's tweak and client, so
// they are tasks that Stop awaits.
func (i *Informer) forEach(ctx context.Context, s *session, l *layout, feeds []*feed, what string, job func(context.Context, *feed) error) error {
	jobs, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	errs, finished := make([]error, len(feeds)), make(chan int, len(feeds))
	for n, f := range feeds {
		if errs[n] = errCalledOff; !s.Go(what+" of "+i.description, func(context.Context) {
			defer func() { finished <- n }()
			errs[n] = errPanicked
			errs[n] = job(jobs, f)
		}) {
			finished <- n
		}
	}
	failed := false
	for range feeds {
		var n int
		select {
		case n = <-finished:
			if errs[n] == nil {
				continue
			}
			failed = true
			cancel(errCalledOff)
			continue
		case <-ctx.Done():
		case <-s.Done():
		case <-l.superseded:
		}
		cancel(errCalledOff)
		n = <-finished
		failed = failed || errs[n] != nil
	}
	if !failed {
		return nil
	}

	var cause error
	if ctx.Err() != nil || s.Err() != nil {
		cause = whyNot(ctx, s.Run)
	}
	var found []error
	for n, f := range feeds {
		switch failure, ok := errors.AsType[*listwatch.Error](errs[n]); {
		case ok:
			found = append(found, f.explain(failure))
		case !errors.Is(errs[n], errCalledOff):
			found = append(found, errs[n])
		case cause != nil:
			found = append(found, f.problem())
		}
	}
	if err := because(cause, oneLine(found)); err != nil {
		return err
	}
	return errCalledOff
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

// signal wakes those who wait for something about an informer to change.
type signal struct {
	mu   sync.Mutex
	next chan struct{} // nil if nobody waits
}

func (s *signal) broadcast() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// await returns true once done does, or false if ctx ends first.
func (s *signal) await(ctx context.Context, done func() bool) bool {
	for {
		s.mu.Lock()
		if s.next == nil {
			s.next = make(chan struct{})
		}
		next := s.next
		s.mu.Unlock()

		if done() {
			return true
		}
		select {
		case <-next:
		case <-time.After(time.Second): // A watch comes to count as open by lasting.
		case <-ctx.Done():
			return false
		}
	}
}
