//go:build unix

package election

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// relay is three replicas whose terms each add a ConfigMap, and check that their handler
// sees it and all those of the terms before.
type relay struct {
	*cluster
	floor    floor
	replicas map[string]*replica
	// made counts the ConfigMaps, and checked is the last term that saw them all.
	made, checked atomic.Int64
}

func testForcedLosses(c *cluster) {
	losses := 3
	if soak {
		losses = 100
	}
	r := &relay{cluster: c, floor: floor{t: c.T}, replicas: map[string]*replica{}}
	r.join("a", proxy.HTTP2, true)
	r.join("b", proxy.HTTP1, false)
	r.join("c", proxy.HTTP2, false)

	began := time.Now()
	for i := range losses {
		victim, term := r.awaitLeader()
		switch p := r.replicas[victim].Proxy; i % 3 {
		case 0:
			r.untilReplaced(term, p.BlackHole())
		case 1:
			r.untilReplaced(term, p.Slow(proxy.All, brisk.RenewDeadline+time.Second))
		case 2:
			must(c, c.Pause())
			time.Sleep(brisk.LeaseDuration)
			r.until("nobody works", func(holder string, _ int) bool { return holder == "" })
			must(c, c.Resume())
		}
	}
	_, terms := r.awaitLeader()
	if terms <= losses {
		c.Errorf("%d losses, and only %d terms", losses, terms)
	}
	c.Logf("%d forced losses in %v: %d terms, of which a had %d, b %d and c %d", losses, time.Since(began).Round(time.Second), terms,
		r.replicas["a"].Status().Terms, r.replicas["b"].Status().Terms, r.replicas["c"].Status().Terms)
}

func (r *relay) until(what string, holds func(holder string, terms int) bool) {
	r.Helper()
	r.eventually(what, func() bool {
		for identity, replica := range r.replicas {
			if replica.exited() {
				r.Fatalf("the Run of %s returned %v", identity, replica.err)
			}
		}
		return holds(r.floor.now())
	})
}

func (r *relay) awaitLeader() (identity string, term int) {
	r.until("a leader has checked its cache", func(holder string, terms int) bool {
		identity, term = holder, terms
		return holder != "" && r.checked.Load() == int64(terms)
	})
	return identity, term
}

func (r *relay) untilReplaced(term int, heal func()) {
	defer heal()
	r.until("another term begins", func(_ string, terms int) bool { return terms > term })
}

func (r *relay) join(identity string, protocol proxy.Protocol, throughStandby bool) {
	p := r.proxy(r.Access, protocol)
	informers := kube.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(p.Config()), 0, kube.WithNamespace(r.namespace))
	r.Cleanup(informers.Shutdown)
	informer := informers.Core().V1().ConfigMaps().Informer()
	if throughStandby {
		informers.StartWithContext(r.Context())
	}
	r.replicas[identity] = r.replicaOn(p, p.Config(), identity, brisk).start(func(term context.Context) error {
		defer r.floor.take(identity)()
		defer time.Sleep(50 * time.Millisecond) // Work is slow to stop.
		if !throughStandby {
			informers.StartWithContext(term)
		}
		// The newest object is the one that a stale cache would lack.
		if err := r.addConfigMap(term); err != nil {
			return err
		}
		if err := informers.WaitForFresh(term); err != nil {
			return err
		}
		return r.check(term, identity, informer)
	})
}

func (r *relay) addConfigMap(term context.Context) error {
	_, err := r.admin.CoreV1().ConfigMaps(r.namespace).Create(term, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "term-"}}, metav1.CreateOptions{})
	if err == nil {
		r.made.Add(1)
	}
	return err
}

func (r *relay) check(term context.Context, identity string, informer cache.SharedIndexInformer) error {
	var seen atomic.Int64
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { seen.Add(1) }})
	if err != nil {
		return err
	}
	if cache.WaitFor(term, "", handler.HasSyncedChecker()) {
		// A write that was cancelled may have made one more.
		if seen.Load() < r.made.Load() {
			r.Errorf("the handler of %s saw %d of %d objects", identity, seen.Load(), r.made.Load())
		}
		_, terms := r.floor.now()
		r.checked.Store(int64(terms))
	}
	<-term.Done()
	return informer.RemoveEventHandler(handler)
}
