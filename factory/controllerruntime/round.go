package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/leader"
)

// setupFunc is what the program passes to SetupEveryTerm.
type setupFunc = func(context.Context, manager.Manager) error

var errRoundStopped = errors.New("the manager has stopped")

// round is one call of a set-up function, and all that it has added. It stands in for one life of the process.
type round struct {
	outer *termManager
	setup setupFunc
	// ctx is the one that setup gets.
	ctx       context.Context
	cancel    context.CancelCauseFunc
	runnables *runnables
	views     *views
	gate      roundGate
	elected   chan struct{}
	// controllers has the name of each that has been added.
	controllers sync.Map
	// lease is the context of its term, or nil before that.
	lease atomic.Pointer[context.Context]
	// aborted ends with abort, and done is closed when run returns.
	aborted     context.Context
	markAborted context.CancelCauseFunc
	done        chan struct{}
}

// newRound calls setup. again says that it has been called before. If it fails, nothing is left of the round.
func (m *termManager) newRound(setup setupFunc, again bool) (*round, error) {
	r := &round{outer: m, setup: setup, views: newViews(m.leadership.hasLost()), elected: make(chan struct{}), done: make(chan struct{})}
	base := func() context.Context { return r.views.into(m.baseContext()) }
	r.runnables = newRunnables(base, m.runnables.syncTimeout, r.fail)
	r.aborted, r.markAborted = context.WithCancelCause(context.Background())
	r.ctx, r.cancel = context.WithCancelCause(underManager(base()))
	detach := context.AfterFunc(m.stopping, func() { r.cancel(nil) })
	context.AfterFunc(r.aborted, func() { detach() })
	if m.election != nil {
		r.gate.inTerm = m.election.elector.WriteGate()
	}

	mgr, err := newRoundManager(r, again)
	if err == nil {
		// A read in the set-up may be waiting with a context of its own.
		detach := context.AfterFunc(m.stopping, func() { r.views.end(errRoundStopped) })
		err = mgr.endSetup(setup(r.ctx, mgr))
		detach()
		r.views.settingUp.Store(false)
	}
	if err != nil {
		r.abort(err)
		r.views.wait(context.Background())
		return nil, err
	}
	return r, nil
}

// run returns when the round has stopped: in good order once ctx ends, or all at once after abort.
func (r *round) run(ctx context.Context) error {
	defer close(r.done)
	live, cancel := context.WithCancel(r.views.into(ctx))
	defer cancel()
	defer context.AfterFunc(r.aborted, cancel)()
	if started, err := r.runnables.start(live); started {
		r.outer.leadership.noteReady(r)
	} else if err != nil {
		r.fail(err)
	}
	<-live.Done()
	r.runnables.stop(r.aborted)
	r.abort(errRoundStopped)

	grace, cancel := r.outer.gracePeriod()
	defer cancel()
	if stuck := append(r.runnables.wait(grace), r.views.wait(grace)...); len(stuck) > 0 {
		// The manager must be stopping before done lets the next round be set up.
		r.outer.fail(fmt.Errorf("leader election lost, and %s did not stop within the manager's GracefulShutdownTimeout: %w",
			strings.Join(stuck, ", "), context.Cause(r.aborted)))
	} else if r.lost() {
		var names []string
		for name := range r.controllers.Range {
			names = append(names, name.(string))
		}
		forgetMetricsOf(names)
	}
	return nil
}

// lead starts the leader-only work. With prove, that waits until the informers which the round holds have the
// last leader's writes, and a read of any other kind waits for that kind alone.
func (r *round) lead(lease context.Context, prove bool) {
	r.lease.Store(&lease)
	r.gate.leading.Store(true)
	open := func() {
		r.runnables.leaderOnly.setOpen(true)
		close(r.elected)
	}
	if !prove {
		open()
		return
	}
	r.views.proveAgain()
	_ = r.runnables.warmups.add("the proof of freshness", func(ctx context.Context) error { // It fails only once the round is stopping.
		err := r.views.awaitWatched(ctx, r.runnables.syncTimeout)
		if ctx.Err() != nil || r.outer.stopping.Err() != nil {
			return nil //nolint:nilerr // A wait that the end of the round cut short has not failed.
		}
		if err == nil {
			open()
		}
		return err
	})
}

// lost is true as soon as the elector knows, which may be before abort.
func (r *round) lost() bool {
	lease := r.lease.Load()
	return lease != nil && errors.Is(context.Cause(*lease), leader.ErrLeaseLost)
}

// abort ends the round's writes, reads and contexts. It does not wait.
func (r *round) abort(cause error) {
	r.gate.close(cause)
	r.cancel(cause)
	r.runnables.abort(cause)
	r.views.end(cause)
	r.markAborted(cause)
}

// fail ends the manager, unless the error can be put down to a lost lease.
func (r *round) fail(err error) {
	if r.lost() {
		r.outer.GetLogger().V(1).Info("A runnable returned an error after the lease was lost", "err", err)
		return
	}
	r.outer.fail(withCause(err, func() error { return cmp.Or(r.views.whyNotFresh(), r.runnables.whyNotSynced()) }))
}
