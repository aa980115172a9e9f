package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/recorder"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/leader"
)

// election campaigns for a manager, on the lock that controller-runtime would use.
type election struct {
	elector *leader.Elector
	events  *leaseEvents
	gate    *writeGate
	terms   *terms
	logger  logr.Logger
}

func newElection(restConfig *rest.Config, options manager.Options, logger logr.Logger) (_ *election, err error) {
	timings := leader.Config{
		LeaseDuration: config.Value(options.LeaseDuration), RenewDeadline: config.Value(options.RenewDeadline),
		RetryPeriod: config.Value(options.RetryPeriod), KeepOnReturn: !options.LeaderElectionReleaseOnCancel,
	}
	e := &election{terms: newTerms(), logger: logger.WithName("leaderelection")}
	lock := options.LeaderElectionResourceLockInterface
	if lock == nil {
		restConfig = cmp.Or(options.LeaderElectionConfig, restConfig)
		if e.events, err = newLeaseEvents(restConfig); err != nil {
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
	if e.elector, err = leader.NewWithLock(lock, timings); err != nil {
		return nil, err
	}
	e.gate = &writeGate{elector: e.elector}
	return e, nil
}

// run campaigns until stopped is closed, so the lease outlasts a graceful shutdown. It returns an
// error at once if a lease is lost and something cannot be kept from running beside the next leader.
func (e *election) run(ctx context.Context, stopped <-chan struct{}, caches *cacheList, elected chan<- struct{}) error {
	ctx, cancel := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), e.logger))
	defer cancel()
	unpaused, ended := make(chan error, 1), make(chan error, 1)
	go func() {
		ended <- e.campaign(ctx, func(lease context.Context) error {
			if err := e.lead(lease, caches, elected); err != nil {
				cancel()
				unpaused <- err
			}
			return nil
		})
	}()
	for {
		select {
		case <-stopped:
			stopped = nil
			cancel()
		case err := <-unpaused:
			return err
		case err := <-ended:
			switch {
			case len(unpaused) > 0:
				return <-unpaused
			case errors.Is(err, leader.ErrWorkStuck):
				return fmt.Errorf("leader election lost, and %s is still running: %w", e.terms.stillBusy(), err)
			default:
				e.gate.disarm() // A program may clean up once its manager has stopped.
				return err
			}
		}
	}
}

func (e *election) campaign(ctx context.Context, work func(context.Context) error) error {
	if e.events != nil {
		defer e.events.start(ctx)()
	}
	return e.elector.Run(ctx, work)
}

// lead runs one term. It is an error if that ends with something that cannot wait for the next.
func (e *election) lead(lease context.Context, caches *cacheList, elected chan<- struct{}) error {
	t := e.terms.prepare(lease)
	defer t.proofs.wait()
	if t.proofs.begin(t.ctx, caches.all()) {
		e.gate.arm()
		e.terms.open(t, elected)
	}
	<-lease.Done()
	if !errors.Is(context.Cause(lease), leader.ErrLeaseLost) {
		return nil // The manager has stopped, and has waited for its runnables as long as it may.
	}
	if err := e.terms.close(); err != nil {
		return fmt.Errorf("leader election lost: %w: %w", context.Cause(lease), err)
	}
	t.busy.Wait()
	return nil
}

// leaseEvents records who leads, as controller-runtime does. Its goroutines last only for a run.
type leaseEvents struct {
	record.EventRecorder // nil before start
	sink                 record.EventSink
	source               string
}

func newLeaseEvents(restConfig *rest.Config) (*leaseEvents, error) {
	core, err := corev1client.NewForConfig(restConfig)
	if err != nil {
		return nil, fmt.Errorf("make a client for the election's events: %w", err)
	}
	return &leaseEvents{sink: &corev1client.EventSinkImpl{Interface: core.Events("")}}, nil
}

func (l *leaseEvents) start(ctx context.Context) (stop func()) {
	broadcaster := record.NewBroadcaster(record.WithContext(context.WithoutCancel(ctx)))
	broadcaster.StartRecordingToSink(l.sink)
	// The lock's subject says its kind, so no scheme is asked.
	l.EventRecorder = broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: l.source})
	return broadcaster.Shutdown
}

// GetEventRecorderFor implements recorder.Provider.
func (l *leaseEvents) GetEventRecorderFor(name string) record.EventRecorder {
	l.source = name
	return l
}

// GetEventRecorder implements recorder.Provider. A lock takes only the other kind of recorder.
func (*leaseEvents) GetEventRecorder(string) recorder.EventRecorder { return nil }
