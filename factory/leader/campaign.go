package leader

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/klog/v2"
)

// outcome is how a campaign ended.
type outcome int

const (
	// finished means that work returned while leading or was no longer wanted, or that
	// campaigning is of no use.
	finished outcome = iota
	// lost means that the lease was lost, and that work is not running.
	lost
	// stuck means that the lease was lost, and that work is still running.
	stuck
)

// campaign is one run of client-go's elector, and the term that it wins.
type campaign struct {
	config *Config
	lock   *lock
	// name is kept because the lock's fields belong to the elector's goroutine.
	name string

	won, gaveUp chan struct{}
	// refused gets an error if the credentials have stopped working.
	refused <-chan error
	// stop ends the elector, which never releases.
	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

func startCampaign(ctx context.Context, config *Config, lock *lock, afterLoss bool) (*campaign, error) {
	c := &campaign{config: config, lock: lock, name: lock.Describe(), won: make(chan struct{}), gaveUp: make(chan struct{})}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		Name:          config.Name,
		LeaseDuration: config.LeaseDuration,
		RenewDeadline: config.RenewDeadline,
		RetryPeriod:   config.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(c.won) },
			OnStoppedLeading: func() { close(c.gaveUp) },
		},
	})
	if err != nil {
		return nil, err
	}
	lock.setTenure(renewal{}, nil)
	if afterLoss {
		lock.refusals = newRefusals(2 * config.LeaseDuration)
		c.refused = lock.refusals.tooLong
	}
	// Renewal outlives ctx, for as long as work does.
	ctx, c.stop = context.WithCancel(forElection(context.WithoutCancel(ctx)))
	c.goroutines.Go(func() { elector.Run(ctx) })
	return c, nil
}

// wait returns when the elector and work both have.
func (c *campaign) wait() { c.goroutines.Wait() }

// serve waits for the lease and runs one term. No deadline here waits for a request,
// which a credential plugin, say, could hold up for ever.
func (c *campaign) serve(ctx context.Context, gate *gate, work func(context.Context) error) (outcome, error) {
	defer c.stop()
	select {
	case <-c.won:
	case <-ctx.Done():
	case err := <-c.refused:
		if ctx.Err() == nil {
			return finished, fmt.Errorf("leader election: %s was lost, and %w", c.name, err)
		}
	}
	if ctx.Err() != nil {
		return finished, nil // An end between terms is not a failure.
	}
	if c.checkLease() != nil {
		return lost, nil // The news of the win came too late to use.
	}

	term := newTerm(ctx, c.checkLease)
	defer term.cancel(nil)
	c.lock.status.enter(Leading)
	returned := make(chan struct{})
	result := errors.New("leader election: work ended its goroutine without returning")
	c.goroutines.Go(func() {
		defer close(returned)
		result = gate.run(term, work)
	})

	loss := c.hold(term, returned)
	if loss == nil {
		return finished, result
	}
	renewed, _ := c.lock.tenure()
	giveUp := time.NewTimer(time.Until(c.config.giveUpAt(renewed, time.Now())))
	defer giveUp.Stop()
	c.lock.status.enter(Stopping)
	term.lose(loss)
	loss = term.loss // The gate may have been first.
	c.stop()
	logger := klog.FromContext(ctx).WithValues("lock", c.name)
	logger.Info("Cancelled the term", "reason", loss)

	select {
	case <-returned:
	case <-giveUp.C:
	}
	if !isClosed(returned) {
		if !c.config.WaitForStuckWork {
			return stuck, fmt.Errorf("leader election: %w (if it is only slow, lengthen LeaseDuration or set WaitForStuckWork): %w", ErrWorkStuck, loss)
		}
		logger.Error(ErrWorkStuck, "Waiting for the lost term's work, although another replica may now lead")
		c.lock.status.enter(Stuck)
		<-returned
	}
	if !errors.Is(context.Cause(term.ctx), loss) {
		return finished, result // ctx ended first, so this answers that.
	}
	if result == nil || errors.Is(result, context.Canceled) || errors.Is(result, ErrLeaseLost) {
		logger.Info("The lost term's work has returned", "result", result)
	} else {
		logger.Error(result, "The lost term's work failed")
	}
	return lost, nil
}

// hold returns nil when work returns, or before that the reason why it must.
func (c *campaign) hold(term *term, returned <-chan struct{}) error {
	for !isClosed(returned) && !isClosed(term.lost) {
		left, err := c.timeLeft()
		if err != nil {
			return err
		}
		select {
		case <-returned:
		case <-term.lost:
		case <-c.gaveUp:
		case <-c.lock.changed:
		case <-time.After(left):
		}
	}
	if isClosed(term.lost) {
		return term.loss // The gate found it, and work may have returned for that reason.
	}
	return nil
}

func (c *campaign) checkLease() error {
	_, err := c.timeLeft()
	return err
}

// timeLeft returns how long the term may last with no further renewal, or why it is over.
func (c *campaign) timeLeft() (time.Duration, error) {
	renewed, taken := c.lock.tenure()
	if taken != nil {
		return 0, taken
	}
	if left := time.Until(c.config.cancelAt(renewed)); left > 0 && !isClosed(c.gaveUp) {
		return left, nil
	}
	err := fmt.Errorf("%w: %s was last renewed %v ago", ErrLeaseLost, c.name, time.Since(renewed.sent).Round(time.Millisecond))
	if last := c.lock.status.get().LastError; last != "" {
		err = fmt.Errorf("%w: %s", err, last)
	}
	return 0, err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
