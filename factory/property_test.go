package factory_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	"github.com/safeinformer/safeinformer/factory/internal/apitest"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	gardeninformers "github.com/safeinformer/safeinformer/generate/example/informers/externalversions/garden/v1"
)

// world is a server, a factory and its handlers, for random steps to act on.
// Steps do not wait for one another's effects unless that is the step.
type world struct {
	server   *apitest.Server
	factory  externalversions.SharedInformerFactory
	cacti    gardeninformers.CactusInformer
	stopCh   chan struct{} // nil while stopped
	streams  bool
	reloads  bool
	handlers []*handler
	removed  []*handler

	// scope is what the last reload that succeeded set. It belongs to the reload in
	// the background until reloaded is closed.
	scope    scope
	reloaded <-chan struct{}
}

// scope is namespaces, or nil for all, and a label of water, or "" for any.
type scope struct {
	namespaces []string
	water      string
}

func (s scope) options() []factory.Option {
	options := []factory.Option{externalversions.WithNamespace(""), externalversions.WithTweakListOptions(nil)}
	if s.namespaces != nil {
		options[0] = factory.WithNamespaces(s.namespaces...)
	}
	if s.water != "" {
		options[1] = selecting("water=" + s.water)
	}
	return options
}

// expected waits for a reload in progress, and returns what the store should hold.
func (w *world) expected() []string {
	<-w.reloaded
	return apitest.Summarize(slices.DeleteFunc(w.server.Cacti(), func(c *gardenv1.Cactus) bool {
		return (w.scope.namespaces != nil && !slices.Contains(w.scope.namespaces, c.Namespace)) ||
			(w.scope.water != "" && c.Labels["water"] != w.scope.water)
	}))
}

type handler struct {
	apitest.Mirror
	registration cache.ResourceEventHandlerRegistration
}

func TestStoreAndHandlersEndEqualToTheServer(t *testing.T) { checkRandomSteps(t, false) }

func TestReloadedStoreAndHandlersEndEqualToTheServer(t *testing.T) { checkRandomSteps(t, true) }

func checkRandomSteps(t *testing.T, reloads bool) {
	t.Helper()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := &world{server: apitest.New(), streams: rapid.Bool().Draw(t, "streams lists"), reloads: reloads}
			w.reloaded = background(func() {})
			bound := rapid.SampledFrom([]int{1, 4, informer.Unbounded}).Draw(t, "backlog")
			w.factory = externalversions.NewSharedInformerFactoryWithOptions(w.server.Clientset(), 0, factory.WithBacklog(bound))
			w.cacti = w.factory.Garden().V1().Cacti()
			defer func() {
				<-w.reloaded
				w.stop(t)
			}()
			w.heal(t)
			w.addHandler(t)
			w.start(t)

			steps := map[string]func(*rapid.T){
				"write": w.write, "write more": w.write, "write yet more": w.write,
				"write elsewhere": func(*rapid.T) { w.server.WriteElsewhere() },
				"compact":         func(*rapid.T) { w.server.Compact() },
				"disconnect":      func(*rapid.T) { w.server.Disconnect() },
				"lag":             func(t *rapid.T) { w.server.Allow(rapid.IntRange(0, 3).Draw(t, "events")) },
				"fail":            w.fail,
				"heal":            w.heal,
				"start":           w.start,
				"stop":            w.stop,
				"close":           w.closeStopCh,
				"add handler":     w.addHandler,
				"remove handler":  w.removeHandler,
				"wait for fresh":  w.waitForFresh,
				"let time pass":   func(t *rapid.T) { time.Sleep(time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * time.Millisecond) },
			}
			if reloads {
				steps["reload"], steps["reload again"], steps["reload yet again"], steps["remove"] = w.reload, w.reload, w.reload, w.remove
			}
			for range 3 {
				t.Repeat(steps)
			}
			w.finish(t)
		})
	})
}

func (w *world) write(t *rapid.T) {
	for range rapid.IntRange(1, 5).Draw(t, "writes") {
		name := rapid.SampledFrom([]string{"a", "b", "east/c", "west/d"}).Draw(t, "name")
		if water := rapid.Int32Range(0, 2).Draw(t, "water"); water == 0 {
			w.server.Delete(name)
		} else {
			w.server.Put(name, water)
		}
	}
}

// reload goes on beside the steps that follow.
func (w *world) reload(t *rapid.T) {
	next := scope{
		namespaces: rapid.SampledFrom([][]string{nil, {"desert"}, {"desert", "east"}, {"east", "west"}}).Draw(t, "namespaces"),
		water:      rapid.SampledFrom([]string{"", "", "odd"}).Draw(t, "water"),
	}
	options := append(next.options(), rapid.SampledFrom([]factory.Option{
		factory.WithResync(0), factory.Relist(), externalversions.WithClient(w.server.Clientset()),
	}).Draw(t, "and"))
	patience := rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, time.Minute}).Draw(t, "patience")

	<-w.reloaded
	w.reloaded = background(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if w.factory.Reload(ctx, options...) == nil {
			w.scope = next
		}
	})
	if rapid.Bool().Draw(t, "let it get going") {
		synctest.Wait()
	}
}

func (w *world) remove(t *rapid.T) {
	if err := w.factory.Remove(context.Background(), &gardenv1.Cactus{}); err != nil {
		t.Fatal(err)
	}
	w.removed, w.handlers = append(w.removed, w.handlers...), nil
	w.addHandler(t)
}

func (w *world) fail(t *rapid.T) {
	err := rapid.SampledFrom([]*apierrors.StatusError{nil, forbidden, apierrors.NewInternalError(errors.New("oops"))}).Draw(t, "error")
	w.server.Intercept(func(apitest.Request) (*http.Response, error) {
		if err == nil {
			return nil, refused
		}
		return apitest.Failure(err), nil
	})
}

func (w *world) answerRequests() {
	w.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if r.Verb() == apitest.StreamedList && !w.streams {
			return apitest.Failure(apierrors.NewBadRequest("no streamed lists")), nil
		}
		return nil, nil
	})
}

func (w *world) heal(*rapid.T) {
	w.answerRequests()
	w.server.Allow(-1)
}

func (w *world) start(*rapid.T) {
	if w.stopCh == nil {
		w.stopCh = make(chan struct{})
	}
	w.factory.Start(w.stopCh)
}

func (w *world) stop(t *rapid.T) {
	if err := w.factory.Stop(context.Background()); err != nil {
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

func (w *world) addHandler(t *rapid.T) {
	h := &handler{}
	h.Scoped = w.reloads
	if rapid.Bool().Draw(t, "slow") {
		h.Hook = func() { time.Sleep(time.Second) }
	}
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

// waitForFresh checks that the store is current, and stays so while a lagging
// watch brings its old news.
func (w *world) waitForFresh(t *rapid.T) {
	w.start(t)
	w.answerRequests()
	if rapid.Bool().Draw(t, "after the reload") {
		<-w.reloaded
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	if err := w.factory.WaitForFresh(ctx); err != nil {
		t.Fatal(err)
	}
	w.expectCurrentStore(t)
	if rapid.Bool().Draw(t, "one more event") {
		w.server.Allow(1)
		synctest.Wait()
		w.expectCurrentStore(t)
	}
}

func (w *world) expectCurrentStore(t *rapid.T) {
	want := w.expected()
	stored, err := w.cacti.Lister().List(labels.Everything())
	if got := apitest.Summarize(stored); err != nil || !slices.Equal(got, want) {
		t.Fatalf("the store has %v (%v), the server %v", got, err, want)
	}
}

// finish does not call WaitForFresh, which could repair what the watch had lost.
func (w *world) finish(t *rapid.T) {
	w.heal(t)
	w.start(t)
	time.Sleep(30 * time.Minute)
	w.expectCurrentStore(t)
	for _, h := range w.handlers {
		if got, want := apitest.Summarize(h.Cacti()), w.expected(); !slices.Equal(got, want) || !h.registration.HasSynced() {
			t.Fatalf("a handler has %v, the server %v; synced=%v", got, want, h.registration.HasSynced())
		}
	}
	for _, h := range w.removed {
		if !isClosed(shutdownChan(h.registration)) {
			t.Fatal("a removed handler was not released")
		}
	}
	for _, h := range slices.Concat(w.handlers, w.removed) {
		if faults := h.Faults(); len(faults) > 0 {
			t.Fatal(faults)
		}
	}
}
