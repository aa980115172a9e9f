package leader

import (
	"context"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// leaseLock is client-go's Lease lock, which a failed Create would leave with a nameless
// Lease to update.
type leaseLock struct{ resourcelock.LeaseLock }

func (l *leaseLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	attempt := l.LeaseLock
	err := attempt.Create(ctx, record)
	if err == nil {
		l.LeaseLock = attempt
	}
	return err
}
