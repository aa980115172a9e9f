//go:build unix

package election

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/safeinformer/safeinformer/factory/leader"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

type outage func(*cluster, *replica) (end func())

func refuse(_ *cluster, r *replica) func() { return r.Refuse() }

func kill(c *cluster, _ *replica) func() {
	must(c, c.Kill())
	return func() { must(c, c.Restart(c.Context())) }
}

func testOutage(c *cluster, begin outage) {
	a := c.replica("a", brisk).start(obedient)
	before := a.await(leader.Leading).Terms
	end := begin(c, a)
	time.Sleep(3 * brisk.LeaseDuration)
	a.await(leader.Unreachable)
	end()
	if after := a.await(leader.Leading).Terms; after <= before {
		c.Errorf("%d terms before the outage, and %d after", before, after)
	}
}

func testDisabled(c *cluster) {
	a := c.replica("a", leader.Config{Disabled: true}).start(obedient)
	a.await(leader.Leading)
	a.cancel()
	<-a.done
	must(c, a.err)
	if n := a.Connections(); n > 0 {
		c.Errorf("it made %d connections", n)
	}
}

func testStuckWork(c *cluster) {
	// The error comes a fifth of the stop time before a rival may lead: over a second.
	config := steady
	config.LeaseDuration, config.RenewDeadline = 12*time.Second, 5*time.Second
	history := c.history()
	a := c.replica("a", config).start(func(context.Context) error {
		<-c.Context().Done() // Not the term's.
		return nil
	})
	a.await(leader.Leading)
	b := c.replica("b", config).start(func(term context.Context) error {
		if !a.exited() {
			c.Error("b leads, and a has not been told to exit")
		}
		return obedient(term)
	})
	b.await(leader.Standby)

	heal := a.Refuse()
	a.await(leader.Stopping)
	heal() // A release would now get through.
	b.await(leader.Leading)
	if <-a.done; !errors.Is(a.err, leader.ErrWorkStuck) {
		c.Errorf("Run returned %v", a.err)
	}
	if got := history(); got != `["a" "b"]` {
		c.Errorf("the holders were %s", got)
	}
}

func testSlowWork(c *cluster) {
	config := brisk
	config.WaitForStuckWork = true
	inHand, giveUp := context.WithCancel(c.Context())
	defer giveUp()
	a := c.replica("a", config).start(func(term context.Context) error {
		<-inHand.Done()
		return obedient(term)
	})
	c.eventually("it works", func() bool { return a.Status().Terms > 0 })
	heal := a.Refuse()
	a.await(leader.Stuck)
	heal()
	time.Sleep(4 * config.RetryPeriod) // Long enough for a campaign, if there were one.
	if status := a.Status(); status.State != leader.Stuck || status.Terms != 1 {
		c.Errorf("%v, after %d terms", status, status.Terms)
	}
	giveUp()
	if a.await(leader.Leading).Terms < 2 {
		c.Error("no new term began")
	}
}

// client-go would write a duration of zero, which the server refuses.
func testShortTimings(c *cluster) {
	a := c.replica("a", leader.Config{
		LeaseDuration: 200 * time.Millisecond, RenewDeadline: 100 * time.Millisecond, RetryPeriod: 50 * time.Millisecond,
		WaitForStuckWork: true, // A busy machine may cost terms, and be late to end them.
	}).start(obedient)
	a.await(leader.Leading)
	lease, err := c.admin.CoordinationV1().Leases(c.namespace).Get(c.Context(), "lock", metav1.GetOptions{})
	must(c, err)
	if got := *lease.Spec.LeaseDurationSeconds; got != 2 {
		c.Errorf("the Lease lasts %d seconds", got)
	}
	heal := a.Refuse()
	a.await(leader.Unreachable)
	heal()
	a.await(leader.Leading)
}

func testSaturatedLimiter(c *cluster) {
	p := c.proxy(c.Access, proxy.HTTP2)
	config := p.Config()
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(2, 1)
	client := kubernetes.NewForConfigOrDie(config)
	var starved atomic.Bool
	a := c.replicaOn(p, config, "a", steady).start(func(term context.Context) error {
		var workers sync.WaitGroup
		for range 40 {
			workers.Go(func() {
				for term.Err() == nil {
					began := time.Now()
					_, err := client.CoreV1().Namespaces().Get(term, c.namespace, metav1.GetOptions{})
					if err == nil && time.Since(began) > steady.RenewDeadline+3*time.Second {
						starved.Store(true)
					}
				}
			})
		}
		workers.Wait()
		return nil
	})
	c.eventually("a worker has waited longer than a renewal may", func() bool { return starved.Load() || a.Status().Terms > 1 })
	if status := a.Status(); status.State != leader.Leading || status.Terms != 1 {
		c.Errorf("%v, after %d terms", status, status.Terms)
	}
}

// HTTP/2 would take 45 seconds to give the connection up.
func testDeadConnection(c *cluster) {
	a := c.replica("a", steady).start(obedient)
	a.await(leader.Leading)
	a.Strand()
	c.eventually("a renewal fails", func() bool { return a.Status().LastError != "" || a.Connections() > 1 })
	failed := time.Now()
	c.eventually("it is in contact again", func() bool { status := a.Status(); return status.LastContact.After(failed.Add(time.Second)) })
	if status := a.Status(); status.State != leader.Leading || status.Terms != 1 {
		c.Errorf("%v, after %d terms", status, status.Terms)
	}
}

func testForbidden(c *cluster) {
	user, err := c.User(c.Context(), c.namespace, "a")
	must(c, err)
	p := c.proxy(user.Access, proxy.HTTP2)
	a := c.replicaOn(p, p.Config(), "a", steady).start(obedient)
	for _, verb := range []string{"get", "create", "update"} {
		c.eventually("the status asks for "+verb, func() bool { return strings.Contains(a.Status().LastError, "cannot "+verb) })
		_, err := user.Grant(c.Context(), c.namespace, "coordination.k8s.io", "leases", verb)
		must(c, err)
	}
	c.eventually("it leads", func() bool { return a.Status().String() == "Leading" })
}

func testPlainRival(c *cluster) {
	history, floor := c.history(), &floor{t: c.T}
	work := func(identity string) func(context.Context) error {
		return func(term context.Context) error {
			defer floor.take(identity)()
			defer time.Sleep(100 * time.Millisecond)
			return obedient(term)
		}
	}
	holds := func(identity string) {
		c.Helper()
		c.eventually(identity+" works", func() bool { holder, _ := floor.now(); return holder == identity })
	}
	config := steady
	config.LeaseDuration, config.RenewDeadline = 7*time.Second, 5*time.Second
	a := c.replica("a", config).start(work("a"))
	holds("a")

	plain, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: c.namespace, Name: "lock"},
			Client:     c.admin.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "plain"},
		},
		LeaseDuration: config.LeaseDuration, RenewDeadline: config.RenewDeadline, RetryPeriod: 100 * time.Millisecond,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { _ = work("plain")(term) },
			OnStoppedLeading: func() {},
		},
	})
	must(c, err)
	ctx, crash := context.WithCancel(c.Context())
	defer crash()
	go plain.Run(ctx)

	// a is told to leave while it still thinks that the lease may be its own.
	heal := a.Refuse()
	holds("plain")
	heal()
	a.cancel()
	<-a.done
	must(c, a.err)

	b := c.replica("b", config).start(work("b"))
	b.await(leader.Standby)
	crash()
	holds("b")
	b.cancel()
	<-b.done
	if got := history(); got != `["a" "plain" "b" ""]` {
		c.Errorf("the holders were %s", got)
	}
}
