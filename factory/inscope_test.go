package factory_test

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func expectScope(t *testing.T, i cache.SharedInformer, want map[string]bool) {
	t.Helper()
	synctest.Wait()
	for key, inScope := range want {
		if informer.InScope(i, key) != inScope {
			t.Errorf("InScope(%q) is %t", key, !inScope)
		}
	}
}

func (f *fixture) expectScope(want map[string]bool) {
	f.Helper()
	expectScope(f.T, f.informer, want)
}

func TestAKeyIsInScopeWhileItsNamespaceIsServed(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.expectScope(map[string]bool{"desert/a": false, "desert/none": false})
		f.sync()
		f.server.Delete("b")
		f.expectScope(map[string]bool{"desert/a": true, "desert/b": true, "desert/none": true, "east/c": false, "a": false, "": false})
		f.expectRequests()

		release := f.holdBack(in("east"))
		reloaded := background(func() { f.reload(factory.WithOptionalNamespaces("east")) })
		f.expectScope(map[string]bool{"desert/b": true, "east/c": false})
		release()
		<-reloaded
		f.expectScope(map[string]bool{"desert/a": false, "desert/b": false, "east/c": true})

		time.Sleep(time.Minute)
		f.revoke("east")
		f.server.Disconnect()
		f.expectScope(map[string]bool{"east/c": false})
		f.revoke()
		f.waitForFresh()
		f.expectScope(map[string]bool{"east/c": true})
	}, factory.WithOptionalNamespaces(apitest.Namespace))
}

func TestARevokedNamespaceStaysOutOfScopeUntilItIsReadAgain(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.revoke(apitest.Namespace)
		f.server.Disconnect()
		f.server.Put("c", 1)
		time.Sleep(time.Minute)
		f.stop()
		release := f.holdBack(in(apitest.Namespace))
		f.factory.StartWithContext(f.Context())
		f.expectScope(map[string]bool{"desert/c": false})
		release()
		f.expectScope(map[string]bool{"desert/c": true})
	}, factory.WithOptionalNamespaces(apitest.Namespace))
}

func TestANamespaceIsInScopeAsSoonAsHandlersHearOfIt(t *testing.T) {
	for name, grant := range map[string]func(*fixture){
		"while its watch opens": func(f *fixture) { f.holdBack(func(r apitest.Request) bool { return r.Verb() == apitest.Watch }) },
		"if it is only polled":  func(f *fixture) { f.refuse(forbidden, apitest.Watch, apitest.StreamedList) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.server.SetHabits(apitest.Habits{NoStreamedLists: true})
				f.revoke(apitest.Namespace)
				f.sync()
				time.Sleep(time.Hour)
				grant(f)
				f.waitForFresh()
				f.expectCalls("add a=1", "add b=1")
				f.expectScope(map[string]bool{"desert/a": true, "desert/none": true})
				must(f.T, informer.WaitForWrite(f.within(time.Second), f.informer, f.server.Get("a")))
				if !f.status().Ready {
					f.Error("the informer is not ready")
				}
			}, factory.WithOptionalNamespaces(apitest.Namespace))
		})
	}
}

func TestAKeyThatAReloadTookOutIsOutOfScopeUntilItComesBack(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("b", 2)
		f.sync()
		f.reload(selecting("water=odd"))
		f.reload(factory.Relist())
		f.expectScope(map[string]bool{"desert/a": true, "desert/b": false, "desert/none": true})
		f.server.Put("b", 1)
		f.server.Delete("b")
		f.expectScope(map[string]bool{"desert/b": true})

		other := apitest.New()
		other.Host = "http://other.invalid"
		f.reload(externalversions.WithClient(other.Clientset()))
		f.expectScope(map[string]bool{"desert/a": false})
	})
}

func TestAFilteredKeyIsInScopeOnceItHasBeenDeleted(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.expectScope(map[string]bool{"desert/a": false, "desert/none": true})
		f.server.Delete("a")
		f.expectScope(map[string]bool{"desert/a": true, "desert/b": false})
		f.expectCalls()
	}, factory.WithFilter(isEven))
}

func TestAShardVouchesOnlyForItsOwnKeys(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.expectScope(map[string]bool{"desert/a": true, "desert/b": false, "desert/none": false})
		f.server.Delete("a")
		f.server.Delete("b")
		f.expectScope(map[string]bool{"desert/a": true, "desert/b": false})

		f.reload(factory.WithShard(0, 3, factory.ByNamespace))
		f.expectScope(map[string]bool{"desert/none": true, "east/none": false})
	}, inShard(shardA))
}

func TestWhatCannotBeReadIsOutOfScope(t *testing.T) {
	bubble(t, func(f *fixture) {
		rewrite(f.server, `"water":13`, `"water":"x"`)
		f.server.Put("c", 13)
		f.sync()
		f.expectScope(map[string]bool{"desert/c": false, "desert/none": true})
		f.server.Uninstall()
		time.Sleep(time.Minute)
		f.expectScope(map[string]bool{"desert/none": false})
	}, factory.SetAsideBadObjects(true), factory.Optional())
}

func TestAnInformerThatIsNotOursIsRefusedByName(t *testing.T) {
	bubble(t, func(f *fixture) {
		stock := cache.NewSharedInformer(apitest.ListWatch(f.server.Clientset()), &gardenv1.Cactus{}, 0)
		for name, i := range map[string]cache.SharedInformer{"*cache.sharedIndexInformer": stock, "<nil>": nil} {
			expectScope(f.T, i, map[string]bool{"desert/a": false})
			expectError(f.T, informer.WaitForWrite(f.Context(), i, f.server.Get("a")), "wait for a write: the informer is a "+name+", and not one of safeinformer's")
			expectError(f.T, informer.WaitForDelete(f.Context(), i, f.server.Get("a")), "wait for a deletion: the informer is a "+name)
		}
		f.expectRequests()
	})
}
