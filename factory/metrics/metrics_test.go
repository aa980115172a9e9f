package metrics_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/metrics"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

func TestTheCollectorFollowsAFactory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := apitest.New()
		server.Put("a", 1)
		server.Put("b", 1)
		f := externalversions.NewSharedInformerFactoryWithOptions(server.Clientset(), 0, factory.WithNamespaces("desert", "east"))
		t.Cleanup(f.Shutdown)
		release := make(chan struct{})
		defer close(release)
		_, err := f.Garden().V1().Cacti().Informer().AddEventHandler(&apitest.Recorder{Hook: func(string) { <-release }})
		apitest.Must(t, err)
		f.StartWithContext(t.Context())
		synctest.Wait()
		apitest.Must(t, f.Reload(t.Context(), factory.Relist()))
		server.Intercept(func(r apitest.Request) (*http.Response, error) {
			if r.Namespace() == "east" {
				return apitest.Reply(http.StatusBadGateway, "text/html", nil), nil
			}
			return nil, nil
		})
		server.Put("a", 2)
		server.Put("east/c", 1)
		synctest.Wait()
		server.Disconnect()
		synctest.Wait()

		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(metrics.NewCollector("garden", f))
		families, err := registry.Gather()
		apitest.Must(t, err)
		got := map[string]float64{}
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				name := strings.TrimPrefix(family.GetName(), "safeinformer_")
				for _, label := range metric.GetLabel() {
					name += " " + strings.TrimSuffix(label.GetValue(), ".v1.garden.example.com")
				}
				got[name] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
			}
		}
		for name, want := range map[string]float64{
			"factory_ready garden":                                 1,
			"informer_ready garden cacti":                          1,
			"informer_state garden cacti Retrying":                 1,
			"informer_state garden cacti Watching":                 0,
			"informer_objects garden cacti":                        3,
			"informer_set_aside_objects garden cacti":              0,
			"informer_streams garden cacti":                        2,
			"informer_failing_streams garden cacti":                1,
			"informer_relists_total garden cacti":                  2,
			"informer_handlers garden cacti":                       1,
			"informer_handler_backlog garden cacti":                3,
			"informer_last_contact_timestamp_seconds garden cacti": 946684800, // when a bubble's clock starts
		} {
			if value, found := got[name]; !found || value != want {
				t.Errorf("%s is %v (found: %t), want %v", name, value, found, want)
			}
		}
		if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
			t.Errorf("lint: %v, %v", problems, err)
		}
	})
}

func TestTheCollectorTellsTheMembersOfAGroupApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := apitest.New()
		server.Put("a", 1)
		server.Put("east/b", 1)
		server.Put("east/c", 1)
		var members []factory.Lifecycle
		for _, namespaces := range [][]string{{"desert"}, {"east"}, {}} {
			f := externalversions.NewSharedInformerFactoryWithOptions(server.Clientset(), 0, factory.WithOptionalNamespaces(namespaces...))
			t.Cleanup(f.Shutdown)
			f.Garden().V1().Cacti().Informer()
			f.StartWithContext(t.Context())
			members = append(members, f)
		}
		synctest.Wait()
		apitest.Must(t, testutil.CollectAndCompare(metrics.NewCollector("all", factory.Group(members...)), strings.NewReader(`
# HELP safeinformer_factory_ready Whether the factory runs and all of its informers are ready.
# TYPE safeinformer_factory_ready gauge
safeinformer_factory_ready{factory="all"} 1
# HELP safeinformer_informer_objects Objects in the informer's store.
# TYPE safeinformer_informer_objects gauge
safeinformer_informer_objects{factory="all",resource="cacti.v1.garden.example.com"} 1
safeinformer_informer_objects{factory="all",resource="cacti.v1.garden.example.com#2"} 2
safeinformer_informer_objects{factory="all",resource="cacti.v1.garden.example.com#3"} 0
`), "safeinformer_factory_ready", "safeinformer_informer_objects"))
	})
}

type twins struct{ factory.Lifecycle }

func (twins) InformerStatus() factory.Status {
	return factory.Status{Informers: []factory.InformerStatus{{Resource: "*v1.Event"}, {Resource: "*v1.Event"}}}
}

func TestNamesThatRepeatDoNotFailAScrape(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewCollector("one", twins{}), metrics.NewCollector("two", twins{}))
	if count, err := testutil.GatherAndCount(registry, "safeinformer_informer_objects"); err != nil || count != 4 {
		t.Errorf("got %d series: %v", count, err)
	}
}

// sample returns the value of the one series of a collector that has the name and the labels' values.
func sample(t *testing.T, c prometheus.Collector, name string, labels ...string) (value float64, found bool) {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	apitest.Must(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			missing := slices.Clone(labels)
			for _, label := range metric.GetLabel() {
				missing = slices.DeleteFunc(missing, func(value string) bool { return value == label.GetValue() })
			}
			if family.GetName() == "safeinformer_"+name && len(missing) == 0 {
				return metric.GetGauge().GetValue() + metric.GetCounter().GetValue(), true
			}
		}
	}
	return 0, false
}

func TestFailedRequestsAreCountedThroughReloadsAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := apitest.New()
		f := externalversions.NewSharedInformerFactoryWithOptions(server.Clientset(), 0, factory.WithNamespaces("desert"))
		t.Cleanup(f.Shutdown)
		f.Garden().V1().Cacti().Informer()
		collector := metrics.NewCollector("garden", f)
		counts := map[string]float64{"unreachable": 0, "throttled": 0, "forbidden": 0, "unauthorized": 0}
		// expectRiseOf checks that one fault's count has risen since the last call, and that no other has changed.
		// No watch gets to be five minutes old, when it could time out.
		expectRiseOf := func(risen string) {
			t.Helper()
			time.Sleep(10 * time.Second)
			server.Intercept(nil)
			time.Sleep(time.Minute)
			for fault, before := range counts {
				now, found := sample(t, collector, "informer_failed_requests_total", fault)
				if counts[fault] = now; !found || now < before || (now > before) != (fault == risen) {
					t.Errorf("%s went from %v to %v (found: %t), and %q was to rise", fault, before, now, found, risen)
				}
			}
		}
		fail := func(err *apierrors.StatusError) {
			server.Intercept(func(apitest.Request) (*http.Response, error) { return apitest.Failure(err), nil })
		}
		forbidden := apierrors.NewForbidden(gardenv1.Resource("cacti"), "", errors.New("no role"))

		server.Intercept(func(apitest.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED })
		f.StartWithContext(t.Context())
		expectRiseOf("unreachable")

		apitest.Must(t, f.Reload(t.Context(), factory.WithNamespaces("east")))
		fail(apierrors.NewTooManyRequests("busy", 1))
		time.Sleep(time.Minute) // A watch that ends at once has failed.
		server.EndWatches([]byte{})
		expectRiseOf("throttled")

		apitest.Must(t, f.Stop(t.Context()))
		expectRiseOf("")
		fail(forbidden)
		f.StartWithContext(t.Context())
		expectRiseOf("forbidden")

		// The watch stays open, so only the proof fails.
		fail(apierrors.NewUnauthorized("expired"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := f.WaitForFresh(ctx); !apierrors.IsUnauthorized(err) {
			t.Errorf("the wait returned %v", err)
		}
		server.Intercept(nil)
		expectRiseOf("unauthorized")

		apitest.Must(t, f.Reload(t.Context(), factory.WithOptionalNamespaces("east")))
		fail(forbidden)
		time.Sleep(time.Minute) // A watch that ends at once has failed.
		server.EndWatches([]byte{})
		expectRiseOf("")
	})
}
