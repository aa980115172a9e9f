package factory_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestEachViewHasItsOwnIndexes(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		var calls atomic.Int32
		first, second := f.term(), f.term()
		must(f.T, first.informer.GetIndexer().AddIndexers(cache.Indexers{"x": func(obj any) ([]string, error) {
			calls.Add(1)
			return waterOf(obj)
		}}))
		if _, shared := second.informer.GetIndexer().GetIndexers()["x"]; shared {
			f.Error("a controller that looks before it adds would lean on another view's index")
		}
		must(f.T, second.informer.AddIndexers(cache.Indexers{"x": func(any) ([]string, error) { return []string{"all"}, nil }}))
		expectError(f.T, second.informer.AddIndexers(cache.Indexers{"x": waterOf}), "indexer conflict")
		expect := func(v term, value string, want ...string) {
			f.Helper()
			got, err := v.informer.GetIndexer().IndexKeys("x", value)
			must(f.T, err)
			apitest.Equal(f.T, "the index", got, want...)
		}
		expect(first, "1", "desert/a", "desert/b")

		// A list that waits for its cut-over has values for the index that is about to go.
		f.server.Put("east/c", 7)
		must(f.T, f.factory.Reload(f.Context(), factory.WithNamespaces(apitest.Namespace)))
		release := f.holdBack(in("west"))
		reloaded := background(func() { f.reload(factory.WithNamespaces(apitest.Namespace, "east", "west")) })
		synctest.Wait()
		first.end()
		synctest.Wait()
		before := calls.Load()
		release()
		<-reloaded
		expect(second, "all", "desert/a", "desert/b", "east/c")
		expect(first, "1", "desert/a", "desert/b") // A worker may be finishing its last item.
		if f.server.Put("a", 2); f.status().Objects != 3 || calls.Load() != before {
			f.Error("the function of a view that has ended is in use")
		}
	})
}

func TestAViewsTransformReplacesThatOfTheViewBefore(t *testing.T) {
	for _, throughStandby := range []bool{false, true} {
		onlyViews(t, func(f *fixture) {
			var lastUsed atomic.Int32
			adding := func(water int32) cache.TransformFunc {
				return func(obj any) (any, error) {
					lastUsed.Store(water)
					obj.(*gardenv1.Cactus).Spec.Water += water
					return obj, nil
				}
			}
			next := func(transform cache.TransformFunc, want ...string) {
				f.Helper()
				v := f.term()
				defer v.end()
				if transform != nil {
					must(f.T, v.informer.SetTransform(transform))
				}
				v.start()
				v.expectCallsInAnyOrder(want...)
				expectError(f.T, v.informer.SetTransform(transform), "already started")
				if throughStandby {
					f.factory.Garden().V1().Cacti().Informer()
					f.start()
				}
			}
			ten := adding(10)
			next(ten, "list a=11", "list b=11")
			f.server.TakeRequests()
			next(ten, "list a=11", "list b=11")
			f.expectNoList()
			next(adding(20), "list a=21", "list b=21")
			lastUsed.Store(0)
			next(nil, "list a=1", "list b=1")
			if lastUsed.Load() != 0 {
				f.Error("the transform of a view that has ended is in use")
			}
		})
	}
}

func TestAFactoryThatStartsDropsTheTransformOfAViewThatHasEnded(t *testing.T) {
	onlyViews(t, func(f *fixture) {
		v := f.term()
		must(f.T, v.informer.SetTransform(func(obj any) (any, error) {
			obj.(*gardenv1.Cactus).Spec.Water = 7
			return obj, nil
		}))
		v.start()
		v.expectLister("a=7", "b=7")
		v.end()
		f.lister = f.factory.Garden().V1().Cacti().Lister()
		f.start()
		f.expectLister("a=1", "b=1")
	})
}

func TestAViewCannotTransformWhatOthersAreReading(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		expectError(f.T, f.term().informer.SetTransform(func(obj any) (any, error) { return obj, nil }), "already started", "WithTransform")
	})
}

func TestAViewsErrorHandlerEndsWithIt(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		var calls [2]atomic.Int32
		for n := range calls {
			v := f.term()
			must(f.T, v.informer.SetWatchErrorHandler(func(*cache.Reflector, error) { calls[n].Add(1) }))
			v.factory.Start(v.ctx.Done())
			before := calls[0].Load()
			f.refuse(forbidden)
			f.server.Disconnect()
			time.Sleep(2 * time.Minute)
			if v.end(); calls[n].Load() == 0 || (n > 0 && calls[0].Load() != before) {
				f.Errorf("in view %d the handlers had %d and %d calls", n, calls[0].Load(), calls[1].Load())
			}
		}
	})
}

func TestAViewsHandlerMayAskForAShorterResync(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		v, often := f.term(), &apitest.Recorder{}
		_, err := v.informer.AddEventHandlerWithResyncPeriod(often, time.Minute)
		must(f.T, err)
		v.sync()
		often.Take()
		time.Sleep(time.Minute + time.Second)
		if synctest.Wait(); len(often.Take()) != 2 {
			f.Error("a handler that was added before the start did not get its own period")
		}
	}, factory.WithResync(time.Hour))
}
