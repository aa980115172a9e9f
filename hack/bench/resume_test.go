package bench

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

const configMaps, resumeNamespace = 10_000, "resume"

// term is when a lease was won, and when the first and the last object were reconciled.
type term struct{ won, first, last time.Time }

// resumeRig is a server with the ConfigMaps, and the terms of a manager on it.
type resumeRig struct {
	*server.Server
	direct client.Client
	setUps chan struct{}
	terms  chan term
}

// BenchmarkResume times the first and the last reconcile of 10,000 ConfigMaps of 1 kB, from the moment
// that the lease is won: in a later round of SetupEveryTerm, and in a new manager of controller-runtime's.
// A rival changes 10 of them, and then writes to its lease, so the round's proof takes a list of metadata.
func BenchmarkResume(b *testing.B) {
	log.SetLogger(logr.Discard())
	r := resumeRig{Server: servertest.Start(b, server.Kube), setUps: make(chan struct{}, 1), terms: make(chan term, 1)}
	must(b, r.EnsureNamespaces(b.Context(), resumeNamespace))
	var err error
	r.direct, err = client.New(r.Config(), client.Options{})
	must(b, err)
	workqueue.ParallelizeUntil(b.Context(), 32, configMaps, func(n int) {
		if err := r.direct.Create(b.Context(), configMap(n)); err != nil {
			b.Error(err)
		}
	})

	b.Run("impl=client-go", func(b *testing.B) {
		r.measure(b, func() term {
			m, err := manager.New(r.defaults())
			must(b, err)
			must(b, r.setUp(b.Context(), m))
			<-r.setUps
			defer start(b, m)()
			return <-r.terms
		})
	})
	b.Run("impl=safeinformer", func(b *testing.B) {
		m, err := controllerruntime.NewManager(r.defaults())
		must(b, err)
		must(b, m.SetupEveryTerm(r.setUp))
		<-r.setUps
		defer start(b, m)()
		<-r.terms
		r.measure(b, func() term {
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: resumeNamespace, Name: resumeNamespace}}
			r.patch(b, lease, `{"spec": {"holderIdentity": "rival", "leaseDurationSeconds": 3600}}`)
			<-r.setUps
			for n := range changes {
				r.patch(b, configMap(n), fmt.Sprintf(`{"data": {"changed": "%v"}}`, time.Now()))
			}
			r.patch(b, lease, `{"spec": {"holderIdentity": ""}}`)
			return <-r.terms
		})
	})
}

func configMap(n int) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: resumeNamespace, Name: fmt.Sprint("settings-", n)},
		Data:       map[string]string{"text": strings.Repeat(fmt.Sprintf("%9d\n", n), 100)},
	}
}

func (r resumeRig) patch(b *testing.B, obj client.Object, patch string) {
	must(b, r.direct.Patch(b.Context(), obj, client.RawPatch(client.Merge.Type(), []byte(patch))))
}

// defaults has client-go's rate limit, and the default timings.
func (r resumeRig) defaults() (*rest.Config, manager.Options) {
	config := r.Config()
	config.QPS = 0
	options := manager.Options{
		LeaderElection: true, LeaderElectionNamespace: resumeNamespace, LeaderElectionID: resumeNamespace, LeaderElectionReleaseOnCancel: true,
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{resumeNamespace: {}}},
	}
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", new(true)
	return config, options
}

// setUp adds a controller with one worker, which reads each object.
func (r resumeRig) setUp(_ context.Context, mgr manager.Manager) error {
	won := make(chan time.Time, 1)
	if err := mgr.Add(manager.RunnableFunc(func(context.Context) error {
		won <- time.Now()
		return nil
	})); err != nil {
		return err
	}
	var first time.Time
	seen := map[string]bool{}
	r.setUps <- struct{}{}
	return builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconcile.Func(
		func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if err := mgr.GetClient().Get(ctx, request.NamespacedName, &corev1.ConfigMap{}); err != nil || seen[request.Name] {
				return reconcile.Result{}, err
			}
			switch seen[request.Name] = true; len(seen) {
			case 1:
				first = time.Now()
			case configMaps:
				r.terms <- term{<-won, first, time.Now()}
			}
			return reconcile.Result{}, nil
		}))
}

func (resumeRig) measure(b *testing.B, next func() term) {
	var first, last time.Duration
	for b.Loop() {
		t := next()
		first, last = first+t.first.Sub(t.won), last+t.last.Sub(t.won)
	}
	b.ReportMetric(0, "ns/op") // Most of that is the wait for the lease.
	b.ReportMetric(float64(first)/float64(b.N), "first-ns/op")
	b.ReportMetric(float64(last)/float64(b.N), "last-ns/op")
}

func start(b *testing.B, m manager.Manager) (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := m.Start(ctx); err != nil {
			b.Error(err)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
