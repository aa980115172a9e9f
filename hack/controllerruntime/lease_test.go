package controllerruntime

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

var leaseRequests = proxy.PathContains("/leases")

// electing returns the options of a manager that reads one namespace, and campaigns for a lease
// in it that has the same name. A loss is noticed in 200 ms, and leaves work nearly 3 s to stop.
func (c *cluster) electing(namespace string) manager.Options {
	options := c.in(namespace)
	options.LeaderElection, options.LeaderElectionNamespace, options.LeaderElectionID = true, namespace, namespace
	options.LeaseDuration, options.RenewDeadline, options.RetryPeriod = new(6*time.Second), new(3*time.Second), new(200*time.Millisecond)
	return options
}

// steal gives the lease to a holder that does not exist. That ends a term at the next renewal,
// which is much sooner than a lease can expire. No replica can lead again before release.
func (c *cluster) steal(namespace string) (release func()) {
	patch := func(spec string) {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: namespace}}
		must(c.T, c.direct.Patch(c.ctx, lease, client.RawPatch(client.Merge.Type(), []byte(`{"spec": `+spec+`}`))))
	}
	patch(`{"holderIdentity": "thief", "leaseDurationSeconds": 3600}`)
	return func() { patch(`{"holderIdentity": ""}`) }
}

// cutOff keeps a replica from its lease, and from nothing else, until its proxy is healed.
func (r *replica) cutOff() { r.proxy.Reply(leaseRequests, proxy.BadGateway()) }

// awaitCampaigning returns once a manager has asked about its lease a few more times.
func (c *cluster) awaitCampaigning(through *proxy.Proxy) {
	before := len(through.Requests(leaseRequests))
	c.eventually("a manager has campaigned", func() bool { return len(through.Requests(leaseRequests)) >= before+4 })
}

func wasElected(m manager.Manager) bool {
	select {
	case <-m.Elected():
		return true
	default:
		return false
	}
}
