package informer_test

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func byWater(obj any) ([]string, error) {
	return []string{fmt.Sprint(obj.(*gardenv1.Cactus).Spec.Water), "any"}, nil
}

func tenfold(obj any) (any, error) {
	obj.(*gardenv1.Cactus).Spec.Water *= 10
	return obj, nil
}

func TestKeysAndReads(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		src.items = append(src.items, gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: "wild"}})
		store := s.GetStore()
		s.run()
		apitest.Equal(s.T, "keys", s.keys(), "desert/a", "wild")
		stored, _, _ := store.GetByKey("desert/a")
		for _, query := range []any{cactus("a", 9), cache.ExplicitKey("desert/a"), cache.DeletedFinalStateUnknown{Key: "desert/a"}} {
			got, found, err := store.Get(query)
			s.expect(fmt.Sprintf("by %T", query), got == stored, found, err == nil)
		}
		got, found, err := store.GetByKey("a")
		s.expect("a miss", got == nil, !found, err == nil)

		clear(store.List())
		s.expect("each read has its own slice", slices.Contains(store.List(), stored))
		src.expire()
		s.expect("after a relist", s.GetStore() == store, len(store.List()) == 2)
	})
}

func TestWritesToTheStoreTellNobody(t *testing.T) {
	both(t, func(s *subject) {
		src, calls := s.watching()
		must(s.T, errors.Join(s.GetStore().Add(cactus("b", 1)), s.GetStore().Update(cactus("b", 2)), s.GetStore().Delete(cactus("a", 1))))
		calls.Expect(s.T)
		src.send(watch.Added, at("6", "b", 3))
		src.send(watch.Modified, at("7", "a", 2))
		calls.Expect(s.T, "update b=2>3", "add a=2")
	})
}

func TestIndexQueries(t *testing.T) {
	both(t, func(s *subject) {
		index := s.GetIndexer()
		must(s.T, s.AddIndexers(cache.Indexers{"water": byWater}))
		expectError(s.T, s.AddIndexers(cache.Indexers{"water": byWater, "other": byWater}), "indexer conflict")
		s.server.Put("b", 2)
		s.run()

		_, err := index.ByIndex("other", "1")
		expectError(s.T, err, "other does not exist")
		none, err := index.ByIndex("water", "9")
		s.expect("an unknown value", len(none) == 0, err == nil)
		once, err := index.Index("water", cactus("x", 1))
		s.expect("an object under two values", len(once) == 2, err == nil)

		s.server.Delete("a")
		synctest.Wait()
		apitest.Equal(s.T, "values", slices.Sorted(slices.Values(index.ListIndexFuncValues("water"))), "2", "any")
	})
}

func TestOneSurvivorDoesNotPinItsList(t *testing.T) {
	both(t, func(s *subject) {
		var items weak.Pointer[gardenv1.Cactus]
		s.listing().page = func(metav1.ListOptions) (runtime.Object, error) {
			list := &gardenv1.CactusList{Items: []gardenv1.Cactus{*cactus("a", 1), *cactus("b", 1)}}
			items = weak.Make(&list.Items[0])
			return list, nil
		}
		s.run()
		goruntime.GC()
		s.expect("after a collection", items.Value() == nil, len(s.keys()) == 2)
	})
}

func TestBookmarksMoveBothVersionsAndReachNoHandler(t *testing.T) {
	both(t, func(s *subject) {
		src, calls := s.watching()
		for n, kind := range []watch.EventType{watch.Added, watch.Modified, watch.Bookmark, watch.Deleted, watch.Bookmark} {
			version := fmt.Sprint(6 + n)
			src.send(kind, at(version, "b", 1))
			apitest.Equal(s.T, "versions after "+string(kind), []string{s.LastSyncResourceVersion(), s.GetStore().LastStoreSyncResourceVersion()}, version, version)
		}
		calls.Expect(s.T, "add b=1", "update b=1>1", "delete b=1")
		must(s.T, s.GetStore().Delete(cache.DeletedFinalStateUnknown{Key: "desert/a", Obj: at("5", "a", 1)}))
		s.expect("after a tombstone", s.GetStore().LastStoreSyncResourceVersion() == "10")
	})
}

func TestANilTransformClearsTheLast(t *testing.T) {
	both(t, func(s *subject) {
		must(s.T, errors.Join(s.SetTransform(tenfold), s.SetTransform(nil)))
		calls, _ := s.record()
		s.run()
		calls.Expect(s.T, "list a=1")
	})
}

func TestWhatATransformRunsOn(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		s.SharedIndexInformer = s.construct(src, &gardenv1.Cactus{}, 10*time.Second, cache.Indexers{"water": byWater})
		var seen []string // It has no lock, since calls never overlap.
		must(s.T, s.SetTransform(func(obj any) (any, error) {
			seen = append(seen, obj.(metav1.Object).GetResourceVersion())
			return tenfold(obj)
		}))
		calls, _ := s.record()
		s.run()
		src.send(watch.Added, at("6", "b", 1))
		src.send(watch.Modified, at("7", "b", 2))
		src.send(watch.Deleted, at("8", "b", 2))
		src.send(watch.Bookmark, at("9", "", 0))
		s.record()
		time.Sleep(11 * time.Second)
		apitest.Equal(s.T, "index values", slices.Sorted(slices.Values(s.GetIndexer().ListIndexFuncValues("water"))), "10", "any")
		src.items = nil
		src.expire()
		calls.Expect(s.T, "list a=10", "add b=10", "update b=10>20", "delete b=20", "update a=10>10", "tombstone a=10")
		apitest.Equal(s.T, "transformed", seen, "5", "6", "7", "8")
	})
}

func TestATransformThatFailsOnAListItemFailsTheList(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		src.items = append(src.items, *at("4", "b", 1))
		failures := 1
		must(s.T, s.SetTransform(func(obj any) (any, error) {
			if obj.(metav1.Object).GetName() == "b" && failures > 0 {
				failures--
				return nil, errors.New("too wet")
			}
			return obj, nil
		}))
		errs := s.reported()
		s.run()
		s.expect("at first", strings.Contains(fmt.Sprint(errs()), "too wet"), !s.HasSynced(), len(s.keys()) == 0)
		time.Sleep(2 * time.Second)
		s.expect("after the back-off", len(errs()) == 0, s.HasSynced(), len(s.keys()) == 2)
	})
}
