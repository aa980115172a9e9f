package controllerruntime

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/crds"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

type constructor = func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer

// gap cuts an informer off, and makes it relist when it is let back.
type gap struct {
	next http.RoundTripper

	mu      sync.Mutex
	hangUps []context.CancelFunc
	over    chan struct{} // nil until the gap, and once the informer has listed
}

func (g *gap) begin() (end func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	over := make(chan struct{})
	g.over = over
	for _, hangUp := range g.hangUps {
		hangUp()
	}
	return func() { close(over) }
}

func (g *gap) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet || !strings.HasSuffix(request.URL.Path, "/cacti") {
		return g.next.RoundTrip(request)
	}
	ctx, hangUp := context.WithCancel(request.Context())
	request = request.Clone(ctx)
	query := request.URL.Query()

	g.mu.Lock()
	g.hangUps = append(g.hangUps, hangUp)
	over := g.over
	g.mu.Unlock()
	if over == nil {
		return g.next.RoundTrip(request)
	}
	select {
	case <-over:
	case <-ctx.Done():
	}
	switch {
	case query.Has("watch") && !query.Has("sendInitialEvents"):
		query.Set("resourceVersion", "1") // The server has long forgotten it.
	case query.Get("limit") != "1":
		// A watch cache might answer from the middle of the gap.
		query.Del("resourceVersion")
		if !query.Has("watch") {
			g.mu.Lock()
			g.over = nil
			g.mu.Unlock()
		}
	}
	request.URL.RawQuery = query.Encode()
	return g.next.RoundTrip(request)
}

// calls is a handler that writes down what it is told.
type calls struct {
	mu    sync.Mutex
	lines []string
}

func (c *calls) add(verb string, obj any) {
	if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lines = append(c.lines, verb+" "+obj.(client.Object).GetName())
}

func (c *calls) OnAdd(obj any, initial bool) {
	if !initial {
		c.add("add", obj)
	}
}
func (c *calls) OnUpdate(_, obj any) { c.add("update", obj) }
func (c *calls) OnDelete(obj any)    { c.add("delete", obj) }

func (c *calls) all() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.lines)
}

// consistentClient returns a client that reads its own writes, and its cache.
func (c *cluster) consistentClient(namespace string, construct constructor) (client.Client, cache.Cache) {
	informers, err := cache.New(c.config, cache.Options{
		Scheme: c.scheme, NewInformer: construct, DefaultNamespaces: map[string]cache.Config{namespace: {}},
	})
	must(c.T, err)
	consistent, err := client.New(c.config, client.Options{
		Scheme: c.scheme, Cache: &client.CacheOptions{Reader: informers, EnableReadYourWritesConsistency: new(true)},
	})
	must(c.T, err)
	c.start(informers)
	c.eventually("the cache has started", func() bool { return informers.WaitForCacheSync(c.ctx) })
	return consistent, informers
}

func TestARelist(t *testing.T) {
	for name, tc := range map[string]struct {
		construct constructor
		want      []string
		readsOn   bool
	}{
		"client-go":    {toolscache.NewSharedIndexInformer, []string{"update idle", "update recreated", "add z"}, false},
		"safeinformer": {informer.New, []string{"delete recreated", "add recreated", "add z"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := onKube(t)
			namespace, g := c.namespace(), &gap{}
			old := cactus(namespace, "recreated", "east")
			must(t, c.direct.Create(c.ctx, cactus(namespace, "idle", "east")))
			must(t, c.direct.Create(c.ctx, old))

			var once sync.Once
			c.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
				once.Do(func() { g.next, next = next, g }) // The cache is built first.
				return next
			})
			consistent, informers := c.consistentClient(namespace, tc.construct)
			key, seen := client.ObjectKeyFromObject(old), &calls{}
			c.eventually("the cache has both", func() bool { return consistent.Get(c.ctx, key, old) == nil })
			cacti, err := informers.GetInformer(c.ctx, old)
			must(t, err)
			_, err = cacti.AddEventHandler(seen)
			must(t, err)

			end := g.begin()
			must(t, consistent.Delete(c.ctx, old))
			must(t, c.direct.Create(c.ctx, cactus(namespace, "recreated", "west")))
			must(t, c.direct.Create(c.ctx, cactus(namespace, "z", "west")))
			end()
			c.eventually("the relist is delivered", func() bool { return slices.Contains(seen.all(), "add z") })
			if got := seen.all(); !slices.Equal(got, tc.want) {
				t.Errorf("got %q, want %q", got, tc.want)
			}

			// The client waits to be told of its delete, and an update does not tell it.
			ctx := c.ctx
			if !tc.readsOn {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Second)
				defer cancel()
			}
			var got gardenv1.Cactus
			if err := consistent.Get(ctx, key, &got); (err == nil && got.Spec.Greenhouse == "west") != tc.readsOn {
				t.Errorf("the read gave %+v and %v", got.Spec, err)
			}
		})
	}
}

// heldUp stops the handlers of an informer while its lock is held.
type heldUp struct {
	toolscache.SharedIndexInformer
	hold *sync.Mutex
}

func (h heldUp) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return h.SharedIndexInformer.AddEventHandler(toolscache.FilteringResourceEventHandler{Handler: handler, FilterFunc: func(any) bool {
		h.hold.Lock()
		defer h.hold.Unlock()
		return true
	}})
}

func TestAClientReadsItsWritesWhenUpdatesMerge(t *testing.T) {
	c := onKube(t)
	namespace := c.namespace()
	var hold sync.Mutex
	consistent, informers := c.consistentClient(namespace,
		func(lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			return heldUp{informer.NewWithOptions(lw, example, informer.Options{ResyncPeriod: resync, Indexers: indexers, Backlog: 1}), &hold}
		})
	kept, brief := cactus(namespace, "kept", "east"), cactus(namespace, "brief", "east")
	key, seen := client.ObjectKeyFromObject(kept), &calls{}
	must(t, consistent.Create(c.ctx, kept))
	must(t, consistent.Get(c.ctx, key, kept))
	cacti, err := informers.GetInformer(c.ctx, kept)
	must(t, err)
	_, err = cacti.AddEventHandler(seen)
	must(t, err)

	const updates = 10
	func() {
		hold.Lock()
		defer hold.Unlock()
		must(t, consistent.Create(c.ctx, brief))
		must(t, consistent.Delete(c.ctx, brief))
		for range updates {
			kept.Spec.Water++
			must(t, consistent.Update(c.ctx, kept))
		}
		c.eventually("the store has the last update", func() bool {
			var got gardenv1.Cactus
			return informers.Get(c.ctx, key, &got) == nil && got.Spec.Water == updates
		})
	}()

	var list gardenv1.CactusList
	must(t, consistent.List(c.ctx, &list))
	if len(list.Items) != 1 || list.Items[0].Spec.Water != updates {
		t.Errorf("got %+v, want one cactus with every update", list.Items)
	}
	must(t, consistent.Delete(c.ctx, kept))
	c.eventually("the handler has caught up", func() bool { return slices.Contains(seen.all(), "delete kept") })
	if got := seen.all(); len(got) >= updates {
		t.Errorf("nothing merged: %q", got)
	}
}

// With bookmarks off, a server that streams lists never marks their end.
func TestACacheWithoutBookmarksSyncs(t *testing.T) {
	streaming, err := server.Embedded(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, streaming.Stop()) })
	c := on(t, streaming)
	must(t, crds.Install(c.ctx, c.config, crds.Example))
	mapper := meta.NewDefaultRESTMapper(nil)
	version := gardenv1.SchemeGroupVersion
	mapper.AddSpecific(version.WithKind("Cactus"), version.WithResource("cacti"), version.WithResource("cactus"), meta.RESTScopeNamespace)

	run := func(construct constructor) cache.Informer {
		informers, err := cache.New(c.config, cache.Options{
			Scheme: c.scheme, Mapper: mapper, NewInformer: construct, DefaultEnableWatchBookmarks: new(false),
		})
		must(t, err)
		cacti, err := informers.GetInformer(c.ctx, &gardenv1.Cactus{})
		must(t, err)
		c.start(informers)
		return cacti
	}
	theirs, ours := run(toolscache.NewSharedIndexInformer), run(informer.New)
	c.eventually("ours has synced", ours.HasSynced)
	if theirs.HasSynced() {
		t.Error("client-go's synced too: docs/migrating.md says that it does not")
	}
}
