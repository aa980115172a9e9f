package leader

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"
)

var (
	// ErrLeaseLost is wrapped by the [context.Cause] of a term that ended because
	// the lease could not be renewed, or was taken.
	ErrLeaseLost = errors.New("the lease was lost")

	// ErrWorkStuck is wrapped by what [Elector.Run] returns when work has outlasted
	// a lost term, and another replica is about to be free to lead. Only ending the
	// process can stop that work, so the caller should exit at once.
	ErrWorkStuck = errors.New("work did not return after its term was cancelled")
)

// tolerableOverrun is how long past its lease work may run before Check fails. The
// Kubernetes components allow the same.
const tolerableOverrun = 20 * time.Second

// Elector campaigns for one Lease. Its methods may be called from any goroutine.
type Elector struct {
	// config has the timings in use, which may differ from the caller's.
	config Config
	// resource is the lock, and hangUp closes its connections if they are ours.
	resource resourcelock.Interface
	hangUp   func()
	status   tracker
	gate     gate
	// lock is that of the latest Run, and nil if election is disabled.
	lock      atomic.Pointer[lock]
	announcer announcer
	// timingChanges are the messages that the first Run logs.
	timingChanges []string
}

// New checks config and returns an elector. It makes no request.
//
// It takes the server's address, credentials and transport settings from
// restConfig, which it does not change, and which may be nil if election is
// disabled. The user needs get, create and update on the Lease.
func New(restConfig *rest.Config, config Config) (*Elector, error) {
	config.defaultTimings()
	if config.Disabled {
		return newElector(config), nil
	}
	err := completeNames(&config.Namespace, config.Name)
	err = errors.Join(err, config.checkTimings())
	if restConfig == nil {
		err = errors.Join(err, errors.New("the rest.Config is nil"))
	}
	if err != nil {
		return nil, fmt.Errorf("leader election: %w", err)
	}
	e := newElector(config)
	client, err := newClient(restConfig, &e.config)
	if err != nil {
		return nil, fmt.Errorf("leader election: %w", err)
	}
	e.use(client.lock(&e.config), client.hangUp)
	return e, nil
}

// NewWithLock is [New] for a lock of the caller's, such as a Lease with labels or one on a
// fake clientset. The lock may be nil if election is disabled. Nothing else may use it.
//
// The lock gives the identity, and its Describe method the namespace and name. Those fields
// of config must be empty, or agree with it. A [resourcelock.LeaseLock] is copied, and in a
// pod its empty namespace means the pod's own.
//
// Each call of the lock may take half of RenewDeadline, or a second if that is more. Its
// errors should wrap their causes. Its rate limiter, scheme and connections are the caller's
// concern: give it a client that busy workers do not share.
func NewWithLock(lock resourcelock.Interface, config Config) (*Elector, error) {
	config.defaultTimings()
	var err error
	if !isNil(lock) {
		err = takeFromLock("Identity", &config.Identity, lock.Identity())
	}
	if !config.Disabled {
		var unfit error
		lock, unfit = config.adopt(lock)
		err = errors.Join(err, unfit, config.checkTimings())
	}
	if err != nil {
		return nil, fmt.Errorf("leader election: %w", err)
	}
	e := newElector(config)
	if !config.Disabled {
		e.use(givenLock{lock, e.config.requestTimeout()}, func() {})
	}
	return e, nil
}

// newElector returns one that has no lock yet, for a config that has been checked.
func newElector(config Config) *Elector {
	if config.Identity == "" {
		config.Identity = newIdentity()
	}
	e := &Elector{config: config, status: tracker{status: Status{State: Idle, Identity: config.Identity}}}
	if !config.Disabled {
		e.timingChanges = e.config.fitTimings()
		e.announcer.callback = config.OnNewLeader
	}
	return e
}

// use gives a new elector its lock.
func (e *Elector) use(lock resourcelock.Interface, hangUp func()) {
	e.resource, e.hangUp = lock, hangUp
	e.status.status.Lease, e.status.status.LeaseDuration = lock.Describe(), e.config.LeaseDuration
}

// WriteGate returns a wrapper for [rest.Config.Wrap]. Clients that are then built from that
// config write only during a term, whatever context their caller uses.
//
//   - Outside a term a write fails unsent, with an error that a REST client does not retry.
//     The gate reads the clock itself, so a process that wakes past its lease begins no write.
//   - A write that the server has not answered is cancelled when its term ends. The server
//     may apply it all the same.
//   - If work gets either error, its term is already cancelled. If that was for a lost lease,
//     the error wraps [ErrLeaseLost].
//
// Reads, watches, reviews of tokens and access, and the requests of any Elector always pass.
// Opening an exec, attach or port-forward session is a write; the gate does not close one
// that is open. With election disabled, the term is the one call of work.
func (e *Elector) WriteGate() transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper { return gatedTransport{&e.gate, next} }
}

// Status returns what the elector is doing now. It makes no request.
func (e *Elector) Status() Status { return e.status.get() }

// Check is a liveness check, which fits controller-runtime's healthz.Checker. It fails if work
// is still running 20 seconds after its lease expired, which only a restart can cure. It passes
// on a standby, and in an outage once work has returned. It makes no request, and ignores its
// argument.
func (e *Elector) Check(*http.Request) error {
	term, lock := e.gate.current.Load(), e.lock.Load()
	if term == nil || lock == nil {
		return nil
	}
	renewed, _ := lock.tenure()
	overrun := time.Since(renewed.sent.Add(e.config.LeaseDuration))
	// If work has returned meanwhile, renewed may be the next campaign's.
	if overrun <= tolerableOverrun || term != e.gate.current.Load() {
		return nil
	}
	return fmt.Errorf("leader election: %w: the lease expired %v ago", ErrWorkStuck, overrun.Round(time.Second))
}

// Run campaigns for the lease, and calls work each time that it wins. work must do
// everything under term, and return only when all that it started has stopped.
//
//   - If the lease is lost, term is cancelled. Run waits for work, logs its result,
//     and campaigns again.
//   - If work is still running just before another replica may take the lease, Run
//     returns [ErrWorkStuck] and does not release it. See [Config.WaitForStuckWork].
//   - If, after a loss, every request for two lease durations fails because the server
//     refuses our credentials or we refuse its certificate, Run returns an error that
//     wraps the last failure. A restart, which loads them again, may cure that.
//   - If work returns while leading, Run releases the lease and returns work's
//     result, even if that is nil.
//   - If ctx ends during a term, term is cancelled and the lease is renewed until
//     work returns; then the same applies. If it ends between terms, Run returns nil.
//
// Run may be called again once it, and work, have returned. It logs to the klog
// logger in ctx, whose values term shares.
func (e *Elector) Run(ctx context.Context, work func(term context.Context) error) error {
	if work == nil {
		return errors.New("leader election: work is nil")
	}
	if !e.status.begin() {
		return errors.New("leader election: an earlier Run, or its work, has not returned")
	}
	if e.config.Disabled {
		return e.runAlone(ctx, work)
	}

	e.announcer.forget()
	lock := newLock(e.resource, e.hangUp, &e.status, e.announcer.saw)
	e.lock.Store(lock)
	for _, change := range e.timingChanges {
		klog.FromContext(ctx).Info(change,
			"lock", lock.Describe(), "leaseDuration", e.config.LeaseDuration, "renewDeadline", e.config.RenewDeadline,
			"retryPeriod", e.config.RetryPeriod, "stopTime", e.config.stopTime())
	}
	e.timingChanges = nil
	var result error
	for afterLoss := false; ctx.Err() == nil; afterLoss = true {
		c, err := startCampaign(ctx, &e.config, lock, afterLoss)
		if err != nil {
			result = fmt.Errorf("leader election: %w", err)
			break
		}
		var how outcome
		how, result = c.serve(ctx, &e.gate, work)
		if how == stuck {
			go func() {
				c.wait()
				e.finish()
			}()
			return result
		}
		c.wait()
		e.status.enter(Campaigning)
		if how != lost {
			break
		}
	}
	if !e.config.KeepOnReturn {
		e.release(ctx, lock)
	}
	e.finish()
	return result
}

func (e *Elector) runAlone(ctx context.Context, work func(context.Context) error) error {
	defer e.status.enter(Idle)
	if ctx.Err() != nil {
		return nil // As between terms.
	}
	term := newTerm(ctx, func() error { return nil })
	defer term.cancel(nil)
	e.status.enter(Leading)
	return e.gate.run(term, work)
}

func (e *Elector) release(ctx context.Context, lock *lock) {
	ctx, cancel := context.WithTimeout(forElection(context.WithoutCancel(ctx)), 2*e.config.requestTimeout())
	defer cancel()
	if err := lock.release(ctx); err != nil {
		klog.FromContext(ctx).Error(err, "Could not release the lease; it will expire", "lock", lock.Describe())
	}
}

func (e *Elector) finish() {
	e.hangUp()
	e.status.enter(Idle)
}
