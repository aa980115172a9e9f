package leader

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// givenLock is a caller's lock. Its client may have no timeout, so each call gets one.
type givenLock struct {
	resourcelock.Interface
	timeout time.Duration
}

func (l givenLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	return l.Interface.Get(ctx)
}

func (l givenLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	return l.Interface.Create(ctx, record)
}

func (l givenLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	return l.Interface.Update(ctx, record)
}

func isNil(lock resourcelock.Interface) bool {
	lease, ok := lock.(*resourcelock.LeaseLock)
	return lock == nil || ok && lease == nil
}

// adopt checks a caller's lock, gives c its names, and returns the lock to run with.
func (c *Config) adopt(lock resourcelock.Interface) (resourcelock.Interface, error) {
	if isNil(lock) {
		return nil, errors.New("the lock is nil")
	}
	if lock.Identity() == "" {
		return nil, errors.New("the lock's Identity is empty")
	}
	if lease, ok := lock.(*resourcelock.LeaseLock); ok {
		own := &leaseLock{*lease}
		if own.Client == nil {
			return nil, errors.New("the lock's Client is nil")
		}
		if err := completeNames(&own.LeaseMeta.Namespace, own.LeaseMeta.Name); err != nil {
			return nil, err
		}
		lock = own
	}
	// Describe is all that a lock tells of its name. client-go's say "namespace/name".
	namespace, name, found := strings.Cut(lock.Describe(), "/")
	if !found {
		namespace, name = "", namespace
	}
	return lock, errors.Join(takeFromLock("Namespace", &c.Namespace, namespace), takeFromLock("Name", &c.Name, name))
}

// takeFromLock sets a field of a Config to the lock's value, unless it has another.
func takeFromLock(field string, configured *string, locks string) error {
	if *configured != "" && *configured != locks {
		return fmt.Errorf("the Config's %s is %q, but the lock's is %q; leave it empty, or make them agree", field, *configured, locks)
	}
	*configured = locks
	return nil
}
