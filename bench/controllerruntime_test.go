package bench

import (
	"context"
	"strconv"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/safeinformer/safeinformer/bench/internal/population"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// cacheOptions are those of a cache for cacti that needs no discovery.
func cacheOptions(b *testing.B) ctrlcache.Options {
	log.SetLogger(logr.Discard())
	scheme, mapper, version := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil), gardenv1.SchemeGroupVersion
	must(b, gardenv1.AddToScheme(scheme))
	mapper.AddSpecific(cacti.kind.GroupVersionKind, version.WithResource("cacti"), version.WithResource("cactus"), meta.RESTScopeNamespace)
	return ctrlcache.Options{Scheme: scheme, Mapper: mapper}
}

// runCache builds controller-runtime's cache or ours, and returns when a handler has had every cactus.
func runCache(b *testing.B, i impl, s *server, options ctrlcache.Options) (_ ctrlcache.Cache, stop func()) {
	newCache := ctrlcache.New
	if i == safe {
		newCache = controllerruntime.NewCache
	}
	c, err := newCache(s.config(), options)
	must(b, err)
	informer, err := c.GetInformer(b.Context(), &gardenv1.Cactus{})
	must(b, err)
	handler := newCounter(len(s.Keys))
	_, err = informer.AddEventHandler(handler)
	must(b, err)

	ctx, cancel := context.WithCancel(b.Context())
	result := make(chan error, 1)
	go func() { result <- c.Start(ctx) }()
	handler.wait(b)
	return c, func() {
		cancel()
		must(b, <-result)
	}
}

// checkCache fails unless Get finds the latest version of every cactus. It returns their names.
func checkCache(b *testing.B, c ctrlcache.Cache, s *server) (names []client.ObjectKey) {
	for n, key := range s.Keys {
		name, err := cache.ParseObjectName(key)
		must(b, err)
		names = append(names, name.AsNamespacedName())
		var got gardenv1.Cactus
		if must(b, c.Get(b.Context(), names[n], &got)); got.ResourceVersion != strconv.Itoa(s.Versions[n]) {
			b.Fatalf("the cache lacks version %d of %s", s.Versions[n], key)
		}
	}
	return names
}

// BenchmarkCacheSync is BenchmarkFirstSync for controller-runtime's cache, and for ours.
func BenchmarkCacheSync(b *testing.B) {
	options := cacheOptions(b)
	eachKindOfList(b, cacti, func(b *testing.B, i impl, s *server) {
		repeat(b, "object", func(m *meter) {
			var synced ctrlcache.Cache
			var stop func()
			liveHeap()
			m.measure(objects, func() { synced, stop = runCache(b, i, s, options) })
			defer stop()
			checkCache(b, synced, s)
		})
	})
}

// BenchmarkCacheRead reads copies from either cache, as a reconciler does. Nothing writes
// meanwhile, so the CPU time is that of the process, with the collection of the copies.
func BenchmarkCacheRead(b *testing.B) {
	const field = "spec.water"
	s, options := newServer(b, cacti, objects, true), cacheOptions(b)
	water := func(obj client.Object) []string {
		return []string{strconv.Itoa(int(obj.(*gardenv1.Cactus).Spec.Water))}
	}
	each := func(name string, calls int, read func(b *testing.B, c ctrlcache.Cache, name client.ObjectKey)) {
		b.Run("call="+name, func(b *testing.B) {
			compare(b, func(b *testing.B, i impl) {
				c, stop := runCache(b, i, s, options)
				defer stop()
				must(b, c.IndexField(b.Context(), &gardenv1.Cactus{}, field, water))
				names := checkCache(b, c, s)[:calls]
				liveHeap()
				repeat(b, "call", func(m *meter) {
					m.measure(calls, func() {
						for _, name := range names {
							read(b, c, name)
						}
					})
				})
			})
		})
	}
	eachList := func(name string, calls int, matches func(client.Object) bool, options ...client.ListOption) {
		var want int
		for n := range objects {
			if matches(population.Cactus(n)) {
				want++
			}
		}
		each(name, calls, func(b *testing.B, c ctrlcache.Cache, _ client.ObjectKey) {
			var list gardenv1.CactusList
			if must(b, c.List(b.Context(), &list, options...)); len(list.Items) != want || want == 0 {
				b.Fatalf("listed %d objects, want %d", len(list.Items), want)
			}
		})
	}

	each("Get", objects, func(b *testing.B, c ctrlcache.Cache, name client.ObjectKey) {
		must(b, c.Get(b.Context(), name, &gardenv1.Cactus{}))
	})
	eachList("List", 1, func(client.Object) bool { return true })
	eachList("ListNamespace", 40, func(obj client.Object) bool { return obj.GetNamespace() == "team-07" }, client.InNamespace("team-07"))
	eachList("ListByField", 500, func(obj client.Object) bool { return water(obj)[0] == "7" }, client.MatchingFields{field: "7"})
}
