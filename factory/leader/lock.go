package leader

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// releaseAttempts allows for renewals that were abandoned and still get applied.
const releaseAttempts = 3

// lock is a resource lock, watched. The elector says only that it has won and
// that it has given up; when a term must end is learnt from the calls that it makes.
//
// One goroutine at a time calls Get, Create, Update and release.
type lock struct {
	resourcelock.Interface
	hangUp func()
	status *tracker
	// sawHolder is told the holder in each record that is read or written.
	sawHolder func(identity string)
	// changed has a value when tenure may have something new.
	changed chan struct{}

	// mayHold says that a write was sent since another holder was last seen.
	mayHold bool
	// second is the RenewTime of the last write, and firstSent when it was first used.
	second    int64
	firstSent time.Time
	// rivalsLease is the duration in the last record read, if that was another's, and
	// rival is whose. missingSince is when the Lease was then found deleted.
	rival        string
	rivalsLease  time.Duration
	missingSince time.Time
	// refusals is nil until the lease has been lost once.
	refusals *refusals

	mu sync.Mutex
	// renewed is zero until this campaign has won.
	renewed renewal
	// taken is set, for the rest of the campaign, once the lease is no longer ours.
	taken error
}

func newLock(resource resourcelock.Interface, hangUp func(), status *tracker, sawHolder func(string)) *lock {
	return &lock{Interface: resource, hangUp: hangUp, status: status, sawHolder: sawHolder, changed: make(chan struct{}, 1)}
}

// tenure returns the last renewal, and an error if the lease has been taken since.
func (l *lock) tenure() (renewal, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.renewed, l.taken
}

func (l *lock) setTenure(renewed renewal, taken error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewed, l.taken = renewed, taken
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	l.refusals.note(err)
	switch {
	case apierrors.IsNotFound(err):
		if l.missingSince.IsZero() {
			l.missingSince = time.Now()
		}
		l.status.readMissing(l.rival, l.missingSince.Add(l.rivalsLease))
	case err != nil:
		l.failed(ctx, err, l.status.readFailed)
	default:
		l.observe(record)
		l.status.read(record.HolderIdentity, raw)
		l.sawHolder(record.HolderIdentity)
	}
	return record, raw, err
}

func (l *lock) observe(record *resourcelock.LeaderElectionRecord) {
	l.rivalsLease, l.missingSince = 0, time.Time{}
	if record.HolderIdentity == l.Identity() {
		return
	}
	l.mayHold = false
	if record.HolderIdentity != "" {
		l.rival = record.HolderIdentity
		l.rivalsLease = time.Duration(record.LeaseDurationSeconds) * time.Second
	}
	if renewed, _ := l.tenure(); !renewed.sent.IsZero() {
		l.setTenure(renewed, fmt.Errorf("%w: the holder of %s is now %q", ErrLeaseLost, l.Describe(), record.HolderIdentity))
	}
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if time.Since(l.missingSince) < l.rivalsLease {
		return errors.New("the Lease was deleted while another replica held it, which may still be working")
	}
	return l.write(ctx, record, l.Interface.Create)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *lock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	if _, taken := l.tenure(); taken != nil {
		return taken
	}
	sent := time.Now()
	// The elector repeats a failed write with its old time. A rival that saw the first
	// would not count the second as a renewal.
	record.RenewTime = metav1.NewTime(sent)
	if second := sent.Unix(); second != l.second {
		l.second, l.firstSent = second, sent
	}
	l.mayHold = true
	err := send(ctx, record)
	l.refusals.note(err)
	switch {
	case err == nil:
		l.rivalsLease = 0
		l.status.wrote(l.Identity())
		l.status.renewed(sent)
		l.sawHolder(l.Identity())
		l.setTenure(renewal{sent: sent, visible: l.firstSent}, nil)
	case !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err): // Those are lost races.
		l.failed(ctx, err, l.status.writeFailed)
	}
	return err
}

func (l *lock) failed(ctx context.Context, err error, report func(error)) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	report(err)
	// HTTP/2 would send the next request down the same dead connection, and takes
	// longer than a lease to find that out.
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		l.hangUp()
	}
}

// release frees the lease if it is ours. The write carries the version that was
// read, so it cannot erase a rival's.
func (l *lock) release(ctx context.Context) (err error) {
	for i := 0; l.mayHold && i < releaseAttempts; i++ {
		var record *resourcelock.LeaderElectionRecord
		record, _, err = l.Interface.Get(ctx)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil || record.HolderIdentity != l.Identity() {
			return err
		}
		record.HolderIdentity, record.LeaseDurationSeconds, record.RenewTime = "", 1, metav1.Now()
		if err = l.Interface.Update(ctx, *record); err == nil {
			l.status.wrote("")
		}
		if !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}
