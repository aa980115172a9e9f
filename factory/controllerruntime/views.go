package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// views is how one round sees the informers of our caches, whichever cluster they are for.
type views struct {
	ctx context.Context
	end context.CancelCauseFunc
	// byEntry has an *entryView for each *entry that the round has asked for. It is written under mu.
	byEntry sync.Map
	proofs  sync.WaitGroup
	// settingUp is true until the set-up function returns. As before a cache's start, GetInformer does not wait then.
	settingUp atomic.Bool

	mu sync.Mutex
	// prove is false until a lease has been lost. A process that has just started needs no proof.
	prove bool
}

// entryView is a round's view of one informer.
type entryView struct {
	*sharedinformer.View
	entry *entry
	// first is the proof at the round's first request, and election the one at its election, or nil.
	first    proof
	election atomic.Pointer[proof]
	fresh    freshNamespaces
	// watched says that the round has asked for the informer itself, and has not only read from it.
	watched atomic.Bool
}

// proof is a wait for an informer that began at some time.
type proof struct {
	done  <-chan struct{}
	began time.Time
}

func newViews(prove bool) *views {
	vs := &views{prove: prove}
	vs.settingUp.Store(true)
	vs.ctx, vs.end = context.WithCancelCause(context.Background())
	return vs
}

type viewsKey struct{}

// into returns a context with which any cache of ours is read through the views.
func (vs *views) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, viewsKey{}, vs)
}

func viewsIn(ctx context.Context) *views {
	vs, _ := ctx.Value(viewsKey{}).(*views)
	return vs
}

// of returns the view of an informer. It fails once the round is over, when the store may be stale.
func (vs *views) of(e *entry) (*entryView, error) {
	if known, ok := vs.byEntry.Load(e); ok && vs.ctx.Err() == nil {
		return known.(*entryView), nil
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.ctx.Err() != nil {
		return nil, vs.errOver(e)
	}
	if known, ok := vs.byEntry.Load(e); ok {
		return known.(*entryView), nil
	}
	ctx, cancel := context.WithCancel(vs.ctx)
	v := &entryView{View: e.informer.NewView(ctx, sharedinformer.ViewOptions{Passive: true, Unproved: !vs.prove}), entry: e}
	v.first = proof{v.HasSyncedChecker().Done(), time.Now()}
	v.Start(logr.NewContext(ctx, e.logger))
	vs.byEntry.Store(e, v)

	// A round may last for good, so it must let go of an informer that is removed.
	detach := context.AfterFunc(e.removed, func() {
		cancel()
		vs.byEntry.Delete(e)
	})
	context.AfterFunc(ctx, func() {
		if detach(); v.watched.Swap(true) {
			e.watchers.Add(-1)
		}
	})
	return v, nil
}

func (vs *views) errOver(e *entry) error {
	return fmt.Errorf("cannot read %s: its round of SetupEveryTerm is over: %w", e.gvk.Kind, context.Cause(vs.ctx))
}

// watch counts the round among those who need the informer, until the round ends.
func (v *entryView) watch() {
	if !v.watched.Swap(true) {
		v.entry.watchers.Add(1)
	}
}

// pending returns a proof that has yet to succeed, or nil.
func (v *entryView) pending() *proof {
	for _, p := range [...]*proof{&v.first, v.election.Load()} {
		if p != nil && !run.IsClosed(p.done) {
			return p
		}
	}
	return nil
}

func (vs *views) all() (all []*entryView) {
	for _, v := range vs.byEntry.Range {
		all = append(all, v.(*entryView))
	}
	return all
}

// proveAgain makes each further read wait until its kind has all that the server has now.
func (vs *views) proveAgain() {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.prove = true; vs.ctx.Err() != nil {
		return
	}
	for _, v := range vs.all() {
		done := make(chan struct{})
		v.election.Store(&proof{done, time.Now()})
		vs.proofs.Go(func() {
			// It fails only if the round or the informer ends, which readers see for themselves.
			if v.Informer.WaitForFresh(logr.NewContext(vs.ctx, v.entry.logger)) == nil {
				close(done)
			}
		})
	}
}

// awaitWatched waits for the proofs of the informers that the round watches. It fails if one is still refused after the timeout.
func (vs *views) awaitWatched(ctx context.Context, timeout time.Duration) error {
	for _, v := range vs.all() {
		if !v.watched.Load() {
			continue
		}
		err := v.entry.await(ctx, vs, v.pending, func(p *proof) error { return v.entry.refusalAfter(timeout, p, v.entry.failure()) })
		if err != nil && v.entry.removed.Err() == nil {
			return err
		}
	}
	return nil
}

// whyNotFresh returns what keeps the informers that the round watches from being fresh, or nil.
func (vs *views) whyNotFresh() error {
	var errs []error
	for _, v := range vs.all() {
		if v.watched.Load() && v.pending() != nil {
			errs = append(errs, v.entry.failure())
		}
	}
	return errors.Join(errs...)
}

// wait follows end. It returns once the round's handlers have, or ctx has ended, and names those that have not.
func (vs *views) wait(ctx context.Context) (stillRunning []string) {
	vs.mu.Lock()
	all := vs.all()
	vs.mu.Unlock()
	vs.proofs.Wait()
	for _, v := range all {
		if err := (run.Call{}).Wait(ctx, v.Retire()...); err != nil {
			stillRunning = append(stillRunning, "a handler of "+v.entry.gvk.Kind)
		}
		v.Close()
	}
	return stillRunning
}
