package controllerruntime_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// A predicate that drops resyncs leaves a Secret unread until it changes.
func TestHandlersHearOfAChangeLongAfterTheLastRead(t *testing.T) {
	objects, _ := representations()
	for _, watched := range objects {
		t.Run(fmt.Sprintf("%T", watched), func(t *testing.T) {
			inGarden(t, func(g *garden) {
				c, _ := g.onDemand(cache.Options{SyncPeriod: new(time.Minute)})
				var heard journal
				g.handle(c, watched, toolscache.ResourceEventHandlerFuncs{
					AddFunc: func(obj any) { heard.add("add " + obj.(client.Object).GetName()) },
					UpdateFunc: func(old, obj any) {
						if old.(client.Object).GetResourceVersion() != obj.(client.Object).GetResourceVersion() {
							heard.add("update " + obj.(client.Object).GetName())
						}
					},
				})
				g.expectWater(c, "a/one", 1)
				g.expectNotFound(g.get(c, "a/late"))
				heard.expect(g, "add one")
				settle(10 * time.Minute)
				g.server.Put("a/one", 11)
				heard.expect(g, "update one")
				g.server.Put("a/late", 5)
				heard.expect(g, "add late")
			})
		})
	}
}

func TestUnreadWatchesMakeRoomOldestFirst(t *testing.T) {
	controllerruntime.SetRoomForUnread(t, 2, 1)
	inGarden(t, func(g *garden) {
		c, _ := g.onDemand(cache.Options{SyncPeriod: new(time.Minute)})
		objects, _ := representations()
		g.handle(c, objects[2], toolscache.ResourceEventHandlerFuncs{})
		for _, name := range []string{"a/absent", "a/one", "a/two", "b/one"} {
			must(g.T, client.IgnoreNotFound(g.get(c, name)))
			settle(time.Second)
		}
		settle(10 * time.Minute)
		g.expectWatches(4) // Two names, in two representations.
		g.server.TakeRequests()
		g.expectWater(c, "a/two", 2)
		g.expectWater(c, "b/one", 1)
		g.expectRequests()
	})
}

func TestNamesInADroppedNamespaceTakeNoRoom(t *testing.T) {
	controllerruntime.SetRoomForUnread(t, 2, 0)
	inGarden(t, func(g *garden) {
		c, informers := g.onDemand(cache.Options{SyncPeriod: new(time.Minute)}, factory.WithNamespaces("a", "b"))
		g.handle(c, &gardenv1.Cactus{}, toolscache.ResourceEventHandlerFuncs{})
		for _, name := range []string{"a/one", "b/one", "b/two"} {
			must(g.T, g.get(c, name))
		}
		must(g.T, informers.Reload(g.Context(), factory.WithNamespaces("a")))
		settle(10 * time.Minute)
		g.expectWatches(1)
	})
}

func TestAnUnreadWatchThatTellsNobodyAnythingEnds(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.onDemand(cache.Options{SyncPeriod: new(time.Minute)})
		must(g.T, c.IndexField(g.Context(), &gardenv1.Cactus{}, "none", func(client.Object) []string { return nil }))
		g.expectWater(c, "a/one", 1)
		settle(3 * time.Minute)
		g.expectWatches(0)

		g.handle(c, &gardenv1.Cactus{}, toolscache.ResourceEventHandlerFuncs{})
		g.forbid(named("two"))
		g.expectError(g.get(c, "a/two"), "no role")
		settle(3 * time.Minute)
		g.server.TakeRequests()
		settle(10 * time.Minute)
		g.expectRequests()
	})
}

func TestAnUnreadWatchEndsAndIsNoDeletion(t *testing.T) {
	controllerruntime.SetRoomForUnread(t, 0, 0)
	inGarden(t, func(g *garden) {
		c, _ := g.onDemand(cache.Options{SyncPeriod: new(time.Hour)})
		var deletes atomic.Int32
		g.handle(c, &gardenv1.Cactus{}, toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { deletes.Add(1) }})
		g.expectWater(c, "a/one", 1)
		g.expectWater(c, "a/two", 2)
		settle(119 * time.Minute)
		g.expectWatches(2)
		g.expectWater(c, "a/two", 2)
		settle(3 * time.Minute)
		g.expectWatches(1)
		if objects := informersOf(c).InformerStatus().Informers[0].Objects; objects != 1 || deletes.Load() != 0 {
			g.Errorf("%d objects are stored, and handlers have had %d deletes", objects, deletes.Load())
		}
		g.server.Delete("a/one")
		g.expectNotFound(g.get(c, "a/one"))
		settle(3 * time.Hour)
		g.server.Put("a/two", 22)
		g.expectWater(c, "a/two", 22)

		never, _ := g.onDemand(cache.Options{SyncPeriod: new(time.Duration(0))})
		g.expectWater(never, "b/one", 1)
		settle(48 * time.Hour)
		g.expectWatches(1)
	})
}

func TestOnDemandRefusesANamePastItsLimit(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.onDemand(cache.Options{DefaultNamespaces: inNamespaces("a", "b")})
		g.expectWater(c, "a/one", 1)
		for n := range 4999 {
			g.expectNotFound(g.get(c, fmt.Sprint("b/absent-", n)))
		}
		g.expectError(g.get(c, "a/two"), "a/two", "OnDemand watches 5000 names")
		g.expectWater(c, "a/one", 1)
		must(g.T, informers.Reload(g.Context(), factory.WithNamespaces("a")))
		g.expectWatches(1)
		g.expectWater(c, "a/two", 2)
	})
}

func TestAWatchDoesNotExpireIntoAnEarlierVersion(t *testing.T) {
	controllerruntime.SetRoomForUnread(t, 0, 0)
	inGarden(t, func(g *garden) {
		c, _ := g.onDemand(cache.Options{DefaultLabelSelector: odd, SyncPeriod: new(time.Minute)})
		var seen journal
		g.handle(c, &gardenv1.Cactus{}, toolscache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
			if cactus := obj.(*gardenv1.Cactus); cactus.Name == "two" {
				seen.add(fmt.Sprint(cactus.Spec.Water))
			}
		}})
		g.server.Mute("")
		g.server.Put("a/two", 3)
		g.server.Put("a/two", 4)
		g.expectWater(c, "a/two", 4)
		settle(4 * time.Minute)
		g.server.Mute()
		settle(time.Minute)
		seen.expect(g, "4")
		g.expectWatches(1)
	})
}
