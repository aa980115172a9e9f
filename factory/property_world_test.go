package factory_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	gardeninformers "github.com/safeinformer/safeinformer/generate/example/informers/externalversions/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// badWater is the water of a cactus that cannot be decoded.
const badWater = 13

// world is a server, a factory and its handlers, for random steps to act on.
// Steps do not wait for one another's effects unless that is the step.
type world struct {
	traits
	server      *apitest.Server
	streams     bool
	uninstalled bool
	factory     externalversions.SharedInformerFactory
	// twin is nil unless there is a group. all is that, or else the factory.
	twin     externalversions.SharedInformerFactory
	all      factory.Lifecycle
	cacti    gardeninformers.CactusInformer
	stopCh   chan struct{} // nil while stopped
	handlers []*handler
	removed  []*handler

	// first is the scope at the start. A foreign informer never has another.
	first scope
	// scopes has what the last reload that succeeded set. After reloads made at once,
	// any of several may be that one. It belongs to the reload in the background until
	// reloaded is closed.
	scopes   []scope
	reloaded <-chan struct{}

	// revoked are the namespaces that get a 403, and everRevoked those that ever have.
	revoked, everRevoked []string
	namespaces           namespaceInformer
	// falseDelete is the UID of an object whose deletion a handler was told of, and that exists.
	falseDelete atomic.Pointer[types.UID]
	// leftOut has the cacti, by key, of which the last news is that they left the scope.
	leftOut *sync.Map

	replica *staleReplica // nil unless one lags
	latency latency
}

// handler checks its own history of each key as it is called.
type handler struct {
	apitest.Mirror
	registration cache.ResourceEventHandlerRegistration
}

func newWorld(t *rapid.T, traits traits) *world {
	w := &world{traits: traits, server: apitest.New(), streams: flip(t, "streams lists"), reloaded: background(func() {})}
	options := []factory.Option{factory.WithBacklog(rapid.SampledFrom([]int{1, 4, informer.Unbounded}).Draw(t, "backlog"))}
	if w.scoped {
		w.first = w.drawScope(t)
		options = append(options, w.first.options(traits)...)
	}
	if w.narrowed {
		options = append(options, w.first.filter())
	}
	if w.foreign {
		w.first.namespaces = nil
	}
	if w.optional {
		options = append(options, factory.Optional())
	}
	if w.badObjects {
		options = append(options, factory.SetAsideBadObjects(true))
		w.server.Rewrite(func(body []byte) []byte {
			return bytes.ReplaceAll(body, []byte(`"water":13`), []byte(`"water":"plenty"`))
		})
	}
	w.scopes = []scope{w.first}
	options = append(options, factory.LeftScopeAsDelete(true))
	w.factory = externalversions.NewSharedInformerFactoryWithOptions(w.server.Clientset(), 0, options...)
	w.cacti = w.factory.Garden().V1().Cacti()
	w.request()
	if w.all = w.factory; w.grouped {
		w.twin = externalversions.NewSharedInformerFactoryWithOptions(w.server.Clientset(), 0, options...)
		w.twin.Garden().V1().Cacti().Informer()
		w.all = factory.Group(w.factory, w.twin)
	}
	return w
}

// request gives the factory its informer.
func (w *world) request() {
	if !w.foreign {
		w.watchForFalseDeletes(w.cacti.Informer())
		w.watchForLeftOut(w.cacti.Informer())
		return
	}
	w.factory.InformerFor(&gardenv1.Cactus{}, func(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
		source := cache.NewFilteredListWatchFromClient(client.GardenV1().RESTClient(), "cacti", metav1.NamespaceAll, func(options *metav1.ListOptions) {
			if w.first.water != "" {
				options.LabelSelector = "water=" + w.first.water
			}
		})
		return cache.NewSharedIndexInformer(source, &gardenv1.Cactus{}, resync, cache.Indexers{})
	})
}

// drawWrite returns a write to the server. It does nothing to a kind that is uninstalled.
func (w *world) drawWrite(t *rapid.T) func() {
	waters := []int32{0, 1, 2}
	if w.badObjects {
		waters = append(waters, badWater)
	}
	name, water := rapid.SampledFrom([]string{"a", "b", "east/c", "west/d"}).Draw(t, "name"), rapid.SampledFrom(waters).Draw(t, "water")
	return func() {
		switch {
		case w.uninstalled:
		case water == 0:
			w.server.Delete(name)
		default:
			w.server.Put(name, water)
		}
	}
}

func (w *world) write(t *rapid.T) {
	for range rapid.IntRange(1, 5).Draw(t, "writes") {
		w.drawWrite(t)()
	}
}

// uninstall deletes the objects first, as the deletion of a CRD does, or else leaves
// them, as an aggregated API that is withdrawn does.
func (w *world) uninstall(t *rapid.T) {
	if flip(t, "delete the objects") {
		for _, c := range w.server.Cacti() {
			w.server.Delete(apitest.NameOf(c))
		}
	}
	w.server.Uninstall()
	w.uninstalled = true
}

func (w *world) install(*rapid.T) {
	w.server.Install()
	w.uninstalled = false
}

// drawReload returns a call of Reload, and the informer's scope if that succeeds.
func (w *world) drawReload(t *rapid.T) (reload func() error, next scope) {
	next = w.drawScope(t)
	options := next.options(w.traits)
	if w.refilters && w.narrowed {
		options = append(options, next.filter())
	} else {
		next.rejects = w.first.rejects
	}
	switch rapid.SampledFrom([]string{"resync", "relist", "client"}).Draw(t, "and") {
	case "resync":
		options = append(options, factory.WithResync(0))
	case "relist":
		options = append(options, factory.Relist())
	case "client":
		options = append(options, externalversions.WithClient(w.server.Clientset()))
	}
	if w.foreign {
		next = w.first
	}
	patience := drawPatience(t)
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return w.all.Reload(ctx, options...)
	}, next
}

func drawPatience(t *rapid.T) time.Duration {
	return rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, time.Minute}).Draw(t, "patience")
}

// reload goes on beside the steps that follow.
func (w *world) reload(t *rapid.T) {
	reload, next := w.drawReload(t)
	<-w.reloaded
	w.reloaded = background(func() {
		if reload() == nil {
			w.scopes = []scope{next}
		}
	})
	if flip(t, "let it get going") {
		synctest.Wait()
	}
}

func (w *world) remove(t *rapid.T) {
	if err := w.factory.Remove(context.Background(), &gardenv1.Cactus{}); err != nil {
		t.Fatal(err)
	}
	w.removed, w.handlers = append(w.removed, w.handlers...), nil
	w.request()
	w.addHandler(t)
}

func (w *world) fail(t *rapid.T) {
	err := rapid.SampledFrom([]*apierrors.StatusError{nil, forbidden, apierrors.NewInternalError(errors.New("oops"))}).Draw(t, "error")
	w.server.Intercept(func(apitest.Request) (*http.Response, error) {
		// A 403 for a tenant is no fault, and has a step of its own.
		if err == nil || (w.tenants && apierrors.IsForbidden(err)) {
			return nil, refused
		}
		return apitest.Failure(err), nil
	})
}

func (w *world) answerRequests() {
	revoked, replica, latency := w.revoked, w.replica, w.latency
	w.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if err := latency.wait(r); err != nil {
			return nil, err
		}
		if slices.Contains(revoked, r.Namespace()) {
			return apitest.Failure(forbidden), nil
		}
		if r.Verb() == apitest.StreamedList && !w.streams {
			return apitest.Failure(apierrors.NewBadRequest("no streamed lists")), nil
		}
		return replica.answer(r), nil
	})
}

func (w *world) heal(*rapid.T) {
	w.replica, w.latency = nil, latency{}
	w.answerRequests()
	w.server.Mute()
	w.server.Allow(-1)
}

func (w *world) start(*rapid.T) {
	if w.stopCh == nil {
		w.stopCh = make(chan struct{})
	}
	w.startAll()
}

func (w *world) startAll() {
	w.factory.Start(w.stopCh)
	if w.grouped {
		w.twin.Start(w.stopCh)
	}
}

func (w *world) stop(t *rapid.T) {
	if err := w.all.Stop(context.Background()); err != nil {
		t.Fatal(err)
	}
	if open := w.server.OpenWatches(); open != 0 {
		t.Fatalf("%d watches are open after Stop", open)
	}
	w.stopCh = nil
}

func (w *world) closeStopCh(*rapid.T) {
	if w.stopCh != nil {
		close(w.stopCh)
		w.stopCh = nil
	}
}

func (w *world) drawHandler(t *rapid.T) *handler {
	h := &handler{}
	h.Scoped = w.reloads || w.first.water != "" || w.narrowed || w.follows
	if flip(t, "slow") {
		h.Hook = func() { time.Sleep(time.Second) }
	}
	return h
}

func (w *world) addHandler(t *rapid.T) {
	h := w.drawHandler(t)
	var err error
	if h.registration, err = w.cacti.Informer().AddEventHandler(h); err != nil {
		t.Fatal(err)
	}
	w.handlers = append(w.handlers, h)
}

func (w *world) removeHandler(t *rapid.T) {
	if len(w.handlers) == 0 {
		return
	}
	at := rapid.IntRange(0, len(w.handlers)-1).Draw(t, "handler")
	if err := w.cacti.Informer().RemoveEventHandler(w.handlers[at].registration); err != nil {
		t.Fatal(err)
	}
	w.removed = append(w.removed, w.handlers[at])
	w.handlers = slices.Delete(w.handlers, at, at+1)
}
