package controllerruntime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func (g *garden) handle(c cache.Cache, obj client.Object, handler toolscache.ResourceEventHandler) cache.Informer {
	g.Helper()
	i, err := c.GetInformer(g.Context(), obj)
	must(g.T, err)
	_, err = i.AddEventHandler(handler)
	must(g.T, err)
	synctest.Wait()
	return i
}

func (g *garden) record(c cache.Cache) *apitest.Recorder {
	calls := &apitest.Recorder{}
	g.handle(c, &gardenv1.Cactus{}, calls)
	calls.Take()
	return calls
}

func (g *garden) expectOutOfScope(err error) {
	g.Helper()
	if !errors.Is(err, controllerruntime.ErrOutOfScope) || !errors.Is(err, reconcile.TerminalError(nil)) || client.IgnoreNotFound(err) == nil {
		g.Errorf("got %v, want a terminal ErrOutOfScope", err)
	}
}

func (g *garden) expectRetried(err error) {
	g.Helper()
	if !errors.Is(err, controllerruntime.ErrOutOfScope) || errors.Is(err, reconcile.TerminalError(nil)) || client.IgnoreNotFound(err) == nil {
		g.Errorf("got %v, want an ErrOutOfScope that is retried", err)
	}
}

func (g *garden) expectNotFound(err error) {
	g.Helper()
	if !apierrors.IsNotFound(err) {
		g.Errorf("got %v, want NotFound", err)
	}
}

func TestWhatLeavesTheScopeDoesNotLookDeleted(t *testing.T) {
	for name, option := range map[string]factory.Option{
		"namespaces in cache options": controllerruntime.WithCacheOptions(cache.Options{DefaultNamespaces: inNamespaces("a")}),
		"a selector in cache options": controllerruntime.WithCacheOptions(cache.Options{DefaultNamespaces: map[string]cache.Config{"": {}, "b": {LabelSelector: even}}}),
		"WithNamespaces":              factory.WithNamespaces("a", "c"),
		"WithOptionalNamespaces":      factory.For(&gardenv1.Cactus{}, factory.WithOptionalNamespaces("a")),
		"WithFilter":                  factory.WithFilter(func(obj metav1.Object) bool { return obj.GetNamespace() != "b" }),
		"a tweak":                     dynamic.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = "water=even" }),
	} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				c, informers := g.running(cache.Options{})
				calls := g.record(c)
				must(g.T, informers.Reload(g.Context(), option))
				calls.Expect(g.T)
				g.expectOutOfScope(g.get(c, "b/one"))

				g.server.Delete("a/two")
				calls.Expect(g.T, "delete a/two=2")
				g.expectNotFound(g.get(c, "a/two"))
				g.expectNotFound(g.get(c, "a/never"))
			})
		})
	}
}

func TestAListInANamespaceThatIsNotReadIsNotEmpty(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.forbid(func(r apitest.Request) bool { return r.Namespace() == "b" })
		c, informers := g.running(cache.Options{})
		must(g.T, informers.Reload(g.Context(), factory.WithOptionalNamespaces("a", "b", "empty")))
		g.expectCacti(c, "a/one", "a/two")
		apitest.Equal(g.T, "an empty namespace", g.keys(c, &gardenv1.CactusList{}, client.InNamespace("empty")))
		g.expectRetried(c.List(g.Context(), &gardenv1.CactusList{}, client.InNamespace("c")))
		for _, err := range []error{c.List(g.Context(), &gardenv1.CactusList{}, client.InNamespace("b")), g.get(c, "b/one")} {
			g.expectRetried(err)
			g.expectError(err, `grant the verbs "list" and "watch" on resource "cacti"`)
		}

		must(g.T, informers.Reload(g.Context(), factory.WithOptionalNamespaces()))
		g.expectCacti(c)
		g.expectOutOfScope(g.get(c, "a/one"))
		g.keys(c, &gardenv1.GreenhouseList{})
		g.expectNotFound(c.Get(g.Context(), client.ObjectKey{Namespace: "ignored", Name: "x"}, &gardenv1.Greenhouse{}))
	})
}

func TestAReadOfANamespaceThatWasNeverReadHasControllerRuntimesText(t *testing.T) {
	inGarden(t, func(g *garden) {
		options := cache.Options{DefaultNamespaces: inNamespaces("a")}
		stock := g.newCache(cache.New, options)
		g.start(stock)
		ours, _ := g.running(options)
		for _, read := range []func(client.Reader) error{
			func(c client.Reader) error { return g.get(c, "b/one") },
			func(c client.Reader) error {
				return c.List(g.Context(), &gardenv1.CactusList{}, client.InNamespace("b"))
			},
		} {
			g.expectRetried(read(ours))
			g.expectError(read(ours), read(stock).Error())
		}
	})
}

func TestANamespaceOfAnotherShardIsNotRetried(t *testing.T) {
	inGarden(t, func(g *garden) {
		terminal := 0
		for index := range 2 {
			m := g.manager(g.options(), factory.WithNamespaces("a"), factory.WithShard(index, 2, factory.ByNamespace))
			if g.start(m); errors.Is(g.get(m.GetClient(), "a/one"), reconcile.TerminalError(nil)) {
				terminal++
			}
		}
		if terminal != 1 {
			g.Errorf("%d of two shards give a terminal error", terminal)
		}
	})
}

func TestANamespaceThatCanOnlyBeListedIsRead(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.forbid(func(r apitest.Request) bool { return r.Param("watch") == "true" })
		c, informers := g.running(cache.Options{})
		must(g.T, informers.Reload(g.Context(), factory.WithOptionalNamespaces("a")))
		g.record(c)
		settle(time.Minute)
		apitest.Equal(g.T, "the list", g.keys(c, &gardenv1.CactusList{}, client.InNamespace("a")), "a/one", "a/two")
		g.expectNotFound(g.get(c, "a/never"))
	})
}

func TestAReloadChangesEveryRepresentationOrNone(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.running(cache.Options{DefaultNamespaces: inNamespaces("a")})
		_, lists := representations()
		expect := func(want ...string) {
			g.Helper()
			for _, list := range lists {
				apitest.Equal(g.T, fmt.Sprintf("%T", list), g.keys(c, list), want...)
			}
		}
		expect("a/one", "a/two")
		toB := controllerruntime.WithCacheOptions(cache.Options{DefaultNamespaces: inNamespaces("b"), DefaultLabelSelector: odd})
		g.forbid(func(r apitest.Request) bool { return strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") })
		if err := informers.Reload(g.Context(), toB); !apierrors.IsForbidden(err) {
			g.Errorf("got %v, want Forbidden", err)
		}
		expect("a/one", "a/two")
		g.server.Intercept(nil)
		must(g.T, informers.Reload(g.Context(), toB))
		expect("b/one")
	})
}

func TestTheSameOptionsAgainMakeNoRequest(t *testing.T) {
	inGarden(t, func(g *garden) {
		// Transforms are the same only if they are one func value, which two calls need not return.
		strip, first := cache.TransformStripManagedFields(), marking("first")
		options := func(inB toolscache.TransformFunc) cache.Options {
			return cache.Options{
				DefaultTransform: strip, DefaultLabelSelector: odd.DeepCopySelector(),
				ByObject: map[client.Object]cache.ByObject{&gardenv1.Cactus{}: {Namespaces: map[string]cache.Config{"": {}, "a": {}, "b": {Transform: inB}}}},
			}
		}
		c, informers := g.running(options(first))
		g.expectCacti(c, "a/one", "b/one", "c/one")
		g.server.TakeRequests()
		must(g.T, informers.Reload(g.Context(), controllerruntime.WithCacheOptions(options(first))))
		apitest.Equal(g.T, "requests", apitest.Verbs(g.server.TakeRequests()))

		// This closure has the same code as the first.
		must(g.T, informers.Reload(g.Context(), controllerruntime.WithCacheOptions(options(marking("second")))))
		for _, r := range g.server.TakeRequests() {
			if r.Namespace() != "b" {
				g.Errorf("a request for %v", r.URL)
			}
		}
		var cactus gardenv1.Cactus
		must(g.T, c.Get(g.Context(), client.ObjectKey{Namespace: "b", Name: "one"}, &cactus))
		if cactus.Annotations["by"] != "second" {
			g.Errorf("the annotations are %v", cactus.Annotations)
		}
	})
}

func TestAKindsOwnNamespacesOutrankTheFactorys(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.running(cache.Options{ByObject: map[client.Object]cache.ByObject{&gardenv1.Cactus{}: {Label: odd, Namespaces: inNamespaces("a")}}})
		must(g.T, informers.Reload(g.Context(), factory.WithNamespaces("b")))
		g.expectCacti(c, "a/one")
		must(g.T, informers.Reload(g.Context(), factory.For(factory.Resource(gardenv1.SchemeGroupVersion.WithResource("cacti")), factory.WithNamespaces("c"))))
		g.expectCacti(c, "c/one")
	})
}

func TestAHundredNamespacesDoNotShareARateLimiter(t *testing.T) {
	inGarden(t, func(g *garden) {
		options := cache.Options{DefaultNamespaces: inNamespaces("a"), DefaultEnableWatchBookmarks: new(false)}
		for n := range 100 {
			options.DefaultNamespaces[fmt.Sprint("tenant-", n)] = cache.Config{}
		}
		c, _ := g.running(options)
		began := time.Now()
		g.expectCacti(c, "a/one", "a/two")
		if took := time.Since(began); took > 0 {
			g.Errorf("the sync took %v", took)
		}
	})
}

func TestBadCacheOptionsAreRefusedByName(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.running(cache.Options{})
		g.keys(c, &gardenv1.GreenhouseList{})
		objects, _ := representations()
		for want, options := range map[string]cache.Options{
			"Scheme cannot change":      {Scheme: runtime.NewScheme()},
			"Mapper cannot change":      {Mapper: meta.NewDefaultRESTMapper(nil)},
			"HTTPClient cannot change":  {HTTPClient: &http.Client{}},
			"NewInformer cannot change": {NewInformer: toolscache.NewSharedIndexInformer},
			"is not namespaced":         {ByObject: map[client.Object]cache.ByObject{&gardenv1.Greenhouse{}: {Namespaces: inNamespaces("a")}}},
			"two entries":               {ByObject: map[client.Object]cache.ByObject{objects[0]: {Label: odd}, objects[1]: {Label: even}}},
			"has no kind":               {ByObject: map[client.Object]cache.ByObject{&metav1.PartialObjectMetadata{}: {}}},
		} {
			g.expectError(informers.Reload(g.Context(), controllerruntime.WithCacheOptions(options)), want)
		}
		g.expectError(informers.Reload(g.Context(), factory.For(objects[0], controllerruntime.WithCacheOptions(cache.Options{}))), "cannot be inside For")
		g.expectError(informers.Stop(g.Context()), "run until")
		other, err := dynamic.NewDynamicForConfig(g.config(), 0)
		must(g.T, err)
		g.expectError(other.Reload(g.Context(), controllerruntime.WithCacheOptions(cache.Options{})), "not that of a cache")
		must(g.T, factory.Group(other, informers).Reload(g.Context(), controllerruntime.WithCacheOptions(cache.Options{DefaultLabelSelector: odd, NewInformer: informer.New})))
		g.expectCacti(c, "a/one", "b/one", "c/one")

		_, err = controllerruntime.NewCache(g.config(), cache.Options{Scheme: g.scheme, Mapper: g.mapper,
			ByObject: map[client.Object]cache.ByObject{&gardenv1.Greenhouse{}: {Namespaces: inNamespaces("a")}}})
		g.expectError(err, "is not namespaced")
	})
}

func TestAnOptionalKindThatTheMapperDoesNotKnow(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.mapper = meta.NewDefaultRESTMapper(nil)
		g.server.Uninstall()
		options := cache.Options{DefaultNamespaces: inNamespaces("a")}
		for n := range 100 {
			options.DefaultNamespaces[fmt.Sprint("tenant-", n)] = cache.Config{}
		}
		c, informers := g.running(options)
		if err := g.get(c, "a/one"); !meta.IsNoMatchError(err) {
			g.Errorf("a required kind gives %v", err)
		}
		must(g.T, informers.Reload(g.Context(), factory.Optional()))
		calls := g.record(c)
		g.expectCacti(c)
		g.expectNotFound(g.get(c, "a/one"))
		apitest.Equal(g.T, "a namespace", g.keys(c, &gardenv1.CactusList{}, client.InNamespace("a")))

		time.Sleep(time.Minute)
		g.server.TakeRequests()
		time.Sleep(time.Minute)
		if requests := len(g.server.TakeRequests()); requests > 30 {
			g.Errorf("%d requests in a minute", requests)
		}
		g.server.Install()
		time.Sleep(15 * time.Second)
		g.expectCacti(c, "a/one", "a/two")
		calls.Expect(g.T, "add a/one=1", "add a/two=2")

		// This one turns out to be cluster-scoped.
		g.keys(c, &gardenv1.GreenhouseList{})
		synctest.Wait() // A read returns once the list is stored, which is before the watch counts as open.
		if streams := informers.InformerStatus().Informers[1].Streams; len(streams) != 1 || streams[0].State != factory.Watching {
			g.Errorf("the streams are %+v", streams)
		}
	})
}

func TestKeptFieldsApplyToEveryRepresentation(t *testing.T) {
	inGarden(t, func(g *garden) {
		m := g.manager(g.options(), factory.ShareEqualParts(true), factory.For(&gardenv1.Cactus{}, factory.KeepFields("spec.water")))
		g.start(m)
		objects, _ := representations()
		for _, obj := range objects {
			must(g.T, m.GetCache().Get(g.Context(), client.ObjectKey{Namespace: "a", Name: "two"}, obj))
			if obj.GetLabels() != nil || obj.GetObjectKind().GroupVersionKind() != cactusKind {
				g.Errorf("got %+v", obj)
			}
		}
		if water := objects[0].(*gardenv1.Cactus).Spec.Water; water != 2 {
			g.Errorf("the water is %d", water)
		}
	})
}

func TestABadObjectIsSetAside(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.running(cache.Options{DefaultNamespaces: inNamespaces("a"), DefaultTransform: func(obj any) (any, error) {
			if obj.(client.Object).GetName() == "two" {
				return nil, errors.New("too prickly")
			}
			return obj, nil
		}})
		must(g.T, informers.Reload(g.Context(), factory.SetAsideBadObjects(true)))
		g.expectCacti(c, "a/one")
		g.expectRetried(g.get(c, "a/two"))
		g.expectError(g.get(c, "a/two"), "too prickly")
	})
}

func TestEachNamespaceHasItsOwnSyncPeriod(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.running(cache.Options{SyncPeriod: new(time.Hour), DefaultNamespaces: map[string]cache.Config{
			"a": {SyncPeriod: new(time.Minute)}, "b": {}, "c": {SyncPeriod: new(time.Duration(0))},
		}})
		calls := g.record(c)
		expect := func(want map[string][2]int) {
			g.Helper()
			time.Sleep(10*time.Hour + time.Second)
			synctest.Wait()
			all := strings.Join(calls.Take(), "\n")
			for key, bounds := range want {
				if got := strings.Count(all, "update "+key); got < bounds[0] || got > bounds[1] {
					g.Errorf("%d resyncs of %s, want %v", got, key, bounds)
				}
			}
		}
		expect(map[string][2]int{"a/one": {545, 667}, "b/one": {9, 11}, "b/two": {9, 11}, "c/one": {0, 0}})
		must(g.T, informers.Reload(g.Context(), factory.WithResync(5*time.Hour)))
		expect(map[string][2]int{"a/one": {2, 2}, "c/one": {2, 2}})
	})
}

func TestMetadataObjectsSayTheirKind(t *testing.T) {
	inGarden(t, func(g *garden) {
		var wrong, seen atomic.Int32
		check := func(obj any) {
			if seen.Add(1); obj.(client.Object).GetObjectKind().GroupVersionKind() != cactusKind {
				wrong.Add(1)
			}
		}
		c, _ := g.running(cache.Options{DefaultNamespaces: map[string]cache.Config{"a": {}, "b": {Transform: func(obj any) (any, error) { check(obj); return obj, nil }}}})
		objects, _ := representations()
		g.handle(c, objects[2], toolscache.ResourceEventHandlerFuncs{AddFunc: check, DeleteFunc: check})
		g.server.Delete("a/one")
		if synctest.Wait(); wrong.Load() > 0 || seen.Load() != 7 {
			g.Errorf("%d of %d objects have the wrong kind", wrong.Load(), seen.Load())
		}
	})
}

func TestRemoving(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.running(cache.Options{})
		objects, _ := representations()
		var all []cache.Informer
		for _, obj := range objects {
			all = append(all, g.handle(c, obj, toolscache.ResourceEventHandlerFuncs{}))
		}
		stopped := func() string { return fmt.Sprint(all[0].IsStopped(), all[1].IsStopped(), all[2].IsStopped()) }
		must(g.T, c.RemoveInformer(g.Context(), objects[1]))
		apitest.Equal(g.T, "stopped", []string{stopped()}, "false true false")
		must(g.T, informers.Remove(g.Context(), objects[0]))
		apitest.Equal(g.T, "stopped", []string{stopped()}, "true true true")
		g.server.Put("a/three", 3)
		must(g.T, g.get(c, "a/three"))
	})
}

func TestTheErrorHandlerCanBeReplaced(t *testing.T) {
	inGarden(t, func(g *garden) {
		var first, second atomic.Int32
		counting := func(n *atomic.Int32) cache.Options {
			return cache.Options{DefaultWatchErrorHandler: func(context.Context, *toolscache.Reflector, error) { n.Add(1) }}
		}
		c, informers := g.running(counting(&first))
		g.record(c)
		fail := func() {
			g.forbid(forCacti)
			g.server.Disconnect()
			time.Sleep(time.Minute)
		}
		fail()
		must(g.T, informers.Reload(g.Context(), controllerruntime.WithCacheOptions(counting(&second))))
		before := first.Load()
		if fail(); before == 0 || first.Load() != before || second.Load() == 0 {
			g.Errorf("the first was called %d and then %d times, and the second %d", before, first.Load(), second.Load())
		}
	})
}

func TestTheCachesInformersAreOurs(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.running(cache.Options{DefaultNamespaces: inNamespaces("a")})
		i := g.handle(c, &gardenv1.Cactus{}, toolscache.ResourceEventHandlerFuncs{}).(toolscache.SharedInformer)
		if !informer.InScope(i, "a/absent") || informer.InScope(i, "b/one") {
			g.Error("InScope is wrong")
		}
	})
}

func TestAManagerFollowsNamespaces(t *testing.T) {
	inGarden(t, func(g *garden) {
		m := g.manager(g.options(), factory.WithOptionalNamespaces())
		var seen journal
		g.control(m, seen.inA(m))
		g.start(m)
		clientset := fake.NewClientset(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}})
		namespaces := coreinformers.NewNamespaceInformer(clientset, 0, nil)
		go namespaces.RunWithContext(g.Context())
		go func() {
			if err := factory.FollowNamespaces(g.Context(), namespaces, labels.Everything(), m.GetInformers()); err != nil && g.Context().Err() == nil {
				g.Error(err)
			}
		}()
		settle(time.Second)
		seen.expect(g, "one", "two")
		must(g.T, m.GetInformers().Reload(g.Context(), controllerruntime.WithCacheOptions(cache.Options{DefaultLabelSelector: odd})))
		g.expectCacti(m.GetClient(), "a/one")
		g.expectError(m.GetInformers().Reload(g.Context(), controllerruntime.WithCacheOptions(cache.Options{DefaultNamespaces: inNamespaces("b")})), "FollowNamespaces")
		must(g.T, clientset.CoreV1().Namespaces().Delete(g.Context(), "a", metav1.DeleteOptions{}))
		settle(time.Second)
		seen.expect(g)
		g.expectCacti(m.GetClient())
	})
}
