package controllerruntime

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

func TestALeaseIsSharedWithTheStockManager(t *testing.T) {
	c := onKube(t)
	options := c.electing(c.namespace())
	options.LeaderElectionReleaseOnCancel = true
	stock := func() (manager.Manager, *proxy.Proxy) {
		p := c.proxy(running.Access)
		m, err := manager.New(p.Config(), options)
		must(t, err)
		return m, p
	}
	takeOver := func(who string, next manager.Manager, through *proxy.Proxy, stopLeader func()) (stop func()) {
		stop = c.start(next)
		if c.awaitCampaigning(through); wasElected(next) {
			t.Fatalf("%s leads beside the other", who)
		}
		stopLeader()
		receive(c, who+" leads", next.Elected())
		return stop
	}

	first, _ := stock()
	stop := c.start(first)
	receive(c, "the stock manager leads", first.Elected())
	ours := c.replica(running.Access, options)
	stop = takeOver("our manager", ours, ours.proxy, stop)
	last, through := stock()
	takeOver("the stock manager", last, through, stop)
}

// awaitLeaderMetric waits for controller-runtime's gauge of a lease to have a value.
func (c *cluster) awaitLeaderMetric(lease string, want float64) {
	c.Helper()
	c.eventually(fmt.Sprint("the leader metric is ", want), func() bool {
		families, err := metrics.Registry.Gather()
		must(c.T, err)
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				if family.GetName() == "leader_election_master_status" && metric.GetLabel()[0].GetValue() == lease {
					return metric.GetGauge().GetValue() == want
				}
			}
		}
		return false
	})
}

func TestTheLeaderMetricFollowsTheTerms(t *testing.T) {
	c := onKube(t)
	namespace := c.namespace()
	r := c.replica(running.Access, c.electing(namespace))
	must(t, r.SetupEveryTerm(func(context.Context, manager.Manager) error { return nil }))
	r.cutOff()
	c.start(r)
	c.awaitLeaderMetric(namespace, 0)
	r.proxy.Heal()
	c.awaitLeaderMetric(namespace, 1)
	release := c.steal(namespace)
	c.awaitLeaderMetric(namespace, 0)
	release()
	c.awaitLeaderMetric(namespace, 1)
}

// onAnyReplica is a runnable that needs no leader.
type onAnyReplica struct{ manager.RunnableFunc }

func (onAnyReplica) NeedLeaderElection() bool { return false }

func TestAStandbysWebhooksAndRunnablesWrite(t *testing.T) {
	c := onKube(t)
	namespace := c.namespace()
	r := c.replica(running.Access, c.electing(namespace))
	note := func() client.Object {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "note-"}}
	}
	write := func(ctx context.Context) error { return r.GetClient().Create(ctx, note()) }
	rounds := make(chan manager.Manager, 2)
	must(t, r.SetupEveryTerm(func(_ context.Context, round manager.Manager) error {
		rounds <- round
		return nil
	}))
	r.GetWebhookServer().Register("/write", &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, _ admission.Request) admission.Response {
		if err := write(ctx); err != nil {
			return admission.Denied(err.Error())
		}
		return admission.Allowed("")
	})})
	contexts := make(chan context.Context, 1)
	must(t, r.Add(onAnyReplica{func(ctx context.Context) error {
		contexts <- ctx
		<-ctx.Done()
		return nil
	}}))
	r.cutOff()
	c.start(r)
	ofRunnable := receive(c, "the runnable has started", contexts)
	c.eventually("the webhook server is up", func() bool { return r.GetWebhookServer().StartedChecker()(nil) == nil })

	bothWrite := func(when string, total int) {
		if err := write(ofRunnable); err != nil {
			t.Errorf("the runnable, %s: %v", when, err)
		}
		if err := r.admit(c.ctx, "/write"); err != nil {
			t.Errorf("the webhook, %s: %v", when, err)
		}
		var notes corev1.ConfigMapList
		if must(t, c.direct.List(c.ctx, &notes, client.InNamespace(namespace))); len(notes.Items) != total {
			t.Errorf("%s the server has %d writes, want %d", when, len(notes.Items), total)
		}
	}
	bothWrite("before any term", 2)

	r.proxy.Heal()
	first := <-rounds
	receive(c, "the replica leads", first.Elected())
	c.steal(namespace)
	receive(c, "the next round is set up", rounds)
	if err := first.GetClient().Create(c.ctx, note()); err == nil || !strings.Contains(err.Error(), "not leading") {
		t.Errorf("a write of the round that led gave %v, want the gate's refusal", err)
	}
	bothWrite("after a term", 4)
}
