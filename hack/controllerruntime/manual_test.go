package controllerruntime

import (
	"context"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
)

// loseLease gives the Lease to a rival that never renews it.
func loseLease(ctx context.Context, c client.Client, namespace, name string) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	return c.Patch(ctx, lease, client.RawPatch(types.MergePatchType,
		[]byte(`{"spec":{"holderIdentity":"rival","leaseDurationSeconds":1}}`)))
}

func TestTheManualsWayToLoseALease(t *testing.T) {
	c := onKube(t)
	options := c.options()
	options.LeaderElection, options.LeaderElectionNamespace, options.LeaderElectionID = true, c.namespace(), "manual"
	options.RetryPeriod = new(200 * time.Millisecond)
	mgr, err := controllerruntime.NewManager(c.config, options)
	must(t, err)
	rounds := make(chan manager.Manager, 2)
	must(t, mgr.SetupEveryTerm(func(_ context.Context, round manager.Manager) error {
		rounds <- round
		return nil
	}))
	c.start(mgr)
	for n := range 2 {
		if n > 0 {
			must(t, loseLease(c.ctx, c.direct, options.LeaderElectionNamespace, options.LeaderElectionID))
		}
		select {
		case round := <-rounds:
			select {
			case <-round.Elected():
			case <-c.ctx.Done():
				t.Fatalf("round %d was not elected", n+1)
			}
		case <-c.ctx.Done():
			t.Fatalf("there was no round %d", n+1)
		}
	}
}
