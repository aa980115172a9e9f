package factory_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	gardeninformers "github.com/safeinformer/safeinformer/generate/example/informers/externalversions/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestEachNamespaceHasAStreamOfItsOwn(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.factory.Garden().V1().Greenhouses().Informer()
		f.server.Put("east/c", 1)
		f.server.Put("west/d", 1)
		f.start()
		f.expectCalls("list a=1", "list b=1", "list east/c=1")
		f.expectWire("stream", "stream desert", "stream east")

		// A relist of one namespace says nothing about the other.
		f.server.Mute("east")
		f.server.Delete("east/c")
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
		if got := f.informer.LastSyncResourceVersion(); got != "5" || f.informer.GetStore().LastStoreSyncResourceVersion() != "" {
			f.Errorf("the informer is at %q, and its store at %q", got, f.informer.GetStore().LastStoreSyncResourceVersion())
		}
		f.server.Compact()
		time.Sleep(time.Second)
		f.expectCalls("tombstone east/c=1")
		f.expectWire("stream east")
		f.expectLister("a=2", "b=1")
	}, factory.WithNamespaces("desert", "east"))
}

func TestOneForbiddenNamespaceIsNamed(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.refuseIf(forbidden, in("east"))
		f.factory.StartWithContext(f.Context())
		err := f.factory.WaitForCacheSyncWithContext(f.within(time.Minute)).Err
		if expectError(f.T, err, `failed to list cacti.v1.garden.example.com in namespace "east"`); strings.Contains(err.Error(), "desert") {
			f.Errorf("desert is blamed: %v", err)
		}
		f.expectLister()

		f.server.Put("a", 2)
		synctest.Wait()
		f.reload(factory.WithNamespaces("desert"))
		f.expectCalls("list a=2", "list b=1")
		if !f.registration.HasSynced() {
			f.Error("not synced")
		}
	}, factory.WithNamespaces("desert", "east"))
}

func TestATransformIsNeverCalledAtOnceAndMayMoveObjects(t *testing.T) {
	var calling atomic.Bool
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.sync()
		f.reload(factory.WithNamespaces("desert", "west"))
		f.expectCalls("left moved/c=1")
		f.expectLister("moved/a=1", "moved/b=1")
	}, factory.WithNamespaces("desert", "east"), externalversions.WithTransform(func(obj any) (any, error) {
		if calling.Swap(true) {
			t.Error("two calls at once")
		}
		defer calling.Store(false)
		time.Sleep(time.Millisecond)
		obj.(*gardenv1.Cactus).Namespace = "moved"
		return obj, nil
	}))
}

func TestForOutranksTheFactory(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.factory.Weather().V1().Forecasts().Informer()
		f.server.Put("b", 2)
		f.start()
		f.expectLister("a=11")
		var asked []string
		for _, r := range f.server.TakeRequests() {
			asked = append(asked, r.Namespace()+"?"+r.Param("labelSelector"))
		}
		slices.Sort(asked)
		apitest.Equal(f.T, "requests", asked, "desert?water=odd", "east?")

		f.reload(factory.WithNamespaces("west"))
		f.expectWire("stream west")
		f.reload(factory.For(&gardenv1.Cactus{}, selecting("")))
		f.expectLister("a=11", "b=12")
	}, factory.For(&gardenv1.Cactus{}, factory.WithNamespaces("desert"), selecting("water=odd"), externalversions.WithTransform(withTens(1))),
		factory.WithNamespaces("east"))
}

func TestAnInformerWithItsOwnScopeKeepsIt(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
		f.server.Put("east/c", 1)
		f.lister = gardeninformers.New(f.factory, "east", nil).Cacti().Lister()
		f.sync()
		f.reload(factory.WithNamespaces("west"), selecting("water=even"))
		f.expectRequests()

		f.acceptOnly("new")
		f.reload(externalversions.WithClient(f.clientWith("new")))
		f.server.Put("east/c", 3)
		f.expectWire("metadata east", "watch east", "watch east")
		f.expectLister("east/c=3")
	})
}

func (f *fixture) uninstall() {
	f.server.Intercept(func(apitest.Request) (*http.Response, error) { return apitest.NotFound(), nil })
	f.server.Disconnect()
}

func TestAnOptionalKindComesAndGoes(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { f.Errorf("the error handler got %v", err) }))
		f.uninstall()
		began := time.Now()
		f.start()
		f.waitForFresh()
		if took := time.Since(began); took != 0 || !f.informer.HasSynced() {
			f.Errorf("waited %v", took)
		}
		time.Sleep(time.Hour)
		f.expectState(factory.NotInstalled, true)

		f.server.Intercept(nil)
		time.Sleep(10 * time.Second)
		f.expectCalls("add a=1", "add b=1")
		f.expectState(factory.Watching, true)

		f.uninstall()
		time.Sleep(time.Hour)
		f.expectState(factory.NotInstalled, true)
		f.reload(selecting("water"))
		f.stop()
		f.start()
		f.expectCalls()
		f.expectLister("a=1", "b=1")

		f.server.Delete("b")
		f.server.Intercept(nil)
		f.waitForFresh()
		f.expectCalls("left b=1") // It is not among what the new selector gives.
	}, factory.For(&gardenv1.Cactus{}, factory.Optional()))
}

func TestAMissingKindCanBeMadeOptional(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.uninstall()
		f.factory.StartWithContext(f.Context())
		expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.within(time.Second)).Err, "CRD may be missing")
		f.expectState(factory.NotInstalled, false)
		f.reload(factory.Optional())
		if !f.informer.HasSynced() {
			f.Error("not synced")
		}
	})
}

func TestRemove(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.factory.Garden().V1().Greenhouses().Informer()
		f.sync()
		for range 2 {
			must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
		}
		if status := f.factory.InformerStatus(); len(status.Informers) != 1 || !status.Ready || f.server.OpenWatches() != 1 || !isClosed(shutdownChan(f.registration)) {
			f.Errorf("%d watches are open:\n%v", f.server.OpenWatches(), status)
		}
		f.server.Delete("b")
		f.expectCalls()
		f.expectLister("a=1", "b=1")

		f.lister = f.factory.Garden().V1().Cacti().Lister()
		f.start()
		f.expectLister("a=1")
		f.expectCalls()
		expectError(f.T, f.factory.Remove(f.Context(), nil), "the object is nil")
	})
}

func TestRemoveReleasesASyncWaitAndNamesAStuckHandler(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.uninstall()
		f.factory.StartWithContext(f.Context())
		waited := background(f.start)
		synctest.Wait()
		must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
		<-waited
	})
	bubble(t, func(f *fixture) {
		release := make(chan struct{})
		defer close(release)
		f.calls.Hook = func(string) { <-release }
		f.sync()
		expectError(f.T, f.factory.Remove(f.within(time.Second), &gardenv1.Cactus{}), "the handler of *v1.Cactus added at")
	})
}
