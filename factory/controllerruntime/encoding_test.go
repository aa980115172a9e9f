package controllerruntime_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/informer"
	"github.com/safeinformer/safeinformer/factory/metrics"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var cactusOne = client.ObjectKey{Namespace: "a", Name: "one"}

// expectHeld checks the status of a cache's only informer.
func (g *garden) expectHeld(c cache.Cache, encoded int, reason string) {
	g.Helper()
	synctest.Wait()
	status := informersOf(c).InformerStatus()
	s := status.Informers[0]
	if s.EncodedObjects != encoded || (s.EncodedBytes > 0) != (encoded > 0) || (s.HeldDecoded == "") != (reason == "") ||
		!strings.Contains(s.HeldDecoded, reason) || !strings.Contains(status.String(), reason) {
		g.Errorf("%d objects are encoded, in %d bytes, and others are not because %q; want %d, and %q", s.EncodedObjects, s.EncodedBytes, s.HeldDecoded, encoded, reason)
	}
}

func (g *garden) sharedInformer(c cache.Cache, obj client.Object) toolscache.SharedIndexInformer {
	i, err := c.GetInformer(g.Context(), obj)
	must(g.T, err)
	return i.(toolscache.SharedIndexInformer)
}

// serveCore installs a kind of the core group.
func (g *garden) serveCore(kind string) apitest.Kind {
	must(g.T, corev1.AddToScheme(g.scheme))
	served := apitest.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind(kind), Resource: strings.ToLower(kind) + "s"}
	g.mapper.Add(served.GroupVersionKind, meta.RESTScopeNamespace)
	g.server.Serve(served)
	return served
}

func TestEachRepresentationIsHeldEncodedThroughOrdinaryUse(t *testing.T) {
	objects, lists := representations()
	for n, obj := range objects {
		inGarden(t, func(g *garden) {
			c, _ := g.running(cache.Options{DefaultTransform: marking("a transform")})
			i := g.sharedInformer(c, obj)
			must(g.T, c.IndexField(g.Context(), obj, "name", func(obj client.Object) []string { return []string{obj.GetName()} }))
			_, err := i.AddEventHandler(toolscache.ResourceEventHandlerFuncs{})
			must(g.T, err)
			g.server.Put("a/three", 3)
			g.server.Delete("b/two")
			synctest.Wait()

			must(g.T, c.Get(g.Context(), cactusOne, obj))
			must(g.T, informer.WaitForWrite(g.Context(), i, obj))
			apitest.Equal(g.T, "the odd ones in a", g.keys(c, lists[n], client.InNamespace("a"), client.MatchingLabels{"water": "odd"}), "a/one", "a/three")
			apitest.Equal(g.T, "those named two", g.keys(c, lists[n], client.MatchingFields{"name": "two"}), "a/two", "c/two")
			if len(i.GetStore().ListKeys()) != 6 || obj.GetAnnotations()["by"] != "a transform" {
				g.Errorf("the keys are %q, and an object is %v", i.GetStore().ListKeys(), obj)
			}
			g.expectHeld(c, 6, "")

			collector := metrics.NewCollector("garden", informersOf(c))
			must(g.T, testutil.CollectAndCompare(collector, strings.NewReader(fmt.Sprintf(
				"# HELP safeinformer_informer_encoded_bytes What the encoded objects take at rest, apart from keys and indexes.\n"+
					"# TYPE safeinformer_informer_encoded_bytes gauge\nsafeinformer_informer_encoded_bytes{factory=\"garden\",resource=%q} %d\n",
				informersOf(c).InformerStatus().Informers[0].Resource, informersOf(c).InformerStatus().Informers[0].EncodedBytes,
			)), "safeinformer_informer_encoded_bytes"))
		})
	}
}

func TestNoEditReachesTheCache(t *testing.T) {
	inGarden(t, func(g *garden) {
		put := func(water int32) {
			cactus := g.server.Get("a/one")
			cactus.Spec.Water, cactus.ManagedFields = water, []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:water":{},"f:greenhouse":{}}}`)}}
			g.server.Store(apitest.Cacti, cactus)
			synctest.Wait()
		}
		g.server.Delete("a/one")
		g.server.Store(apitest.Cacti, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "one", Labels: map[string]string{"water": "odd"}}})
		c, _ := g.running(cache.Options{})
		calls := 0
		checkAndSpoil := func(obj any) {
			cactus := obj.(*gardenv1.Cactus)
			if calls++; cactus.Labels["water"] == "" || cactus.Spec.Greenhouse != "" {
				g.Errorf("an edit has come back: %v", cactus)
			}
			clear(cactus.Labels)
			cactus.Spec.Greenhouse = "spoilt"
			for _, entry := range cactus.ManagedFields {
				if raw := reflect.ValueOf(entry.FieldsV1).Elem().Field(0); raw.Kind() == reflect.Slice {
					if raw.Bytes()[0] != '{' {
						g.Errorf("an edit of managedFields has come back: %q", raw.Bytes())
					}
					clear(raw.Bytes())
				}
			}
		}
		_, err := g.sharedInformer(c, &gardenv1.Cactus{}).AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: checkAndSpoil, UpdateFunc: func(old, obj any) { checkAndSpoil(old); checkAndSpoil(obj) },
		})
		must(g.T, err)
		synctest.Wait()
		for water := range int32(4) {
			put(water)
			var cactus gardenv1.Cactus
			var list gardenv1.CactusList
			must(g.T, c.Get(g.Context(), cactusOne, &cactus))
			must(g.T, c.List(g.Context(), &list, client.InNamespace("a"), client.MatchingLabels{"water": "odd"}))
			checkAndSpoil(&cactus)
			checkAndSpoil(&list.Items[0])
		}
		if calls != 6+4*4 {
			g.Errorf("%d objects were checked", calls)
		}
	})
}

func TestAProgramThatWantsUncopiedObjectsGetsThemFromThenOn(t *testing.T) {
	uncopied := cache.Options{DefaultUnsafeDisableDeepCopy: new(true)}
	stored := func(g *garden, c cache.Cache) toolscache.Indexer {
		return g.sharedInformer(c, &gardenv1.Cactus{}).GetIndexer()
	}
	list := func(g *garden, c cache.Cache, options ...client.ListOption) any {
		var list gardenv1.CactusList
		must(g.T, c.List(g.Context(), &list, append(options, client.InNamespace("a"), client.MatchingLabels{"water": "odd"})...))
		return &list.Items[0]
	}
	named := func(objects []any, _ error) any {
		return objects[slices.IndexFunc(objects, func(obj any) bool { return client.ObjectKeyFromObject(obj.(client.Object)) == cactusOne })]
	}
	for name, c := range map[string]struct {
		reason string
		reload bool
		read   func(*garden, cache.Cache) any
	}{
		"Get": {reason: "read it with UnsafeDisableDeepCopy", read: func(g *garden, c cache.Cache) any {
			var cactus gardenv1.Cactus
			must(g.T, c.Get(g.Context(), cactusOne, &cactus, client.UnsafeDisableDeepCopy))
			return &cactus
		}},
		"List":   {reason: "read it with UnsafeDisableDeepCopy", read: func(g *garden, c cache.Cache) any { return list(g, c, client.UnsafeDisableDeepCopy) }},
		"Reload": {reason: "cache.Options", reload: true, read: func(g *garden, c cache.Cache) any { return list(g, c) }},
		"GetByKey": {reason: "store", read: func(g *garden, c cache.Cache) any {
			obj, _, _ := stored(g, c).GetByKey("a/one")
			return obj
		}},
		"the store's List": {reason: "store", read: func(g *garden, c cache.Cache) any { return named(stored(g, c).List(), nil) }},
		"ByIndex":          {reason: "store", read: func(g *garden, c cache.Cache) any { return named(stored(g, c).ByIndex(toolscache.NamespaceIndex, "a")) }},
		"Index": {reason: "store", read: func(g *garden, c cache.Cache) any {
			return named(stored(g, c).Index(toolscache.NamespaceIndex, &metav1.ObjectMeta{Namespace: "a"}))
		}},
		"Select": {reason: "store", read: func(g *garden, c cache.Cache) any {
			return named(informer.Select[any](g.sharedInformer(c, &gardenv1.Cactus{}), "a", odd))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				running, informers := g.running(cache.Options{})
				must(g.T, g.get(running, "a/one"))
				g.expectHeld(running, 6, "")
				var logged []string
				klog.SetLogger(funcr.New(func(_, line string) { logged = append(logged, line) }, funcr.Options{}))
				defer klog.SetLogger(logr.Discard())
				if c.reload {
					must(g.T, informers.Reload(g.Context(), controllerruntime.WithCacheOptions(uncopied)))
					c.read(g, running)
				}
				for _, water := range []int32{1, 3} {
					first, second := c.read(g, running).(*gardenv1.Cactus), c.read(g, running).(*gardenv1.Cactus)
					if reflect.ValueOf(first.Labels).Pointer() != reflect.ValueOf(second.Labels).Pointer() || first.Spec.Water != water {
						g.Errorf("two reads have copies, or the water is %d and not %d", first.Spec.Water, water)
					}
					g.server.Put("a/one", 3)
					g.expectHeld(running, 0, c.reason)
				}
				if len(logged) != 1 || !strings.Contains(logged[0], c.reason) || !strings.Contains(logged[0], "Cactus") {
					g.Errorf("the log has %q, want one line with the kind and the reason", logged)
				}
			})
		})
	}
}

func TestSomeKindsAreHeldDecodedFromTheStart(t *testing.T) {
	as := func(obj client.Object, kind string) client.Object {
		obj.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
		return obj
	}
	for _, c := range []struct {
		obj              client.Object
		options          cache.Options
		variable, reason string
	}{
		{obj: as(&corev1.Secret{}, "Secret"), reason: "Secrets"},
		{obj: as(&unstructured.Unstructured{}, "Secret"), reason: "Secrets"},
		{obj: as(&metav1.PartialObjectMetadata{}, "Secret"), reason: "Secrets"},
		{obj: as(&corev1.ConfigMap{}, "ConfigMap"), reason: "gains little"},
		{obj: as(&corev1.Node{}, "Node"), reason: "gains little"},
		{obj: as(&corev1.Pod{}, "Pod"), variable: "SAFEINFORMER_STOCK_DECODERS", reason: "SAFEINFORMER_STOCK_DECODERS"},
		{obj: as(&corev1.Pod{}, "Pod"), variable: "KUBE_CACHE_MUTATION_DETECTOR", reason: "KUBE_CACHE_MUTATION_DETECTOR"},
		{obj: as(&corev1.Pod{}, "Pod"), options: cache.Options{DefaultNamespaces: map[string]cache.Config{"a": {}, "b": {UnsafeDisableDeepCopy: new(true)}}}, reason: "cache.Options"},
		{obj: as(&corev1.Pod{}, "Pod"), options: cache.Options{ByObject: map[client.Object]cache.ByObject{&gardenv1.Cactus{}: {UnsafeDisableDeepCopy: new(true)}}}},
	} {
		t.Run(c.reason, func(t *testing.T) {
			if c.variable != "" {
				t.Setenv(c.variable, "true")
			}
			inGarden(t, func(g *garden) {
				kind := g.serveCore(c.obj.GetObjectKind().GroupVersionKind().Kind)
				g.server.Store(kind, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "one"}})
				running, _ := g.running(c.options)
				must(g.T, running.Get(g.Context(), cactusOne, c.obj))
				if c.reason == "" {
					g.expectHeld(running, 1, "")
				} else {
					g.expectHeld(running, 0, c.reason)
				}
			})
		})
	}
}

func TestAnObjectThatGainsLittleIsHeldDecodedBesideTheOthers(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.running(cache.Options{})
		var seen []int
		_, err := g.sharedInformer(c, &gardenv1.Cactus{}).AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, obj any) {
			seen = append(seen, len(old.(*gardenv1.Cactus).Spec.Greenhouse), len(obj.(*gardenv1.Cactus).Spec.Greenhouse))
		}})
		must(g.T, err)
		put := func(text string) {
			g.server.Store(apitest.Cacti, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: "d", Name: "wordy"}, Spec: gardenv1.CactusSpec{Greenhouse: text}})
		}
		put("a")
		put(strings.Repeat("a", 10_000))
		g.expectHeld(c, 6, "mostly text")
		g.expectCacti(c, "a/one", "a/two", "b/one", "b/two", "c/one", "c/two", "d/wordy")
		put("aa")
		if g.expectHeld(c, 7, ""); !slices.Equal(seen, []int{1, 10_000, 10_000, 2}) {
			g.Errorf("the handler has seen texts of the lengths %v", seen)
		}
	})
}

func TestATransformMayReturnWhatCannotBeEncoded(t *testing.T) {
	inGarden(t, func(g *garden) {
		now := time.Now().In(time.FixedZone("here", 3600))
		c, _ := g.running(cache.Options{DefaultTransform: func(obj any) (any, error) {
			obj.(client.Object).SetCreationTimestamp(metav1.NewTime(now))
			return obj, nil
		}})
		var cactus gardenv1.Cactus
		if must(g.T, c.Get(g.Context(), cactusOne, &cactus)); cactus.CreationTimestamp.Location() != now.Location() {
			g.Errorf("the time is %v, want %v", cactus.CreationTimestamp, now)
		}
		g.expectHeld(c, 0, "zone")
	})
}

// bySet is a selector of a program's own, which counts on controller-runtime's type of labels.
type bySet struct{ labels.Selector }

func (bySet) Matches(set labels.Labels) bool { return set.(labels.Set)["water"] == "none" }

func TestASelectorOrAnIndexDecodesOnlyWhatItReturns(t *testing.T) {
	inGarden(t, func(g *garden) {
		const size = 500
		for n := range size {
			g.server.Put(fmt.Sprint("d/", n), 1)
		}
		c, _ := g.running(cache.Options{})
		for field, value := range map[string]func(client.Object) string{"name": client.Object.GetName, "namespace": client.Object.GetNamespace} {
			must(g.T, c.IndexField(g.Context(), &gardenv1.Cactus{}, field, func(obj client.Object) []string { return []string{value(obj)} }))
		}
		notOdd, err := labels.Parse("water!=odd")
		must(g.T, err)
		for want, options := range [][]client.ListOption{
			{client.MatchingFields{"namespace": "d"}, client.MatchingLabels{"water": "even"}},
			{client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie("namespace=d,name=7")}},
			{client.Limit(2)},
			{client.MatchingLabelsSelector{Selector: notOdd}},
		} {
			var list gardenv1.CactusList
			allocations := testing.AllocsPerRun(1, func() { must(g.T, c.List(g.Context(), &list, options...)) })
			if len(list.Items) != want || allocations > size/2 {
				g.Errorf("%v: got %d objects in %v allocations, want %d in far fewer than %d", options, len(list.Items), allocations, want, size)
			}
		}
		apitest.Equal(g.T, "the matches", g.keys(c, &gardenv1.CactusList{}, client.MatchingLabelsSelector{Selector: bySet{labels.Everything()}}))
		g.expectHeld(c, size+6, "")
	})
}

func TestARelistOrAReloadTellsHandlersOnlyOfChangedObjects(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.running(cache.Options{})
		var updates []string
		_, err := g.sharedInformer(c, &gardenv1.Cactus{}).AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, obj any) {
			updates = append(updates, fmt.Sprint(obj.(client.Object).GetNamespace(), " ", old.(*gardenv1.Cactus).Spec.Water, " to ", obj.(*gardenv1.Cactus).Spec.Water))
		}})
		must(g.T, err)
		g.server.Tamper("a/one", 7)
		g.server.WriteElsewhere()
		g.server.Compact()
		g.server.Disconnect()
		time.Sleep(time.Minute)
		g.server.Tamper("b/one", 9)
		must(g.T, informers.Reload(g.Context(), factory.WithNamespaces("a", "b")))
		g.expectHeld(c, 4, "")
		must(g.T, informers.Reload(g.Context(), factory.ShareEqualParts(true)))
		g.expectHeld(c, 0, "ShareEqualParts")
		must(g.T, informers.Reload(g.Context(), factory.ShareEqualParts(false)))
		g.expectHeld(c, 4, "")
		apitest.Equal(g.T, "the updates", updates, "a 1 to 7", "b 1 to 9")
	})
}

func TestTheFirstUncopiedReadMayComeAmidWritesAndOtherReads(t *testing.T) {
	inGarden(t, func(g *garden) {
		const writes = 200
		c, _ := g.running(cache.Options{})
		i, last := g.sharedInformer(c, &gardenv1.Cactus{}), int32(1)
		_, err := i.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, obj any) {
			if before := old.(*gardenv1.Cactus).Spec.Water; before != last {
				g.Errorf("an update is from %d, and the last was to %d", before, last)
			}
			last = obj.(*gardenv1.Cactus).Spec.Water
		}})
		must(g.T, err)
		var all sync.WaitGroup
		all.Go(func() {
			for water := range int32(writes) {
				g.server.Put("a/one", water+2)
			}
		})
		for _, throughStore := range []bool{false, true, true} {
			all.Go(func() {
				for water := int32(0); water <= writes; {
					var list gardenv1.CactusList
					if err := c.List(g.Context(), &list, client.HasLabels{"water"}); err != nil || len(list.Items) != 6 {
						g.Errorf("listed %d objects; error: %v", len(list.Items), err)
						return
					}
					for _, cactus := range list.Items {
						water = max(water, cactus.Spec.Water)
					}
					if throughStore && water > 10 && slices.ContainsFunc(i.GetStore().List(), func(obj any) bool { _, ok := obj.(*gardenv1.Cactus); return !ok }) {
						g.Error("the store has given something other than a cactus")
					}
				}
			})
		}
		all.Wait()
		if g.expectHeld(c, 0, "store"); last != writes+1 {
			g.Errorf("the handler has got as far as %d", last)
		}
	})
}
