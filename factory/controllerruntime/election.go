package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/leader"
)

const (
	// defaultRenewDeadline is controller-runtime's.
	defaultRenewDeadline = 10 * time.Second
	// readyPatience is how long an attempt at the lease waits for the next rounds. That saves a retry period.
	readyPatience = 500 * time.Millisecond
)

// election campaigns for a manager, on the lock that controller-runtime would use.
type election struct {
	elector    *leader.Elector
	leadership *leadership
	// events is nil for a lock of the program's own.
	events *leaseEvents
	logger logr.Logger
	// lost gets the rounds of each lost lease, and fatal the error of one that ends the manager.
	lost  chan []*round
	fatal chan error
}

func newElection(restConfig *rest.Config, options manager.Options, l *leadership, logger logr.Logger) (_ *election, err error) {
	timings := leader.Config{
		LeaseDuration: config.Value(options.LeaseDuration), RenewDeadline: config.Value(options.RenewDeadline),
		RetryPeriod: config.Value(options.RetryPeriod), KeepOnReturn: !options.LeaderElectionReleaseOnCancel,
	}
	e := &election{leadership: l, logger: logger.WithName("leaderelection"), lost: make(chan []*round, 1), fatal: make(chan error, 1)}
	lock := options.LeaderElectionResourceLockInterface
	if lock == nil {
		restConfig = cmp.Or(options.LeaderElectionConfig, restConfig)
		if e.events, err = newLeaseEvents(restConfig, options.EventBroadcaster); err != nil { //nolint:staticcheck // Programs still set it.
			return nil, err
		}
		if lock, err = leaderelection.NewResourceLock(rest.CopyConfig(restConfig), e.events, leaderelection.Options{
			LeaderElection:             true,
			LeaderElectionResourceLock: options.LeaderElectionResourceLock,
			LeaderElectionNamespace:    options.LeaderElectionNamespace,
			LeaderElectionID:           options.LeaderElectionID,
			LeaderLabels:               options.LeaderElectionLabels,
			RenewDeadline:              cmp.Or(timings.RenewDeadline, defaultRenewDeadline),
		}); err != nil {
			return nil, err
		}
	}
	if e.elector, err = leader.NewWithLock(lockOfReadyManager{lock, l}, timings); err != nil {
		return nil, err
	}
	return e, nil
}

// run campaigns until ctx ends. It fails if leader-only work outlasts a lost lease, or if a restart may cure the campaign.
func (e *election) run(ctx context.Context) error {
	e.leadership.announce(e.logger)
	if e.events != nil {
		defer e.events.start(ctx)()
	}
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, e.logger))
	defer cancel()
	err := e.elector.Run(ctx, func(lease context.Context) error {
		e.lead(lease, cancel)
		return nil
	})
	switch {
	case errors.Is(err, leader.ErrWorkStuck):
		var stuck []string
		cancel()
		for _, r := range e.leadership.allRounds() {
			stuck = append(stuck, r.runnables.leaderOnly.wait(ctx)...)
		}
		return stuckError{strings.Join(stuck, ", ")}
	case err != nil:
		return fmt.Errorf("leader election lost: %w", err)
	default:
		return nil
	}
}

// stuckError stands in for the elector's own, whose cure is an option that a manager does not have.
type stuckError struct{ names string }

func (e stuckError) Error() string {
	return fmt.Sprintf("leader election lost, and %s is still running when another replica may lead: "+
		"make it return when its context ends, or make LeaseDuration longer", e.names)
}

func (stuckError) Unwrap() []error { return []error{leader.ErrWorkStuck, leader.ErrLeaseLost} }

// lead is one term. After a lost lease it returns once the leader-only work has.
func (e *election) lead(lease context.Context, endCampaign func()) {
	e.leadership.begin(lease)
	<-lease.Done()
	cause := context.Cause(lease)
	if !errors.Is(cause, leader.ErrLeaseLost) {
		return // The manager has stopped, and has waited for its runnables as long as it may.
	}
	lost, fatal := e.leadership.lose(cause)
	if fatal != nil {
		endCampaign()
		e.fatal <- fatal
		e.leadership.outside.wait(context.Background())
	} else {
		select {
		case e.lost <- lost:
		case <-e.leadership.stopping.Done():
		}
	}
	for _, r := range lost {
		r.runnables.leaderOnly.wait(context.Background())
	}
}

// lockOfReadyManager keeps a manager from winning the lease while it has no rounds to lead with. client-go's
// elector reads the lease before it takes it, and the first read that works is the sign to set the rounds up.
type lockOfReadyManager struct {
	resourcelock.Interface
	leadership *leadership
}

func (l lockOfReadyManager) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	patience, cancel := context.WithTimeout(ctx, readyPatience)
	defer cancel()
	wasReady := l.leadership.stopping.Err() != nil || l.leadership.awaitReady(endedContext)
	record, raw, err := l.Interface.Get(ctx)
	readable := err == nil || apierrors.IsNotFound(err)
	switch l.leadership.setReadable(readable); {
	case wasReady || !readable:
		return record, raw, err
	case l.leadership.awaitReady(patience):
		return l.Interface.Get(ctx)
	default:
		return nil, nil, errNotReady
	}
}

// endedContext makes a wait look once.
var endedContext = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
