package controllerruntime_test

import (
	"errors"
	"math"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// remake makes the CRD of a kind again with the other scope, and gives it objects.
func (g *garden) remake(kind apitest.Kind, gone []string, objects ...apitest.Object) {
	for _, name := range gone {
		g.server.Remove(kind, name)
	}
	kind.ClusterScoped = !kind.ClusterScoped
	settle(time.Second)
	g.server.Serve(kind)
	g.server.WriteElsewhere()
	g.server.Compact()
	for _, obj := range objects {
		g.server.Store(kind, obj)
	}
	settle(2 * time.Minute)
}

// makeCactiClusterScoped leaves only the cactus "one", which has the water 7 and the label kept=yes.
func (g *garden) makeCactiClusterScoped() {
	one := &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: "one", Labels: map[string]string{"kept": "yes"}}, Spec: gardenv1.CactusSpec{Water: 7}}
	g.remake(apitest.Cacti, []string{"a/one", "a/two", "b/one", "b/two", "c/one", "c/two"}, one)
}

// answerNotFound gives every request a 404, for a minute and from then on.
func (g *garden) answerNotFound() {
	g.server.Intercept(func(apitest.Request) (*http.Response, error) { return apitest.NotFound(), nil })
	g.server.Disconnect()
	settle(time.Minute)
}

// The shape of kubernetes-sigs/controller-runtime#3303.
func TestAKindThatLosesItsNamespacesIsReadAgain(t *testing.T) {
	for name, options := range map[string]cache.Options{"in all namespaces": {}, "in some": {DefaultNamespaces: inNamespaces("a", "b")}} {
		for how, start := range map[string]func(*garden) cache.Cache{
			"whole":     func(g *garden) cache.Cache { c, _ := g.running(options); return c },
			"on demand": func(g *garden) cache.Cache { c, _ := g.onDemand(options); return c },
		} {
			t.Run(name+"/"+how, func(t *testing.T) {
				inGarden(t, func(g *garden) {
					c := start(g)
					g.expectWater(c, "a/one", 1)
					g.makeCactiClusterScoped()
					g.expectWater(c, "a/one", 7)
					g.expectWater(c, "/one", 7)
					g.expectNotFound(g.get(c, "a/two"))
					if status := informersOf(c).InformerStatus(); !status.Ready {
						g.Errorf("the status is\n%v", status)
					}
				})
			})
		}
	}
}

func TestAKindThatGainsNamespacesIsReadAgain(t *testing.T) {
	greenhouses := apitest.Kind{GroupVersionKind: gardenv1.SchemeGroupVersion.WithKind("Greenhouse"), Resource: "greenhouses", ClusterScoped: true}
	palmIn := func(namespace string) *gardenv1.Greenhouse {
		return &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "palm"}}
	}
	for _, first := range []string{"Get", "List", "Get on demand"} {
		t.Run(first, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				g.server.Serve(greenhouses)
				g.server.Store(greenhouses, palmIn(""))
				c, informers := g.running(cache.Options{DefaultNamespaces: inNamespaces("a", "b")})
				if first == "Get on demand" {
					must(g.T, informers.Reload(g.Context(), controllerruntime.OnDemand(&gardenv1.Greenhouse{})))
				}
				get := func(namespace string) error {
					return c.Get(g.Context(), client.ObjectKey{Namespace: namespace, Name: "palm"}, &gardenv1.Greenhouse{})
				}
				must(g.T, get("a"))
				g.remake(greenhouses, []string{"palm"}, palmIn("a"), palmIn("c"))
				if first == "List" {
					apitest.Equal(g.T, "the list", g.keys(c, &gardenv1.GreenhouseList{}), "a/palm")
				}
				must(g.T, get("a"))
				g.expectNotFound(get("b"))
				g.expectOutOfScope(get("c"))
			})
		})
	}
}

func TestAKindThatRegainsItsNamespacesIsReadOnlyInThoseOfTheCache(t *testing.T) {
	options := cache.Options{DefaultNamespaces: inNamespaces("a", "b")}
	oneIn := func(namespace string, water int32) *gardenv1.Cactus {
		return &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "one"}, Spec: gardenv1.CactusSpec{Water: water}}
	}
	for how, start := range map[string]func(*garden) cache.Cache{
		"whole":     func(g *garden) cache.Cache { c, _ := g.running(options); return c },
		"on demand": func(g *garden) cache.Cache { c, _ := g.onDemand(options); return c },
	} {
		t.Run(how, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				c, kind := start(g), apitest.Cacti
				g.expectWater(c, "a/one", 1)
				g.makeCactiClusterScoped()
				g.expectWater(c, "/one", 7)
				kind.ClusterScoped = true
				g.remake(kind, []string{"one"}, oneIn("a", 8), oneIn("c", 9))
				g.expectWater(c, "a/one", 8)
				if err := g.get(c, "c/one"); !errors.Is(err, controllerruntime.ErrOutOfScope) {
					g.Errorf("a read in another namespace gives %v", err)
				}
			})
		})
	}
}

func TestAKindThatRegainsItsNamespacesUnseenLosesItsOldObjects(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.running(cache.Options{DefaultNamespaces: inNamespaces("a", "b")})
		g.expectWater(c, "a/one", 1)
		g.makeCactiClusterScoped()
		g.expectWater(c, "a/one", 7) // The cache now takes the kind for cluster-scoped.
		var deletes atomic.Int32
		_, err := g.sharedInformer(c, &gardenv1.Cactus{}).AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { deletes.Add(1) }})
		must(g.T, err)

		// The watch misses the delete, and only another namespace has an object.
		clusterScoped := apitest.Cacti
		clusterScoped.ClusterScoped = true
		g.server.Allow(0)
		g.server.Remove(clusterScoped, "one")
		g.server.Serve(apitest.Cacti)
		g.server.Store(apitest.Cacti, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: "c", Name: "one"}})
		g.server.Compact()
		g.server.Disconnect()
		settle(time.Millisecond)
		g.server.Allow(math.MaxInt)
		settle(2 * time.Minute)
		if deletes.Load() != 1 {
			g.Errorf("the handler has had %d deletes, want 1", deletes.Load())
		}
		g.expectNotFound(g.get(c, "a/one"))
	})
}

func TestAMissAsksNothingWhileAKindThatLostItsNamespacesIsGone(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.running(cache.Options{DefaultNamespaces: inNamespaces("a", "b")})
		g.expectWater(c, "a/one", 1)
		g.makeCactiClusterScoped()
		g.expectWater(c, "a/one", 7)
		g.answerNotFound()
		g.server.TakeRequests()
		if g.get(c, "a/missing") == nil {
			g.Error("a missing object is found")
		}
		g.expectRequests()
	})
}

// With no selector, a namespace that is read on demand has an empty list that the server never gave.
func TestAReloadOnDemandInASpellOf404sDeletesNoClusterScopedObject(t *testing.T) {
	inGarden(t, func(g *garden) {
		kept := cache.Config{LabelSelector: labels.SelectorFromSet(labels.Set{"kept": "yes"})}
		c, informers := g.onDemand(cache.Options{DefaultNamespaces: map[string]cache.Config{"a": kept, "b": {}}})
		var heard journal
		g.handle(c, &gardenv1.Cactus{}, toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { heard.add("add") }, DeleteFunc: func(any) { heard.add("delete") },
		})
		g.makeCactiClusterScoped()
		heard.expect(g, "add")
		g.answerNotFound()
		must(g.T, informers.Reload(g.Context(), factory.WithNamespaces("b")))
		heard.expect(g)
	})
}

// resettableMapper is a program's own, which has another answer once it is reset.
type resettableMapper struct {
	meta.RESTMapper
	next meta.RESTMapper
}

func (m *resettableMapper) Reset() { m.RESTMapper = m.next }

func TestAnUncachedListKeepsToItsNamespaceOnceTheKindHasThem(t *testing.T) {
	inGarden(t, func(g *garden) {
		greenhouses := apitest.Kind{GroupVersionKind: gardenv1.SchemeGroupVersion.WithKind("Greenhouse"), Resource: "greenhouses", ClusterScoped: true}
		palmIn := func(namespace string) *gardenv1.Greenhouse {
			return &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "palm"}}
		}
		g.server.Serve(greenhouses)
		g.server.Store(greenhouses, palmIn(""))
		options, remade := g.options(), meta.NewDefaultRESTMapper(nil)
		remade.Add(greenhouses.GroupVersionKind, meta.RESTScopeNamespace)
		options.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) {
			return &resettableMapper{g.mapper, remade}, nil
		}
		reader := g.manager(options).GetAPIReader()
		apitest.Equal(g.T, "the list before", g.keys(reader, &gardenv1.GreenhouseList{}, client.InNamespace("a")), "/palm")
		g.expectRequests("list")
		g.remake(greenhouses, []string{"palm"}, palmIn("a"), palmIn("c"))
		apitest.Equal(g.T, "the list after", g.keys(reader, &gardenv1.GreenhouseList{}, client.InNamespace("a")), "a/palm")
	})
}

func TestAnOrdinaryMissAsksNothing(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.running(cache.Options{})
		g.expectNotFound(g.get(c, "a/absent"))
		g.expectNotFound(g.get(c, "/one"))
		g.expectRequests("stream")
	})
}
