package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

const (
	// setupAttempts allows for a server that is back for a moment, or only in part.
	setupAttempts = 3
	// defaultGracePeriod is controller-runtime's.
	defaultGracePeriod = 30 * time.Second
)

// EveryTerm says that a leader-only runnable can be started again. Adding the result to a [Manager] is
// SetupEveryTerm with a function that adds r. Whatever r starts must have ended by the time it returns
// from a cancelled context.
func EveryTerm(r manager.Runnable) manager.Runnable { return everyTerm{r} }

type everyTerm struct{ manager.Runnable }

func (m *termManager) SetupEveryTerm(setup func(context.Context, manager.Manager) error) error {
	if setup == nil {
		return errors.New("SetupEveryTerm: the function is nil")
	}
	if m.stopping.Err() != nil {
		return fmt.Errorf("SetupEveryTerm: %w", errStopping)
	}
	r, err := m.newRound(setup, false)
	if err == nil {
		err = m.launch(r, nil)
	}
	if err != nil {
		return fmt.Errorf("SetupEveryTerm: %w", err)
	}
	return nil
}

// launch runs a round once the manager's caches have synced.
func (m *termManager) launch(r, before *round) error {
	m.leadership.enrol(r, before)
	err := m.runnables.rounds.add("a round of SetupEveryTerm", r.run)
	if err != nil {
		r.abort(err)
	}
	return err
}

// renewRounds sets up the next rounds after each lost lease: in their first order, and only once all
// of the last have stopped.
func (m *termManager) renewRounds(ctx context.Context) error {
	for {
		var lost []*round
		select {
		case lost = <-m.election.lost:
		case <-ctx.Done():
			return nil
		}
		for _, r := range lost {
			select {
			case <-r.done:
			case <-ctx.Done():
			}
		}
		for _, r := range lost {
			if err := m.renew(r); err != nil && m.stopping.Err() == nil {
				return fmt.Errorf("SetupEveryTerm failed after a lost lease, so it may not be fit to run twice: %w", err)
			}
		}
	}
}

func (m *termManager) renew(before *round) error {
	for attempt := 1; m.leadership.awaitReadable(m.stopping) && m.stopping.Err() == nil; attempt++ {
		next, err := m.newRound(before.setup, true)
		if err == nil {
			return m.launch(next, before)
		}
		if attempt == setupAttempts {
			return err
		}
		m.GetLogger().Error(err, "SetupEveryTerm failed after a lost lease; will retry")
		m.leadership.setReadable(false)
	}
	return nil
}

// gracePeriod bounds the wait for a round's runnables. The next round needs them gone, so zero means the default.
func (m *termManager) gracePeriod() (context.Context, context.CancelFunc) {
	switch period := config.Value(m.given.GracefulShutdownTimeout); {
	case period < 0:
		return context.WithCancel(context.Background())
	case period == 0:
		return context.WithTimeout(context.Background(), defaultGracePeriod)
	default:
		return context.WithTimeout(context.Background(), period)
	}
}
