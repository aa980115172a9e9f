package factory_test

import (
	"context"
	"strings"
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

// ownType is a wrapper of the program's, which no factory can take over.
type ownType struct{ cache.SharedIndexInformer }

func inOwnType(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
	return ownType{informer}
}

func TestWhatAProgramKeepsFromItsConstructorWorks(t *testing.T) {
	// Each keeps something, and returns whether that shows a sync.
	for name, keep := range map[string]func(cache.SharedIndexInformer) func() bool{
		"the informer": func(i cache.SharedIndexInformer) func() bool { return i.HasSynced },
		"its store": func(i cache.SharedIndexInformer) func() bool {
			store := i.GetStore()
			return func() bool { return len(store.List()) == 2 }
		},
		"a registration": func(i cache.SharedIndexInformer) func() bool {
			registration, _ := i.AddEventHandler(cache.ResourceEventHandlerFuncs{})
			return registration.HasSynced
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				var synced func() bool
				f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
					must(f.T, informer.SetTransform(withTens(1)))
					synced = keep(informer)
					return informer
				})
				f.sync()
				f.expectLister("a=11", "b=11")
				if !synced() || !strings.Contains(f.status().RunsOnClientGo, "keeps a reference") {
					f.Errorf("it shows a sync: %t, and the status is %+v", synced(), f.status())
				}
			})
		})
	}
}

func TestAWrapperRunsAsOnClientGo(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(inOwnType)
		if _, ok := f.informer.(ownType); !ok {
			f.Errorf("InformerFor returned a %T", f.informer)
		}
		f.sync()
		f.server.Put("a", 2)
		f.expectCalls("update a=11>12")
		f.expectState(factory.Unknown, true)
		if status := f.factory.InformerStatus(); status.Informers[0].Objects != 2 || !strings.Contains(status.String(), "returns a type of its own") {
			f.Errorf("the status is\n%v", status)
		}
		f.reload(factory.WithNamespaces("east"))
		f.expectRequests()
	}, externalversions.WithTransform(withTens(1)))
}

func TestAWrapperRefusesWhatItCannotDoByName(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(inOwnType)
		f.sync()
		for want, option := range map[string]factory.Option{
			"WithFilter cannot apply":     thirsty,
			"KeepFields cannot apply":     factory.KeepFields("spec"),
			"transform cannot change":     externalversions.WithTransform(withTens(1)),
			"cannot take another client":  externalversions.WithClient(f.server.Clientset()),
			"it cannot list or run again": factory.Relist(),
		} {
			expectError(f.T, f.factory.Reload(f.within(time.Hour), option), want, "returns a type of its own")
		}
		expectError(f.T, f.factory.WaitForFresh(f.within(time.Hour)), "cannot be proved fresh")
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")

		f.stop()
		f.factory.StartWithContext(f.Context())
		synctest.Wait()
		expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.Context()).Err, "cannot list or run again")
		f.expectState(factory.Failed, false)
		f.expectLister("a=2", "b=1")
	})
}

func TestAWrappersHandlerMayStopTheFactory(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(inOwnType)
		f.sync()
		stopped := make(chan error, 1)
		f.handle(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { stopped <- f.factory.Stop(f.within(time.Minute)) }})
		f.server.Delete("b")
		must(f.T, <-stopped)
		f.expectState(factory.Stopped, false)
	})
}

func TestEachViewGetsANewWrapper(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
		for water := range int32(3) {
			f.server.Put("a", water)
			term, end := context.WithCancel(f.Context())
			view := f.factory.View(term)
			informer := view.InformerFor(&gardenv1.Cactus{}, func(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
				return ownType{stockCacti(client, resync)}
			})
			view.StartWithContext(term)
			must(f.T, view.WaitForCacheSyncWithContext(f.within(time.Hour)).AsError())
			if a, _, _ := informer.GetStore().GetByKey(apitest.Namespace + "/a"); a == nil || a.(*gardenv1.Cactus).Spec.Water != water {
				f.Errorf("in term %d the store has %v", water, a)
			}
			end()
		}
	})
}

func wrappedCacti(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
	return ownType{stockCacti(client, resync)}
}

// An accessor asks for its informer at each call, as a worker may do after the stop. An empty store would say that all is deleted.
func TestAViewKeepsItsWrapperAfterTheStop(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
		view := f.factory.View(f.Context())
		own := view.InformerFor(&gardenv1.Cactus{}, wrappedCacti)
		run, stop := context.WithCancel(f.Context())
		view.StartWithContext(run)
		must(f.T, view.WaitForCacheSyncWithContext(f.within(time.Hour)).AsError())
		stop()
		synctest.Wait()
		if view.InformerFor(&gardenv1.Cactus{}, wrappedCacti) != own {
			f.Error("after the stop, the view has another informer")
		}
		if f.factory.View(f.Context()).InformerFor(&gardenv1.Cactus{}, wrappedCacti) == own {
			f.Error("the next view has the one that has stopped")
		}
		if view.InformerFor(&gardenv1.Cactus{}, wrappedCacti) != own {
			f.Error("the view has the informer of the next")
		}
	})
}

func TestAViewSharesTheFactorysWrapperUntilThatIsRemoved(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(inOwnType)
		f.sync()
		view := f.factory.View(f.Context())
		if view.InformerFor(&gardenv1.Cactus{}, wrappedCacti) != f.informer {
			f.Error("the view has another informer")
		}
		view.StartWithContext(f.Context())
		must(f.T, view.WaitForCacheSyncWithContext(f.within(time.Hour)).AsError())
		must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
		if view.InformerFor(&gardenv1.Cactus{}, wrappedCacti) == f.informer {
			f.Error("the view has the one that was removed")
		}
	})
}
