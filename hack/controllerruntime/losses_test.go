package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/kubebuilder/webhook"
)

// shifts watches over the reconciles of all replicas.
type shifts struct {
	*cluster
	// holding gets the replica that has begun to hold a cactus, and released the result of its late write.
	holding  chan *replica
	released chan error

	mu      sync.Mutex
	working map[*replica]int
	held    map[string]bool
	led     map[*replica]bool
}

// enter fails the test if another replica is reconciling. It reports whether to hold the cactus.
func (s *shifts) enter(r *replica, name string) (hold bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.working[r]++; len(s.working) > 1 {
		s.Errorf("%d replicas are reconciling at once", len(s.working))
	}
	hold = strings.HasPrefix(name, "held-") && !s.held[name]
	s.held[name], s.led[r] = true, true
	return hold
}

func (s *shifts) leave(r *replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.working[r]--; s.working[r] == 0 {
		delete(s.working, r)
	}
}

func (s *shifts) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.working) == 0
}

// reconciler labels cacti. The first reconcile of one named held-* lasts until its term ends, then
// writes as if it had not noticed, and reports success with its work undone.
func (s *shifts) reconciler(r *replica, writer client.Client) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		hold := s.enter(r, request.Name)
		defer s.leave(r)
		if !hold {
			return labeller{writer}.Reconcile(ctx, request)
		}
		s.holding <- r
		<-ctx.Done()
		s.released <- writer.Create(s.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, GenerateName: "late-"}})
		return reconcile.Result{}, nil
	}
}

// wholeLists leaves out those that prove freshness, which ask for one object or only for metadata.
func wholeLists(r proxy.Request) bool {
	isCollection := strings.HasSuffix(r.Path, "/cacti") || strings.HasSuffix(r.Path, "/configmaps")
	isProof := r.Query.Get("limit") == "1" || strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
	return isCollection && !isProof && (proxy.Reads(r) || proxy.StreamingLists(r))
}

// serves returns an error unless the probes and the example's webhook answer.
func (r *replica) serves(ctx context.Context) error {
	_, err := r.call(ctx, r.health+"/healthz", "")
	return errors.Join(err, r.ready(ctx), r.admit(ctx, "/mutate-garden-example-com-v1-cactus"))
}

func TestThreeReplicasOutliveTheirLeases(t *testing.T) {
	c, losses := onKube(t), 10
	if os.Getenv("SOAK") != "" {
		losses = 30
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience*time.Duration(1+losses/10))
	t.Cleanup(cancel)
	c.ctx = ctx
	namespace := c.namespace()
	s := &shifts{cluster: c, holding: make(chan *replica, 1), released: make(chan error, 1), working: map[*replica]int{}, held: map[string]bool{}, led: map[*replica]bool{}}
	var replicas [3]*replica
	var lists [len(replicas)]int
	for n := range replicas {
		r := c.replica(running.Access, c.electing(namespace))
		must(t, webhook.SetupCactusWebhookWithManager(r))
		must(t, r.SetupEveryTerm(func(_ context.Context, round manager.Manager) error {
			return builder.ControllerManagedBy(round).For(&gardenv1.Cactus{}).
				WithOptions(controller.Options{MaxConcurrentReconciles: 2}).Complete(s.reconciler(r, round.GetClient()))
		}))
		for _, kind := range []client.Object{&gardenv1.Cactus{}, &corev1.ConfigMap{}} {
			_, err := r.GetCache().GetInformer(c.ctx, kind) // Otherwise it would first list in its first term.
			must(t, err)
		}
		c.start(r)
		c.eventually("a replica serves", func() bool { return r.serves(c.ctx) == nil })
		replicas[n], lists[n] = r, len(r.proxy.Requests(wholeLists))
	}
	// A manager that has exited fails this too.
	stopProbing := c.repeat(func() error {
		time.Sleep(50 * time.Millisecond)
		return errors.Join(replicas[0].serves(c.ctx), replicas[1].serves(c.ctx), replicas[2].serves(c.ctx))
	})

	labels := map[string]bool{}
	plant := func(name string) {
		must(t, c.direct.Create(c.ctx, cactus(namespace, name, "east")))
		labels[name] = true
	}
	awaitLabels := func() {
		c.eventually("each cactus has a label, and nothing else has", func() bool {
			var list corev1.ConfigMapList
			must(t, c.direct.List(c.ctx, &list, client.InNamespace(namespace)))
			return len(list.Items) == len(labels) && !slices.ContainsFunc(list.Items, func(label corev1.ConfigMap) bool { return !labels[label.Name] })
		})
	}

	for loss := range losses {
		plant(fmt.Sprint("held-", loss))
		leader := receive(c, "a reconcile is held", s.holding)
		// A former leader whose controller still ran would get a request for this one.
		during := client.ObjectKey{Namespace: namespace, Name: fmt.Sprint("during-", loss)}
		plant(during.Name)
		c.eventually("the leader's other worker has made a label", func() bool { return c.direct.Get(c.ctx, during, &corev1.ConfigMap{}) == nil })
		must(t, c.direct.Delete(c.ctx, cactus(namespace, during.Name, "")))
		delete(labels, during.Name)
		c.eventually("it has removed that label", func() bool { return apierrors.IsNotFound(c.direct.Get(c.ctx, during, &corev1.ConfigMap{})) })

		var release func() // nil if the lease is left to expire
		if loss%10 == 9 {
			leader.cutOff()
		} else {
			release = c.steal(namespace)
		}
		if err := receive(c, "the term has ended", s.released); err == nil || !strings.Contains(err.Error(), "not leading") {
			t.Fatalf("a write after loss %d gave %v, want the gate's refusal", loss, err)
		}

		plant(fmt.Sprint("between-", loss))
		for _, r := range replicas {
			must(t, r.serves(c.ctx))
		}
		if release != nil {
			// Each replica has two terms in a row, so it must do in one the work that the other left.
			c.eventually("no replica is reconciling", s.idle)
			for n, r := range replicas {
				if n != loss/2%len(replicas) {
					r.cutOff()
				}
			}
			release()
		}
		awaitLabels()
		for _, r := range replicas {
			r.proxy.Heal()
		}
	}

	t.Logf("%d losses, and %d rounds of probes", losses, stopProbing())
	s.mu.Lock()
	defer s.mu.Unlock()
	for n, r := range replicas {
		if now := len(r.proxy.Requests(wholeLists)); now != lists[n] || now == 0 {
			t.Errorf("replica %d made %d lists to sync, and %d in all", n, lists[n], now)
		}
		if !s.led[r] {
			t.Errorf("replica %d never led", n)
		}
	}
}
