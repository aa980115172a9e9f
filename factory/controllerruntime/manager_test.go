package controllerruntime_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// options returns those of a manager that opens no port.
func (g *garden) options() manager.Options {
	options := manager.Options{Scheme: g.scheme, MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return g.mapper, nil }}
	options.Metrics.BindAddress = "0"
	options.Controller.SkipNameValidation = new(true)
	return options
}

func (g *garden) manager(options manager.Options, more ...factory.Option) controllerruntime.Manager {
	g.Helper()
	m, err := controllerruntime.NewManager(g.config(), options, more...)
	must(g.T, err)
	return m
}

func (g *garden) control(m manager.Manager, reconciler reconcile.Func) {
	g.Helper()
	must(g.T, builder.ControllerManagedBy(m).For(&gardenv1.Cactus{}).Complete(reconciler))
}

func doNothing(context.Context, reconcile.Request) (reconcile.Result, error) {
	return reconcile.Result{}, nil
}

func (g *garden) index(m manager.Manager) {
	must(g.T, m.GetFieldIndexer().IndexField(g.Context(), &gardenv1.Cactus{}, "x", func(client.Object) []string { return nil }))
}

// acceptWrites answers a write with its own body.
func acceptWrites(r apitest.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		return nil, nil
	}
	body, err := io.ReadAll(r.Body)
	return apitest.Reply(http.StatusOK, "application/json", body), err
}

func write(ctx context.Context, m manager.Manager) error {
	return m.GetClient().Update(ctx, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "one"}})
}

func TestASyncThatFailsEndsStartWithItsCause(t *testing.T) {
	for name, indexed := range map[string]bool{"a controller": false, "an index": true} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				g.forbid(forCacti)
				m := g.manager(g.options())
				if g.control(m, doNothing); indexed {
					g.index(m)
				}
				running := g.start(m)
				if time.Sleep(119 * time.Second); running.returned() {
					g.Fatalf("Start has not waited for the role: %v", running.err)
				}
				if time.Sleep(2 * time.Second); !running.returned() || !apierrors.IsForbidden(running.err) {
					g.Fatalf("returned: %t, with %v", running.returned(), running.err)
				}
				g.expectError(running.err, `grant the verbs "list" and "watch" on resource "cacti" in API group "garden.example.com"`)
			})
		})
	}
}

func TestAMissingCRDIsNamed(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.mapper = meta.NewDefaultRESTMapper(nil)
		m := g.manager(g.options())
		g.control(m, doNothing)
		running := g.start(m)
		if <-running.done; !meta.IsNoMatchError(running.err) {
			g.Errorf("got %v", running.err)
		}
	})
}

func TestWhatDoesNotEndTheManager(t *testing.T) {
	t.Run("a role that comes late", func(t *testing.T) {
		inGarden(t, func(g *garden) {
			g.forbid(forCacti)
			m := g.manager(g.options())
			g.index(m)
			running := g.start(m)
			time.Sleep(30 * time.Second)
			g.server.Intercept(nil)
			if time.Sleep(time.Hour); running.returned() {
				g.Error(running.err)
			}
		})
	})
	t.Run("a kind that only a read has asked for", func(t *testing.T) {
		inGarden(t, func(g *garden) {
			g.forbid(forCacti)
			m := g.manager(g.options())
			running := g.start(m)
			ctx, cancel := context.WithTimeout(g.Context(), time.Second)
			defer cancel()
			err := m.GetClient().List(ctx, &gardenv1.CactusList{})
			g.expectError(err, "failed waiting for *v1.Cactus Informer to sync", "grant the verbs")
			if time.Sleep(time.Hour); running.returned() || !apierrors.IsTimeout(err) {
				g.Error(running.err, err)
			}
		})
	})
}

func TestAManagerThatIsWaitingForItsCacheCanBeStopped(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.forbid(forCacti)
		m := g.manager(g.options())
		g.index(m)
		running := g.start(m)
		if running.cancel(); !running.returned() || running.err != nil {
			g.Errorf("returned: %t, with %v", running.returned(), running.err)
		}
		select {
		case <-m.Elected():
			g.Error("it says that it was elected")
		default:
		}
		if m.GetCache().WaitForCacheSync(g.Context()) {
			g.Error("it says that it has synced")
		}
	})
}

func TestKindsThatAreRegisteredLaterWork(t *testing.T) {
	for name, register := range map[string]func(controllerruntime.Manager, func()) error{
		"in the scheme before Start": func(m controllerruntime.Manager, start func()) error {
			defer start()
			return gardenv1.AddToScheme(m.GetScheme())
		},
		"in the scheme after Start": func(m controllerruntime.Manager, start func()) error {
			start()
			return gardenv1.AddToScheme(m.GetScheme())
		},
		"in the client's scheme": func(m controllerruntime.Manager, start func()) error {
			start()
			return gardenv1.AddToScheme(m.GetClient().Scheme())
		},
		"in the registry": func(m controllerruntime.Manager, start func()) error {
			start()
			return m.GetRegistry().Register(gardenv1.AddToScheme)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				g.scheme = runtime.NewScheme()
				g.server.Intercept(acceptWrites)
				m := g.manager(g.options())
				if err := write(g.Context(), m); !runtime.IsNotRegisteredError(err) {
					g.Errorf("got %v", err)
				}
				must(g.T, register(m, func() { g.start(m) }))
				must(g.T, write(g.Context(), m))
				must(g.T, m.GetClient().Status().Update(g.Context(), g.server.Cacti()[0].DeepCopy()))
				must(g.T, g.get(m.GetClient(), "a/one"))
				apitest.Equal(g.T, "the API reader's list", g.keys(m.GetAPIReader(), &gardenv1.CactusList{}, client.InNamespace("a")), "a/one", "a/two")

				reconciled := make(chan reconcile.Request, 6)
				g.control(m, func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
					reconciled <- request
					return reconcile.Result{}, nil
				})
				<-reconciled
			})
		})
	}
}

func TestAProgramsOwnPartsAreHonoured(t *testing.T) {
	inGarden(t, func(g *garden) {
		options := g.options()
		options.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
			options.DefaultLabelSelector = odd
			return controllerruntime.NewCache(config, options)
		}
		options.NewClient = func(config *rest.Config, options client.Options) (client.Client, error) {
			return client.NewWithWatch(config, options)
		}
		m := g.manager(options, factory.WithNamespaces("a"))
		g.start(m)
		g.expectCacti(m.GetCache(), "a/one")
		if _, watches := m.GetClient().(client.WithWatch); !watches || len(m.GetInformers().InformerStatus().Informers) != 1 {
			g.Errorf("the client is a %T, and the status %v", m.GetClient(), m.GetInformers().InformerStatus())
		}

		options = g.options()
		options.Cache.NewInformer = toolscache.NewSharedIndexInformer
		_, err := controllerruntime.NewManager(g.config(), options, factory.WithNamespaces("a"))
		g.expectError(err, "NewCache or NewInformer is set")
		m = g.manager(options)
		g.start(m)
		must(g.T, g.get(m.GetClient(), "a/one"))
		g.expectError(m.GetInformers().Reload(g.Context()), "NewCache or NewInformer is set")
	})
}

func TestABadFactoryOptionFailsNewManager(t *testing.T) {
	inGarden(t, func(g *garden) {
		_, err := controllerruntime.NewManager(g.config(), g.options(), factory.WithShard(3, 3, factory.ByUID))
		g.expectError(err, "WithShard")
	})
}

// gauges returns the values of a metric in controller-runtime's registry, by its first label.
func (g *garden) gauges(name string) map[string]float64 {
	families, err := ctrlmetrics.Registry.Gather()
	must(g.T, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == name {
				values[metric.GetLabel()[0].GetValue()] = metric.GetGauge().GetValue()
			}
		}
	}
	return values
}

func TestMetricsJoinTheRegistryWhileAManagerRuns(t *testing.T) {
	inGarden(t, func(g *garden) {
		var running []*run
		for range 2 {
			m := g.manager(g.options())
			g.index(m)
			running = append(running, g.start(m))
		}
		if got := g.gauges("safeinformer_informer_objects"); got["manager"] != 6 || got["manager-2"] != 6 {
			g.Errorf("got %v", got)
		}
		must(g.T, errors.Join(running[0].stop(), running[1].stop()))
		if got := g.gauges("safeinformer_informer_objects"); len(got) > 0 {
			g.Errorf("got %v", got)
		}
	})
}

func TestReadiness(t *testing.T) {
	inGarden(t, func(g *garden) {
		m := g.manager(g.options())
		g.index(m)
		check := func() error { return controllerruntime.Readiness(m)(nil) }
		g.expectError(check(), "has not started")
		g.forbid(forCacti)
		g.start(m)
		g.expectError(check(), "grant the verbs")
		g.forbid(forGreenhouses)
		time.Sleep(time.Minute)
		must(g.T, check())

		ctx, cancel := context.WithTimeout(g.Context(), time.Minute)
		defer cancel()
		g.expectError(m.GetClient().List(ctx, &gardenv1.GreenhouseList{}), "failed waiting")
		must(g.T, check())

		g.forbid(forCacti)
		g.server.Disconnect()
		time.Sleep(20 * time.Second)
		must(g.T, check())
		time.Sleep(20 * time.Second)
		g.expectError(check(), "cacti.v1.garden.example.com")
	})
}

func TestAConversionWebhookIsReadyBeforeTheCacheThatNeedsIt(t *testing.T) {
	inGarden(t, func(g *garden) {
		options := g.options()
		options.WebhookServer = &portlessWebhooks{mux: http.NewServeMux()}
		m := g.manager(options)
		m.GetWebhookServer().Register("/convert", http.NotFoundHandler())
		g.index(m)
		g.forbid(forCacti)
		g.start(m)
		must(g.T, controllerruntime.Readiness(m)(nil))
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// trickle gives 200 bytes a second.
type trickle struct{ io.ReadCloser }

func (t trickle) Read(p []byte) (int, error) {
	time.Sleep(time.Second)
	return t.ReadCloser.Read(p[:min(len(p), 200)])
}

func TestASlowListIsNotEndedForAnEarlierError(t *testing.T) {
	inGarden(t, func(g *garden) {
		for n := range 200 {
			g.server.Put(fmt.Sprint("a/", n), 1)
		}
		config := g.config()
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				response, err := next.RoundTrip(r)
				if err == nil && response.StatusCode == http.StatusOK {
					response.Body = trickle{response.Body}
				}
				return response, err
			})
		})
		m, err := controllerruntime.NewManager(config, g.options())
		must(g.T, err)
		g.index(m)
		g.forbid(forCacti)
		running := g.start(m)
		settle(5 * time.Second)
		g.server.Intercept(nil)
		if settle(2 * time.Minute); isElected(m) {
			g.Fatal("the list is not slow enough for this test")
		}
		if settle(10 * time.Minute); running.returned() || !isElected(m) {
			g.Errorf("elected: %t, and Start gave %v", isElected(m), running.err)
		}
	})
}

// Programs that make their own certificates build their webhooks once the manager runs.
func TestAConversionWebhookThatIsBuiltAfterStartIsReadyToo(t *testing.T) {
	inGarden(t, func(g *garden) {
		options := g.options()
		options.WebhookServer = &portlessWebhooks{mux: http.NewServeMux()}
		m := g.manager(options)
		g.forbid(forCacti)
		g.start(m)
		g.control(m, doNothing)
		must(g.T, builder.WebhookManagedBy(m, &gardenv1.Cactus{}).WithDefaulter(watering{}).Complete())
		settle(time.Minute)
		g.expectError(controllerruntime.Readiness(m)(nil), "grant the verbs")
		g.convert(m)
		must(g.T, controllerruntime.Readiness(m)(nil))
	})
}

func TestAChangeToTheConfigDoesNotReachTheManager(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.scheme = runtime.NewScheme()
		config := g.config()
		m, err := controllerruntime.NewManager(config, g.options())
		must(g.T, err)
		config.Host += "/another-cluster"
		must(g.T, gardenv1.AddToScheme(m.GetScheme()))
		err = m.GetAPIReader().List(g.Context(), &gardenv1.CactusList{})
		if path := g.server.TakeRequests()[0].URL.Path; err != nil || strings.Contains(path, "another-cluster") {
			g.Errorf("it asked for %s, and got %v", path, err)
		}
	})
}
