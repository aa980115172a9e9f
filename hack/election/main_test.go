//go:build unix

// Package election checks factory/leader against kube-apiserver.
package election

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/leader"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

// patience bounds every wait. No test should come near it.
const patience = 2 * time.Minute

var (
	must = servertest.Must
	soak = os.Getenv("SOAK") != ""

	// brisk is for tests that wait for losses, and do not mind an extra one.
	brisk = leader.Config{LeaseDuration: 4 * time.Second, RenewDeadline: 1500 * time.Millisecond, RetryPeriod: 250 * time.Millisecond}
	// steady is for tests in which a busy machine must not cost a term.
	steady = leader.Config{LeaseDuration: 15 * time.Second, RenewDeadline: 8 * time.Second, RetryPeriod: 500 * time.Millisecond}
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	if order := os.Getenv(asSleeper); order != "" {
		if err := runSleeper(order); err != nil {
			log.Fatal(err)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

func TestElection(t *testing.T) {
	s := servertest.Start(t, server.Kube)
	run := func(name string, test func(*cluster)) {
		t.Run(name, func(t *testing.T) {
			c := &cluster{T: t, Server: s, admin: kubernetes.NewForConfigOrDie(s.Config()), namespace: strings.ReplaceAll(name, " ", "-")}
			must(t, s.EnsureNamespaces(t.Context(), c.namespace))
			test(c)
		})
	}

	// These mostly wait, so all run at once, however few the processors.
	var together sync.WaitGroup
	for name, test := range map[string]func(*cluster){
		"outage":              func(c *cluster) { testOutage(c, refuse) },
		"disabled":            testDisabled,
		"stuck work":          testStuckWork,
		"slow work":           testSlowWork,
		"short timings":       testShortTimings,
		"refused token":       testRefusedToken,
		"refused certificate": testRefusedCertificate,
		"saturated limiter":   testSaturatedLimiter,
		"dead connection":     testDeadConnection,
		"plain rival":         testPlainRival,
		"forbidden":           testForbidden,
		"gated clients":       testGatedClients,
		"paused with a gate":  func(c *cluster) { testPausedLeader(c, true) },
		"paused with no gate": func(c *cluster) { testPausedLeader(c, false) },
	} {
		together.Go(func() { run(name, test) })
	}
	together.Wait()

	// These disturb the server itself.
	run("forced losses", testForcedLosses)
	if soak {
		run("killed server", func(c *cluster) { testOutage(c, kill) })
	}
}

// cluster is the server, and a namespace on it that is one test's own.
type cluster struct {
	*testing.T
	*server.Server
	admin     kubernetes.Interface
	namespace string
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.Helper()
	err := wait.PollUntilContextTimeout(c.Context(), 5*time.Millisecond, patience, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		c.Fatalf("waiting until %s: %v", what, err)
	}
}

// history returns the holders that the Lease has had, with repeats left out.
func (c *cluster) history() func() string {
	leases := c.admin.CoordinationV1().Leases(c.namespace)
	stream, err := leases.Watch(c.Context(), metav1.ListOptions{ResourceVersion: "0"})
	must(c, err)
	c.Cleanup(stream.Stop)
	var holders []string
	var version string
	return func() string {
		c.Helper()
		now, err := leases.Get(c.Context(), "lock", metav1.GetOptions{})
		must(c, err)
		for version != now.ResourceVersion {
			event := <-stream.ResultChan()
			lease, ok := event.Object.(*coordinationv1.Lease)
			if !ok {
				c.Fatalf("the watch of the Lease ended: %v", event)
			}
			version = lease.ResourceVersion
			if holder := *lease.Spec.HolderIdentity; len(holders) == 0 || holders[len(holders)-1] != holder {
				holders = append(holders, holder)
			}
		}
		return fmt.Sprintf("%q", holders)
	}
}

// replica is an elector behind a proxy of its own.
type replica struct {
	*leader.Elector
	*proxy.Proxy
	cluster *cluster

	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (c *cluster) proxy(to server.Access, protocol proxy.Protocol) *proxy.Proxy {
	p, err := proxy.Start(to, protocol)
	must(c, err)
	c.Cleanup(func() { must(c, p.Stop()) })
	return p
}

func (c *cluster) replica(identity string, config leader.Config) *replica {
	p := c.proxy(c.Access, proxy.HTTP2)
	return c.replicaOn(p, p.Config(), identity, config)
}

func (c *cluster) replicaOn(p *proxy.Proxy, restConfig *rest.Config, identity string, config leader.Config) *replica {
	config.Namespace, config.Name, config.Identity = c.namespace, "lock", identity
	elector, err := leader.New(restConfig, config)
	must(c, err)
	return &replica{Elector: elector, Proxy: p, cluster: c, done: make(chan struct{})}
}

func (r *replica) start(work func(context.Context) error) *replica {
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(r.cluster.Context())
	go func() {
		defer close(r.done)
		r.err = r.Run(ctx, work)
	}()
	r.cluster.Cleanup(func() { <-r.done })
	return r
}

func (r *replica) exited() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *replica) await(state leader.State) (status leader.Status) {
	r.cluster.Helper()
	r.cluster.eventually(fmt.Sprint(r.Status().Identity, " is ", state), func() bool {
		if r.exited() {
			r.cluster.Fatalf("Run returned %v", r.err)
		}
		status = r.Status()
		return status.State == state
	})
	return status
}

func obedient(term context.Context) error {
	<-term.Done()
	return nil
}

// floor is held by whoever is working. Two at once fail the test.
type floor struct {
	t *testing.T

	mu     sync.Mutex
	holder string
	terms  int
}

func (f *floor) take(identity string) (leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.holder != "" {
		f.t.Errorf("%s began a term during one of %s", identity, f.holder)
	}
	f.holder = identity
	f.terms++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.holder = ""
	}
}

func (f *floor) now() (holder string, terms int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.holder, f.terms
}
