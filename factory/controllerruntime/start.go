package controllerruntime

import (
	"context"
	"errors"
	"fmt"

	"github.com/safeinformer/safeinformer/factory/leader"
)

func (m *termManager) Start(ctx context.Context) error {
	if m.started.Swap(true) {
		return errors.New("manager already started") // Programs match controller-runtime's text.
	}
	defer m.abort()
	ready := make(chan struct{})
	if err := m.prepare(ready); err != nil {
		return fmt.Errorf("start the manager: %w", err)
	}
	defer m.registerMetrics()()

	m.startContext.Store(new(ctx))
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, m.beginStop)
	stopped, campaigned := make(chan error, 1), make(chan error, 1)
	go func() { stopped <- m.Manager.Start(ctx) }()
	// The lease outlasts a graceful stop.
	campaign, endCampaign := context.WithCancel(context.WithoutCancel(ctx))
	defer endCampaign()
	go func() { campaigned <- m.campaign(campaign, ready) }()

	var failure error
	var fatal <-chan error
	if m.election != nil {
		fatal = m.election.fatal
	}
	for {
		select {
		case err := <-m.failure:
			failure = both(failure, err)
		case err := <-fatal:
			return both(failure, err) // Another replica is about to lead, so there is no time for a graceful stop.
		case err := <-campaigned:
			if campaigned = nil; len(fatal) > 0 {
				return both(failure, <-fatal)
			}
			if failure = both(failure, err); errors.Is(err, leader.ErrWorkStuck) {
				return failure
			}
		case err := <-stopped:
			if endCampaign(); campaigned != nil {
				m.abort()
				err = both(err, <-campaigned)
			}
			if len(m.failure) > 0 {
				failure = both(failure, <-m.failure)
			}
			return both(failure, err)
		}
		stop()
	}
}

// both is errors.Join, except that it returns a lone error as it is, which programs compare.
func both(a, b error) error {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	default:
		return errors.Join(a, b)
	}
}

// prepare has the inner manager run the runnables, after its servers and before its cache stops.
// ready is closed once those that need no leader have started.
func (m *termManager) prepare(ready chan<- struct{}) error {
	if err := m.kinds.copyAll(); err != nil {
		return err
	}
	m.builders.freeze()
	m.readiness.begin(m.GetLogger())
	if m.election != nil {
		if err := m.runnables.rounds.add("the set-up of a round", m.renewRounds); err != nil {
			return err
		}
	}
	return m.Manager.Add(onEveryReplica(func(ctx context.Context) error {
		if started, err := m.runnables.start(m.stoppingOr(ctx)); started {
			close(ready)
		} else if err != nil {
			m.fail(err)
		}
		<-ctx.Done()
		m.beginStop()
		m.runnables.stop(m.over)
		return nil
	}))
}

// stoppingOr returns a context that ends with ctx, and as soon as the manager begins to stop.
func (m *termManager) stoppingOr(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	if context.AfterFunc(m.stopping, cancel); m.stopping.Err() != nil {
		cancel()
	}
	return ctx
}

type onEveryReplica func(context.Context) error

func (r onEveryReplica) Start(ctx context.Context) error { return r(ctx) }
func (onEveryReplica) NeedLeaderElection() bool          { return false }

// campaign leads, or tries to, from the time that the manager is ready until ctx ends.
func (m *termManager) campaign(ctx context.Context, ready <-chan struct{}) error {
	select {
	case <-ready:
	case <-m.stopping.Done():
	}
	if m.leadership.awaitReady(m.stopping) && m.stopping.Err() == nil {
		if m.election != nil {
			return m.election.run(ctx)
		}
		m.leadership.begin(ctx)
	}
	<-ctx.Done()
	return nil
}

// fail ends the manager with an error. One that comes while it is stopping is only logged.
func (m *termManager) fail(err error) {
	// A runnable may see the end of Start's context before the manager does.
	if ctx := m.startContext.Load(); m.stopping.Err() == nil && (ctx == nil || (*ctx).Err() == nil) {
		select {
		case m.failure <- err:
			m.beginStop()
			return
		default:
		}
	}
	if !errors.Is(err, context.Canceled) {
		m.GetLogger().Error(err, "A runnable failed while the manager was stopping")
	}
}

// abort cancels whatever is still running. It does not wait.
func (m *termManager) abort() {
	m.markOver()
	m.runnables.abort(nil)
	for _, r := range m.leadership.allRounds() {
		r.abort(errRoundStopped)
	}
}
