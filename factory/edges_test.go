package factory_test

import (
	"errors"
	"net/http"
	"path"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func isForForecasts(r apitest.Request) bool { return path.Base(r.URL.Path) == "forecasts" }

// Programs compare this version with that of their own write, to tell whether the store has it.
func TestTheStoresVersionIsNotThatOfADroppedNamespace(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Mute("desert")
		f.server.Put("a", 2)
		_, written := f.server.Snapshot()
		f.server.Put("east/c", 1)
		f.expectCalls("add east/c=1")

		f.reload(factory.WithNamespaces("desert"))
		f.expectLister("a=1", "b=1")
		if got, _ := strconv.Atoi(f.informer.GetStore().LastStoreSyncResourceVersion()); got >= written {
			f.Errorf("the store claims version %d, and lacks the write at %d", got, written)
		}
	}, factory.WithNamespaces("desert", "east"))
}

func TestRemoveLetsGoOfTheObjects(t *testing.T) {
	bubble(t, func(f *fixture) {
		other := externalversions.NewSharedInformerFactory(f.server.Clientset(), 0)
		defer other.Shutdown()
		stored := func() weak.Pointer[gardenv1.Cactus] {
			lister := other.Garden().V1().Cacti().Lister()
			other.StartWithContext(f.Context())
			must(f.T, other.WaitForCacheSyncWithContext(f.Context()).AsError())
			cactus, err := lister.Cacti(apitest.Namespace).Get("a")
			must(f.T, err)
			return weak.Make(cactus)
		}()
		// Remove then finds the run unfinished, as it nearly always does.
		func() {
			_, err := other.Garden().V1().Cacti().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { time.Sleep(time.Second) }})
			must(f.T, err)
		}()
		synctest.Wait()

		must(f.T, other.Remove(f.Context(), &gardenv1.Cactus{}))
		time.Sleep(time.Hour)
		for range 4 {
			runtime.GC()
		}
		if stored.Value() != nil {
			f.Error("the factory still holds the objects of the removed informer")
		}
	})
}

func TestStopReleasesAReloadThatAnIndexFunctionHoldsUp(t *testing.T) {
	bubble(t, func(f *fixture) {
		release := make(chan struct{})
		defer close(release)
		must(f.T, f.informer.AddIndexers(cache.Indexers{"stuck": func(obj any) ([]string, error) {
			if obj.(*gardenv1.Cactus).Namespace == "east" {
				<-release
			}
			return nil, nil
		}}))
		f.server.Put("east/c", 1)
		f.sync()

		ctx := f.within(time.Minute)
		done := background(func() { _ = f.factory.Reload(ctx, factory.WithNamespaces("east")) })
		time.Sleep(time.Hour)
		expectError(f.T, f.factory.Stop(f.within(time.Second)), "index function")
		time.Sleep(time.Hour)
		if !isClosed(done) {
			f.Error("Reload has outlived both its context and the run")
		}
	}, factory.WithNamespaces("desert"))
}

func TestAStockInformersLateHandlerMayRemoveItselfAndStopTheFactory(t *testing.T) {
	bubble(t, func(f *fixture) {
		inner := make(chan cache.SharedIndexInformer, 1)
		f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
			inner <- informer
			return informer
		})
		f.sync()
		informer, stopped := <-inner, make(chan error, 1)
		own := make(chan cache.ResourceEventHandlerRegistration, 1)
		registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) {
			stopped <- errors.Join(informer.RemoveEventHandler(<-own), f.factory.Stop(f.within(time.Minute)))
		}})
		must(f.T, err)
		own <- registration
		f.server.Delete("b")
		must(f.T, <-stopped)
	})
}

func TestAnIndexFunctionMayStopAStockInformerDuringItsFirstList(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(asItIs)
		stopped := make(chan error, 1)
		stop := sync.OnceFunc(func() { stopped <- f.factory.Stop(f.within(time.Minute)) })
		must(f.T, f.informer.AddIndexers(cache.Indexers{"x": func(any) ([]string, error) { stop(); return nil, nil }}))
		f.factory.StartWithContext(f.Context())
		must(f.T, <-stopped)
	})
}

// The new transform rejects a=5, so the last good version in the new stream's list is a=1.
func TestTheDeleteOfAnObjectThatAReloadSetAsideIsNotOlderThanItsLastUpdate(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.factory.Weather().V1().Forecasts().Informer()
		f.sync()
		release := f.holdBack(isForForecasts)
		done := background(func() {
			f.reload(factory.WithNamespaces("desert"), externalversions.WithTransform(func(obj any) (any, error) {
				if cactus, ok := obj.(*gardenv1.Cactus); ok && cactus.Spec.Water == 5 {
					return nil, errors.New("too wet")
				}
				return obj, nil
			}))
		})
		synctest.Wait()
		f.server.Put("a", 5)
		f.expectCalls("update a=1>5")
		f.server.Mute("")
		f.server.Delete("a")
		synctest.Wait()

		release()
		<-done
		f.expectCalls("delete a=5")
	}, factory.SetAsideBadObjects(true))
}

// The new stream lists, falls behind the old one, and then gets a 404.
func TestA404DuringTheCatchUpTakesNoObjectBack(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.factory.Weather().V1().Forecasts().Informer()
		f.sync()
		f.server.Mute("desert")
		release := f.holdBack(isForForecasts)
		done := background(func() { f.reload(factory.WithNamespaces("desert")) })
		synctest.Wait()
		f.server.Put("a", 2)
		f.server.Put("c", 1)
		f.expectCalls("update a=1>2", "add c=1")

		f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			if isForForecasts(r) {
				return nil, nil
			}
			return apitest.NotFound(), nil
		})
		release()
		<-done
		f.expectCalls()
		f.expectLister("a=2", "b=1", "c=1")
	}, factory.For(&gardenv1.Cactus{}, factory.Optional()))
}

func TestARepeatedReloadReturnsNilOnlyOnceTheOldScopeIsGone(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.stop()
		f.reload(factory.WithNamespaces("east"))
		defer f.holdBack(in("east"))()
		f.factory.StartWithContext(f.Context())
		if f.factory.Reload(f.within(time.Minute), factory.WithNamespaces("east")) == nil {
			f.expectLister()
		}
	}, factory.WithNamespaces("desert"))
}

// Here the index function reads a table that changes, as one that consults another lister does.
// After an Update, client-go keeps the key under the value that the function no longer gives.
func TestTheIndexerFollowsAChangedIndexFunction(t *testing.T) {
	for name, write := range map[string]func(cache.Indexer, any) error{
		"Update":  func(indexer cache.Indexer, obj any) error { return indexer.Update(obj) },
		"Replace": func(indexer cache.Indexer, obj any) error { return indexer.Replace([]any{obj}, "1") },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				indexer, owners := f.informer.GetIndexer(), []string{"ann", "bob"}
				must(f.T, indexer.AddIndexers(cache.Indexers{"owner": func(any) ([]string, error) { return owners, nil }}))
				cactus := &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: apitest.Namespace, Name: "a"}}
				must(f.T, indexer.Add(cactus))
				owners[1] = "cy"
				must(f.T, write(indexer, cactus.DeepCopy()))
				apitest.Equal(f.T, "index values", slices.Sorted(slices.Values(indexer.ListIndexFuncValues("owner"))), "ann", "cy")
			})
		})
	}
}
