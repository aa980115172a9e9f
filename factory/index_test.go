package factory_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// byWater cannot index a cactus whose water is 13.
var byWater = cache.Indexers{"water": func(obj any) ([]string, error) {
	if water := obj.(*gardenv1.Cactus).Spec.Water; water != 13 {
		return []string{fmt.Sprint(water)}, nil
	}
	return nil, errors.New("unlucky")
}}

func (f *fixture) expectIndex(value string, keys ...string) {
	f.Helper()
	got, err := f.informer.GetIndexer().IndexKeys("water", value)
	must(f.T, err)
	apitest.Equal(f.T, "index", got, keys...)
}

func TestAnObjectThatCannotBeIndexedFailsTheSyncByName(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.informer.AddIndexers(byWater))
		f.server.Put("b", 13)
		f.factory.StartWithContext(f.Context())
		expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.within(time.Minute)).Err, `index desert/b by "water": unlucky`)
		f.expectLister()

		f.server.Put("b", 2)
		f.sync()
		f.server.Put("a", 13)
		f.server.Put("b", 3)
		time.Sleep(time.Minute)
		f.expectState(factory.Retrying, false)
		f.expectLister("a=1", "b=2")
		f.server.Delete("a")
		time.Sleep(time.Minute)
		f.expectCalls("tombstone a=1", "update b=2>3")
		f.expectIndex("3", "desert/b")
	})
}

func TestAnObjectThatCannotBeIndexedMayBeSetAside(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.informer.AddIndexers(byWater))
		f.server.Put("b", 13)
		f.sync()
		f.server.Put("a", 13)
		f.expectSetAside("desert/a", "desert/b")
		f.expectIndex("1", "desert/a")
		f.server.Delete("a")
		f.server.Delete("b")
		f.expectCalls("delete a=1")
		f.expectSetAside()
		f.expectIndex("1")
	}, factory.SetAsideBadObjects(true))
}

func TestTheIndexerRefusesWhatItCannotIndex(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("b", 13)
		f.sync()
		indexer := f.informer.GetIndexer()
		expectError(f.T, f.informer.AddIndexers(byWater), "desert/b", "unlucky")
		must(f.T, indexer.Delete(cactus("b", 13)))
		must(f.T, f.informer.AddIndexers(byWater))
		expectError(f.T, indexer.Update(cactus("a", 13)), "desert/a", "unlucky")
		expectError(f.T, indexer.Replace([]any{cactus("c", 13)}, ""), "desert/c", "unlucky")
		f.expectLister("a=1")
		f.expectIndex("1", "desert/a")
	})
}

// A fake panics once 100 events are waiting in its channel.
func TestASlowIndexFunctionDoesNotOverflowAFake(t *testing.T) {
	onFake(t, unwrapped, func(f *fixture, client fakeCacti) {
		must(f.T, f.informer.AddIndexers(cache.Indexers{"slow": func(any) ([]string, error) {
			time.Sleep(10 * time.Millisecond)
			return nil, nil
		}}))
		f.sync()
		for n := range 300 {
			client.create(fmt.Sprint(n))
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Minute)
		if got := f.status().Objects; got != 302 {
			t.Errorf("got %d objects, want 302", got)
		}
	})
}
