package shapes

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/crds"
)

// config goes through the proxy, with client-go's default rate limit.
func (s *site) config() *rest.Config {
	config := s.proxy.Config()
	config.QPS = 0
	return config
}

// options are for a manager in the test's own process. Its lease never runs out, and is only ever taken from it.
func (s *site) options() manager.Options {
	options := timings{2 * patience, patience, 500 * time.Millisecond}.options(s.namespace)
	options.Controller.SkipNameValidation = new(true)
	options.Scheme = apiruntime.NewScheme()
	must(s, errors.Join(clientscheme.AddToScheme(options.Scheme), gardenv1.AddToScheme(options.Scheme)))
	return options
}

// run starts a manager. It fails the test if that ends before the test does.
func (s *site) run(m manager.Manager) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := m.Start(s.Context()); err != nil || s.Context().Err() == nil {
			s.Errorf("the manager has ended: %v", err)
		}
	})
	s.Cleanup(running.Wait)
}

// rounds is a manager whose controller, with one worker, calls a function once for each ConfigMap.
type rounds struct {
	*site
	controllerruntime.Manager
	// results has the latest round's error for each key that it has reconciled.
	results atomic.Pointer[sync.Map]
}

type visit = func(context.Context, client.Client, *corev1.ConfigMap) error

func (s *site) startRounds(config *rest.Config, options manager.Options, each visit, more ...factory.Option) *rounds {
	m, err := controllerruntime.NewManager(config, options, more...)
	must(s, err)
	r := &rounds{site: s, Manager: m}
	must(s, m.SetupEveryTerm(func(ctx context.Context, mgr manager.Manager) error {
		results := &sync.Map{}
		r.results.Store(results)
		return errors.Join(
			mgr.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, "version", func(obj client.Object) []string {
				return []string{obj.(*corev1.ConfigMap).Data["version"]}
			}),
			control(mgr, controller.Options{}, reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
				obj := &corev1.ConfigMap{}
				err := mgr.GetClient().Get(ctx, request.NamespacedName, obj)
				if err == nil {
					err = each(ctx, mgr.GetClient(), obj)
				}
				results.LoadOrStore(request.NamespacedName, result{err})
				return reconcile.Result{}, nil
			})))
	}))
	s.run(m)
	return r
}

type result struct{ err error }

// nextTerm takes the lease away, calls between once the next round is set up, and gives the lease back.
func (r *rounds) nextTerm(between func()) {
	before := r.results.Load()
	r.giveLeaseTo("rival")
	r.eventually("the next round is set up", func() bool { return r.results.Load() != before })
	between()
	r.giveLeaseTo("")
}

// expect waits for the round's first reconcile of each of a site's objects, and checks its error.
func (r *rounds) expect(of *site, want string, is func(error) bool) {
	r.Helper()
	for _, name := range objects {
		key := client.ObjectKey{Namespace: of.namespace, Name: name}
		r.eventually(fmt.Sprint(key, " is reconciled"), func() bool {
			got, done := r.results.Load().Load(key)
			if done && !is(got.(result).err) {
				r.Errorf("%v gave %v, want %s", key, got.(result).err, want)
			}
			return done
		})
	}
}

func (r *rounds) expectSuccess(of *site) {
	r.Helper()
	r.expect(of, "no error", func(err error) bool { return err == nil })
}

// It counts the process's goroutines, so it is not parallel.
func TestTenRoundsMakeNoFullListAndLeakNothing(t *testing.T) {
	const terms = 10
	s := newSite(t)
	var version atomic.Int64
	s.setVersion("0")
	r := s.startRounds(s.config(), s.options(), func(ctx context.Context, c client.Client, _ *corev1.ConfigMap) error {
		var current corev1.ConfigMapList
		if err := c.List(ctx, &current, client.MatchingFields{"version": fmt.Sprint(version.Load())}); err != nil || len(current.Items) != len(objects) {
			return errors.Join(err, fmt.Errorf("the index has %d current objects", len(current.Items)))
		}
		return nil
	})
	r.expectSuccess(s)
	lists, goroutines := len(s.proxy.Requests(fullLists)), runtime.NumGoroutine()

	for range terms {
		r.nextTerm(func() { s.setVersion(fmt.Sprint(version.Add(1))) })
		r.expectSuccess(s)
	}
	if now := len(s.proxy.Requests(fullLists)); now != lists || lists == 0 {
		t.Errorf("there were %d full lists in the first round, and %d in all", lists, now)
	}
	if informers := r.GetInformers().InformerStatus().Informers; len(informers) != 1 || len(informers[0].Handlers) != 1 {
		t.Errorf("want one informer with one handler, got %+v", informers)
	}
	s.eventually(fmt.Sprint("there are no more goroutines than the first round's ", goroutines), func() bool { return runtime.NumGoroutine() <= goroutines })
}

func TestAnUninstalledKindHoldsUpNoLaterTerm(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	must(t, crds.Install(t.Context(), api.Config(), crds.Example))
	scheme := apiruntime.NewScheme()
	must(t, errors.Join(apiextensionsv1.AddToScheme(scheme), gardenv1.AddToScheme(scheme)))
	admin, err := client.New(api.Config(), client.Options{Scheme: scheme})
	must(t, err)
	uninstall := func(ctx context.Context, name string) {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: name}}
		must(t, admin.Delete(ctx, crd))
		s.eventually("the CRD is gone", func() bool { return apierrors.IsNotFound(admin.Get(ctx, client.ObjectKeyFromObject(crd), crd)) })
	}
	s.eventually("the kind is in discovery", func() bool { return admin.List(t.Context(), &gardenv1.CactusList{}) == nil })

	r := s.startRounds(s.config(), s.options(), func(ctx context.Context, c client.Client, obj *corev1.ConfigMap) error {
		return c.List(ctx, &gardenv1.CactusList{}, client.InNamespace(obj.Namespace))
	})
	r.expectSuccess(s)
	r.nextTerm(func() {
		uninstall(t.Context(), "cacti.garden.example.com")
		s.eventually("the kind is not served", func() bool { return admin.List(t.Context(), &gardenv1.CactusList{}) != nil })
	})
	r.expect(s, "no match for the kind", meta.IsNoMatchError)

	uninstall(t.Context(), "greenhouses.garden.example.com")
	uninstall(t.Context(), "forecasts.weather.example.com")
	r.nextTerm(func() {
		must(t, crds.Install(t.Context(), api.Config(), crds.Example))
		s.eventually("the kind is served", func() bool { return admin.List(t.Context(), &gardenv1.CactusList{}) == nil })
	})
	r.expectSuccess(s)
}
