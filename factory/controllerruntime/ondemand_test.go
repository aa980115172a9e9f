package controllerruntime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// onDemand returns a running cache that reads cacti on demand.
func (g *garden) onDemand(options cache.Options, more ...factory.Option) (cache.Cache, factory.Lifecycle) {
	g.Helper()
	c, informers := g.running(options)
	must(g.T, informers.Reload(g.Context(), append(more, controllerruntime.OnDemand(&gardenv1.Cactus{}))...))
	return c, informers
}

func (g *garden) expectWater(c client.Reader, key string, want int32) {
	g.Helper()
	namespace, name, _ := strings.Cut(key, "/")
	var cactus gardenv1.Cactus
	if err := c.Get(g.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &cactus); err != nil || cactus.Spec.Water != want {
		g.Errorf("%s has the water %d and the error %v, want %d", key, cactus.Spec.Water, err, want)
	}
}

// expectRequests takes each as its verb, its namespace and its selectors.
func (g *garden) expectRequests(want ...string) {
	g.Helper()
	synctest.Wait()
	var got []string
	for _, r := range g.server.TakeRequests() {
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(r.Verb(), r.Namespace(), r.Param("labelSelector"), r.Param("fieldSelector"))), " "))
	}
	slices.Sort(got)
	apitest.Equal(g.T, "the requests", got, want...)
}

func (g *garden) expectWatches(want int) {
	g.Helper()
	if synctest.Wait(); g.server.OpenWatches() != want {
		g.Errorf("%d watches are open, want %d", g.server.OpenWatches(), want)
	}
}

func named(name string) func(apitest.Request) bool {
	return func(r apitest.Request) bool { return r.Param("fieldSelector") == "metadata.name="+name }
}

func (g *garden) unreachable() {
	g.server.Intercept(func(apitest.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED })
	g.server.Disconnect()
}

func TestOnDemandWatchesWhatIsRead(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.onDemand(cache.Options{})
		calls := g.record(c)
		g.expectRequests()

		g.expectWater(c, "a/one", 1)
		g.expectNotFound(g.get(c, "b/late"))
		g.expectRequests("stream a metadata.name=one", "stream b metadata.name=late")
		calls.Expect(g.T, "add a/one=1")

		g.server.Put("a/two", 20)
		g.server.Put("b/one", 20)
		g.server.Put("a/one", 11)
		calls.Expect(g.T, "update a/one=1>11")
		g.expectWater(c, "a/one", 11)
		g.server.Put("b/late", 5)
		calls.Expect(g.T, "add b/late=5")
		g.expectWater(c, "b/late", 5)
		g.server.Delete("a/one")
		calls.Expect(g.T, "delete a/one=11")
		g.expectNotFound(g.get(c, "a/one"))
		g.expectRequests()

		if status := informers.InformerStatus(); !status.Ready || status.Informers[0].State != factory.Watching || status.Informers[0].Objects != 1 {
			g.Errorf("the status is\n%v", status)
		}
		for _, options := range [][]client.ListOption{nil, {client.InNamespace("b")}} {
			g.expectError(c.List(g.Context(), &gardenv1.CactusList{}, options...), "unable to list Cactus", "OnDemand", "GetAPIReader")
		}
	})
}

func TestOnDemandReadsAClusterScopedKind(t *testing.T) {
	inGarden(t, func(g *garden) {
		greenhouses := apitest.Kind{GroupVersionKind: gardenv1.SchemeGroupVersion.WithKind("Greenhouse"), Resource: "greenhouses", ClusterScoped: true}
		g.server.Serve(greenhouses)
		g.server.Store(greenhouses, &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: "palm"}})
		c, _ := g.onDemand(cache.Options{DefaultNamespaces: inNamespaces("a")}, controllerruntime.OnDemand(&gardenv1.Greenhouse{}))
		must(g.T, c.Get(g.Context(), client.ObjectKey{Namespace: "ignored", Name: "palm"}, &gardenv1.Greenhouse{}))
		g.expectRequests("stream metadata.name=palm")
	})
}

// The shape of kubevirt/hyperconverged-cluster-operator#1813: somebody removes the label by which a child is cached.
func TestOnDemandFindsWhatItsSelectorMisses(t *testing.T) {
	controllerruntime.SetRoomForUnread(t, 0, 0)
	byLabel := cache.Options{SyncPeriod: new(time.Hour), ByObject: map[client.Object]cache.ByObject{&gardenv1.Cactus{}: {Label: odd}}}
	t.Run("without", func(t *testing.T) {
		inGarden(t, func(g *garden) {
			c, _ := g.running(byLabel)
			g.expectNotFound(g.get(c, "a/two"))
		})
	})
	inGarden(t, func(g *garden) {
		c, _ := g.onDemand(byLabel)
		calls := g.record(c)
		g.expectWater(c, "a/one", 1)
		g.expectRequests("stream water=odd")

		g.server.Put("a/one", 4)
		calls.Expect(g.T, "delete a/one=1")
		g.expectWater(c, "a/one", 4)
		g.expectWater(c, "a/one", 4)
		g.expectRequests("stream a metadata.name=one")
		g.server.Put("a/one", 6)
		calls.Expect(g.T, "add a/one=4", "update a/one=4>6")
		g.expectCacti(c, "b/one", "c/one")
		if got := g.keys(c, &gardenv1.CactusList{}, client.Limit(2)); len(got) != 2 {
			g.Errorf("a list of two has %q", got)
		}

		// A relist of the selector keeps it.
		g.server.Put("b/one", 3)
		g.server.WriteElsewhere()
		g.server.Compact()
		settle(time.Minute)
		calls.Expect(g.T, "update b/one=1>3")
		g.expectWatches(2)

		// With its label back, it needs no watch of its own. Nor does a name that has no object.
		g.server.Put("a/one", 7)
		calls.Expect(g.T, "update a/one=6>7")
		g.expectNotFound(g.get(c, "a/absent"))
		g.expectWatches(1)
		g.expectCacti(c, "a/one", "b/one", "c/one")

		// After its watch has expired, a name that is gone is not found.
		g.expectWater(c, "a/two", 2)
		settle(3 * time.Hour)
		g.expectWatches(1)
		g.server.Delete("a/two")
		g.expectNotFound(g.get(c, "a/two"))
	})
}

func TestOnDemandAppliesToEveryRepresentation(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.onDemand(cache.Options{})
		objects, lists := representations()
		var heard journal
		g.expectWater(c, "a/one", 1) // This is before the handler's informer exists.
		g.handle(c, objects[2], toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(_, obj any) { heard.add(obj.(client.Object).GetName()) }})
		must(g.T, c.Get(g.Context(), client.ObjectKey{Namespace: "a", Name: "two"}, objects[1]))
		synctest.Wait()
		g.server.Put("a/one", 11)
		g.server.Put("a/two", 22)
		heard.expect(g, "one", "two")
		for _, list := range lists {
			g.expectError(c.List(g.Context(), list), "OnDemand")
		}
		for _, r := range g.server.TakeRequests() {
			if !named("one")(r) && !named("two")(r) {
				g.Errorf("there was a request for %v", r.URL)
			}
		}
	})
}

func TestOnDemandKeepsFiltersShardsAndIndexes(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.onDemand(cache.Options{}, factory.WithFilter(func(obj metav1.Object) bool { return obj.GetLabels()["water"] == "odd" }))
		must(g.T, c.IndexField(g.Context(), &gardenv1.Cactus{}, "name", func(obj client.Object) []string { return []string{obj.GetName()} }))
		g.expectOutOfScope(g.get(c, "a/two"))
		g.expectNotFound(g.get(c, "a/absent"))
		g.server.Put("a/two", 3)
		synctest.Wait()
		g.expectWater(c, "a/two", 3)
		i, err := c.GetInformer(g.Context(), &gardenv1.Cactus{})
		must(g.T, err)
		keys, err := i.(toolscache.SharedIndexInformer).GetIndexer().IndexKeys("field:name", "a/two")
		must(g.T, err)
		apitest.Equal(g.T, "the index", keys, "a/two")

		found := 0
		for index := range 2 {
			c, _ := g.onDemand(cache.Options{}, factory.WithShard(index, 2, factory.ByUID))
			g.expectNotFound(g.get(c, "a/absent"))
			if err := g.get(c, "b/one"); err == nil {
				found++
			} else {
				g.expectOutOfScope(err)
			}
		}
		if found != 1 {
			g.Errorf("%d shards have the object", found)
		}
	})
}

func TestAReloadKeepsTheNamesThatAreWatched(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.onDemand(cache.Options{})
		calls := g.record(c)
		g.expectWater(c, "a/one", 1)
		g.expectWater(c, "c/one", 1)
		g.expectNotFound(g.get(c, "b/late"))
		synctest.Wait()
		calls.Take()
		g.server.TakeRequests()

		must(g.T, informers.Reload(g.Context(), controllerruntime.WithCacheOptions(cache.Options{}), controllerruntime.OnDemand(&gardenv1.Cactus{})))
		g.expectRequests()
		must(g.T, informers.Reload(g.Context(), factory.WithNamespaces("a", "b")))
		g.expectRequests("stream a metadata.name=one", "stream b metadata.name=late")
		g.expectWatches(2)
		calls.Expect(g.T)
		g.expectOutOfScope(g.get(c, "c/one"))

		failing := func(any) (any, error) { return nil, errors.New("no good") }
		ctx, cancel := context.WithTimeout(g.Context(), time.Minute)
		defer cancel()
		g.expectError(informers.Reload(ctx, controllerruntime.WithCacheOptions(cache.Options{DefaultTransform: failing})), "no good")

		// A name that is refused during a reload has not been deleted.
		g.forbid(named("one"))
		must(g.T, informers.Reload(g.Context(), factory.Relist()))
		g.server.Put("b/late", 5)
		calls.Expect(g.T, "add b/late=5")
		g.server.Intercept(nil)
		g.expectWater(c, "a/one", 1)
	})
}

func TestBadUsesOfOnDemandAreRefusedByName(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.running(cache.Options{})
		must(g.T, g.get(c, "a/one"))
		g.expectError(informers.Reload(g.Context(), controllerruntime.OnDemand(&gardenv1.Cactus{})), "bad option OnDemand", "holds all of this kind")
		g.expectError(informers.Reload(g.Context(), controllerruntime.OnDemand(nil)), "bad option OnDemand", "nil")
		g.expectError(informers.Reload(g.Context(), factory.For(&gardenv1.Greenhouse{}, controllerruntime.OnDemand(&gardenv1.Greenhouse{}))), "bad option OnDemand", "inside For")
		g.expectError(errors.New(externalversions.NewSharedInformerFactoryWithOptions(g.server.Clientset(), 0, controllerruntime.OnDemand(&gardenv1.Cactus{})).InformerStatus().Error), "bad option OnDemand")
		g.expectCacti(c, "a/one", "a/two", "b/one", "b/two", "c/one", "c/two")
	})
}

func TestWaitForWriteOnDemand(t *testing.T) {
	for name, options := range map[string]cache.Options{"by name": {}, "outside a selector": {DefaultLabelSelector: odd}} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				c, _ := g.onDemand(options)
				i := g.handle(c, &gardenv1.Cactus{}, toolscache.ResourceEventHandlerFuncs{}).(toolscache.SharedInformer)
				g.expectWater(c, "a/two", 2)
				g.expectWater(c, "b/two", 2)
				g.server.Mute("a")
				g.server.Put("a/two", 4)
				g.server.Put("b/two", 4) // Another watch is past the write's version.
				time.AfterFunc(500*time.Millisecond, func() { g.server.Mute() })
				must(g.T, informer.WaitForWrite(g.Context(), i, g.server.Get("a/two")))
				g.expectWater(c, "a/two", 4)

				if err := informer.WaitForWrite(g.Context(), i, g.server.Get("c/two")); !errors.Is(err, informer.ErrOutOfScope) {
					g.Errorf("for a name that has not been read, got %v", err)
				}
			})
		})
	}
}

func TestOnDemandInRounds(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		must(g.T, m.GetInformers().Reload(g.Context(), controllerruntime.OnDemand(&gardenv1.Cactus{})))
		var seen journal
		rounds := g.everyTerm(m, func(_ context.Context, round manager.Manager) { g.control(round, seen.inA(round)) })
		running := g.start(m)
		settle(time.Second)
		g.expectWater(rounds()[0].GetClient(), "a/one", 1)
		g.expectWater(rounds()[0].GetClient(), "b/two", 2)
		seen.expect(g, "one")

		// The watch of one misses a rival's write, and the role for two is withdrawn.
		lock.lose()
		g.server.Allow(0)
		g.server.Put("a/one", 11)
		g.forbid(named("two"))
		lock.regain()
		second := rounds()[1].GetClient()
		g.expectWater(second, "a/one", 11)
		if err := g.get(second, "b/two"); !apierrors.IsForbidden(err) {
			g.Errorf("got %v, want the 403", err)
		}
		seen.expect(g, "one")
		g.expectError(g.get(rounds()[0].GetClient(), "a/one"), "round of SetupEveryTerm is over")
		g.expectRunning(running)
	})
}
