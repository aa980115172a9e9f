package factory_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	weatherv1 "github.com/safeinformer/safeinformer/generate/example/apis/weather/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	typedgardenv1 "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/typed/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	gardeninformers "github.com/safeinformer/safeinformer/generate/example/informers/externalversions/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/scheme"
)

// onFake runs test against a fake clientset that holds a=1 and b=1.
func onFake(t *testing.T, wrap func(versioned.Interface) versioned.Interface, test func(*fixture, fakeCacti)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		client := fakeCacti{t: t, Clientset: fake.NewSimpleClientset()}
		client.create("a")
		client.create("b")
		test(newFixture(t, wrap(client.Clientset)), client)
	})
}

func unwrapped(client versioned.Interface) versioned.Interface { return client }

// fakeCacti writes through the tracker, so that the actions are the informer's.
type fakeCacti struct {
	*fake.Clientset
	t *testing.T
}

var cactiResource = gardenv1.SchemeGroupVersion.WithResource("cacti")

func cactus(name string, water int32) *gardenv1.Cactus {
	return &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: apitest.Namespace, Name: name}, Spec: gardenv1.CactusSpec{Water: water}}
}

func (c fakeCacti) create(name string) {
	must(c.t, c.Tracker().Create(cactiResource, cactus(name, 1), apitest.Namespace))
}

func (c fakeCacti) update(name string, water int32) {
	must(c.t, c.Tracker().Update(cactiResource, cactus(name, water), apitest.Namespace))
}

func (c fakeCacti) delete(name string) {
	must(c.t, c.Tracker().Delete(cactiResource, apitest.Namespace, name))
}

func TestFakeClientset(t *testing.T) {
	for name, wrap := range map[string]func(versioned.Interface) versioned.Interface{
		"bare":                                   unwrapped,
		"behind a wrapper that hides its marker": func(c versioned.Interface) versioned.Interface { return struct{ versioned.Interface }{c} },
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, wrap, func(f *fixture, client fakeCacti) {
				f.sync()
				var verbs []string
				for _, action := range client.Actions() {
					verbs = append(verbs, action.GetVerb())
				}
				apitest.Equal(f.T, "actions", verbs, "list", "watch")
				client.update("a", 2)
				client.update("a", 2)
				f.expectCalls("update a=1>2", "update a=2>2")

				f.stop()
				client.delete("b")
				f.factory.StartWithContext(f.Context())
				synctest.Wait() // The list is over before the wait begins.
				f.start()
				f.expectLister("a=2")
				// With no version, a cannot count as unchanged. It is announced once.
				f.expectCalls("tombstone b=1", "update a=2>2")
			})
		})
	}
}

func TestAFakeIsSyncedOnlyOnceItsWatchIsOpen(t *testing.T) {
	onFake(t, unwrapped, func(f *fixture, client fakeCacti) {
		release := make(chan struct{})
		client.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
			<-release
			return true, nil, errors.New("no watches today")
		})
		f.factory.StartWithContext(f.Context())
		f.expectCalls()
		if f.informer.HasSynced() {
			f.Error("synced before the watch opened")
		}
		close(release)
		synctest.Wait()
		if !f.informer.HasSynced() {
			f.Error("not synced after the watch failed")
		}
	})
}

func TestFreshOnAFake(t *testing.T) {
	onFake(t, unwrapped, func(f *fixture, client fakeCacti) {
		f.sync()
		client.create("c")
		client.delete("c")
		f.waitForFresh()
		f.expectCalls("add c=1", "delete c=1")

		client.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) { return true, watch.NewFake(), nil })
		f.waitForFresh() // From here on, the watch brings nothing.
		client.update("a", 2)
		f.waitForFresh()
		f.expectLister("a=2", "b=1")
		f.expectCalls("update a=1>2")
	})
}

type wrappedClientset struct {
	versioned.Interface
	wrap func(typedgardenv1.CactusInterface) typedgardenv1.CactusInterface
}

func (c wrappedClientset) GardenV1() typedgardenv1.GardenV1Interface {
	return wrappedGroup{c.Interface.GardenV1(), c.wrap}
}

type wrappedGroup struct {
	typedgardenv1.GardenV1Interface
	wrap func(typedgardenv1.CactusInterface) typedgardenv1.CactusInterface
}

func (g wrappedGroup) Cacti(namespace string) typedgardenv1.CactusInterface {
	return g.wrap(g.GardenV1Interface.Cacti(namespace))
}

type selectingWatch struct{ typedgardenv1.CactusInterface }

func (c selectingWatch) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.LabelSelector = "!wrapped"
	return c.CactusInterface.Watch(ctx, options)
}

func TestAWrapperThatOverridesWatchIsCalled(t *testing.T) {
	bubble(t, func(outer *fixture) {
		f := newFixture(outer.T, wrappedClientset{outer.server.Clientset(), func(c typedgardenv1.CactusInterface) typedgardenv1.CactusInterface {
			return selectingWatch{c}
		}})
		f.server = outer.server
		f.sync()
		f.stop()
		f.server.Delete("b")
		f.server.WriteElsewhere()
		f.start()
		f.expectLister("a=1")
		f.expectCalls("delete b=1")
		if !slices.ContainsFunc(f.server.TakeRequests(), func(r apitest.Request) bool { return r.Param("labelSelector") == "!wrapped" }) {
			f.Error("the wrapper was bypassed")
		}
	})
}

func TestNamespaceAndPlural(t *testing.T) {
	bubble(t, func(f *fixture) {
		_, err := f.factory.ForResource(gardenv1.SchemeGroupVersion.WithResource("greenhouses"))
		must(f.T, err)
		f.factory.Weather().V1().Forecasts().Lister()
		f.start()
		var paths []string
		for _, r := range f.server.TakeRequests() {
			paths = append(paths, r.URL.Path)
		}
		slices.Sort(paths)
		apitest.Equal(f.T, "paths", paths,
			"/apis/garden.example.com/v1/greenhouses",
			"/apis/garden.example.com/v1/namespaces/desert/cacti",
			"/apis/weather.example.com/v1/namespaces/desert/forecasts")
	}, externalversions.WithNamespace(apitest.Namespace))
}

func TestWithSchemeNamesAMissingKind(t *testing.T) {
	registry, err := scheme.New(weatherv1.AddToScheme)
	must(t, err)
	bubble(t, func(f *fixture) {
		f.factory.StartWithContext(f.Context())
		expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.Context()).Err, "scheme lacks *v1.Cactus")
		f.expectRequests()

		must(f.T, registry.Register(func(s *runtime.Scheme) error {
			s.AddKnownTypes(gardenv1.SchemeGroupVersion, &gardenv1.Cactus{})
			return nil
		}))
		f.factory.Weather().V1().Forecasts().Informer()
		f.factory.StartWithContext(f.Context())
		expectError(f.T, f.factory.WaitForFresh(f.Context()), "CactusList")

		must(f.T, registry.Register(gardenv1.AddToScheme))
		f.start()
		f.expectLister("a=1", "b=1")
	}, factory.WithScheme(registry))
}

func TestABadOptionMakesNoRequest(t *testing.T) {
	for want, option := range map[string]factory.Option{
		"WithResync: -1s is negative":     factory.WithResync(-time.Second),
		"WithScheme: the registry is nil": factory.WithScheme(nil),
		"an option is nil":                nil,
	} {
		bubble(t, func(f *fixture) {
			f.factory.StartWithContext(f.Context())
			expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.Context()).AsError(), want)
			expectError(f.T, f.factory.WaitForFresh(f.Context()), want)
			if synced, listed := f.factory.WaitForCacheSync(nil)[reflect.TypeFor[*gardenv1.Cactus]()]; synced || !listed {
				f.Errorf("%s: synced=%v listed=%v", want, synced, listed)
			}
			f.expectRequests()
		}, option)
	}
}

func TestANilClientsetServesASeededStore(t *testing.T) {
	f := newFixture(t, nil)
	must(t, f.informer.GetIndexer().Add(cactus("a", 1)))
	f.expectLister("a=1")
	f.factory.StartWithContext(t.Context())
	expectError(t, f.factory.WaitForCacheSyncWithContext(t.Context()).Err, "clientset is nil")
}

func TestInformerFor(t *testing.T) {
	bubble(t, func(outer *fixture) {
		f := externalversions.NewSharedInformerFactoryWithOptions(outer.server.Clientset(), time.Hour,
			externalversions.WithCustomResyncConfig(map[metav1.Object]time.Duration{&gardenv1.Cactus{}: time.Minute}))
		var periods []time.Duration
		construct := func(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
			f.Weather().V1().Forecasts().Informer() // This deadlocks under client-go's factory.
			periods = append(periods, resync)
			return gardeninformers.NewFilteredCactusInformer(client, "", resync, nil, nil)
		}
		own := f.InformerFor(&gardenv1.Cactus{}, construct)
		if f.InformerFor(&gardenv1.Cactus{}, construct) != own || !slices.Equal(periods, []time.Duration{time.Minute}) {
			outer.Fatalf("constructed with %v, want once with a minute", periods)
		}

		outer.factory, outer.lister = f, f.Garden().V1().Cacti().Lister()
		outer.start()
		outer.stop()
		outer.server.Delete("b")
		outer.start()
		outer.expectLister("a=1")
	})
}
