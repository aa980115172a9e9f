package factory_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// useStock replaces the fixture's informer with client-go's, and returns the count
// of the constructor's calls.
func (f *fixture) useStock(edit func(cache.SharedIndexInformer) cache.SharedIndexInformer) *atomic.Int32 {
	must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
	calls := new(atomic.Int32)
	f.informer = f.factory.InformerFor(&gardenv1.Cactus{}, func(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
		calls.Add(1)
		return edit(stockCacti(client, resync))
	})
	f.lister, f.registration = f.factory.Garden().V1().Cacti().Lister(), f.handle(f.calls)
	return calls
}

func asItIs(informer cache.SharedIndexInformer) cache.SharedIndexInformer { return informer }

func TestAStockInformerSurvivesARestart(t *testing.T) {
	bubble(t, func(f *fixture) {
		constructed := f.useStock(asItIs)
		f.server.Put("c", 1)
		f.start()
		f.expectCalls("list a=1", "list b=1", "list c=1")
		f.expectState(factory.Watching, true)
		if constructed.Load() != 1 {
			f.Errorf("constructed %d times before the restart", constructed.Load())
		}

		f.stop()
		f.server.Put("a", 2)
		f.server.Delete("b")
		f.start()
		f.expectLister("a=2", "c=1")
		f.expectCalls("tombstone b=1", "update a=1>2")
		f.server.Delete("c")
		f.waitForFresh()
		if indexed, err := f.informer.GetIndexer().IndexKeys(cache.NamespaceIndex, apitest.Namespace); err != nil || len(indexed) != 1 {
			f.Errorf("the index has %v: %v", indexed, err)
		}
		f.expectCalls("delete c=1")
	})
}

func TestAStockInformerFollowsAReload(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
			must(f.T, informer.SetTransform(withTens(1)))
			return informer
		})
		f.sync()
		f.reload(factory.WithNamespaces("east"))
		f.expectRequests()

		f.acceptOnly("new")
		expectError(f.T, f.factory.Reload(f.Context(), externalversions.WithClient(f.clientWith("wrong"))), "credentials")
		f.reload(externalversions.WithClient(f.clientWith("new")))
		f.server.Disconnect()
		f.server.Put("a", 2)
		time.Sleep(time.Minute)
		f.expectCalls("update a=11>12")
		f.reload(externalversions.WithTransform(withTens(2)))
		f.expectLister("a=22", "b=21")
	})
}

func TestAStockInformersOwnHandlerMayStopTheFactory(t *testing.T) {
	bubble(t, func(f *fixture) {
		stopped := make(chan error, 1)
		f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
			_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { stopped <- f.factory.Stop(f.Context()) }})
			must(f.T, err)
			return informer
		})
		f.start()
		f.server.Delete("b")
		must(f.T, <-stopped)
		f.expectState(factory.Stopped, false)
	})
}

func TestAStockInformerSaysWhyItCannotSync(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(asItIs)
		f.refuse(forbidden)
		f.factory.StartWithContext(f.Context())
		expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.within(time.Second)).Err, "failed to list *v1.Cactus", "no role")
	})
}

func TestAConstructorThatReturnsASpentInformer(t *testing.T) {
	bubble(t, func(f *fixture) {
		var only cache.SharedIndexInformer
		f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
			if only == nil {
				only = informer
			}
			return only
		})
		f.sync()
		f.stop()
		f.factory.StartWithContext(f.Context())
		expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.Context()).Err, "did not return a new informer")
		synctest.Wait()
		f.expectState(factory.Failed, false)
		f.expectLister("a=1", "b=1")
	})
}

// Such a handler's goroutine descends from whoever added it, and not from the factory's.
func TestAHandlerAddedLateToAStockInformerMayStopTheFactory(t *testing.T) {
	bubble(t, func(f *fixture) {
		inner := make(chan cache.SharedIndexInformer, 1)
		f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
			inner <- informer
			return informer
		})
		f.sync()
		stopped := make(chan error, 1)
		_, err := (<-inner).AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { stopped <- f.factory.Stop(f.within(time.Minute)) }})
		must(f.T, err)
		f.server.Delete("b")
		must(f.T, <-stopped)
	})
}

func stockCacti(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
	return cache.NewSharedIndexInformer(apitest.ListWatch(client), &gardenv1.Cactus{}, resync, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
}
