package factory_test

import (
	"fmt"
	"reflect"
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

func TestRestartResumesWithoutAList(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.informer.AddIndexers(cache.Indexers{"water": func(obj any) ([]string, error) {
			return []string{fmt.Sprint(obj.(*gardenv1.Cactus).Spec.Water)}, nil
		}}))
		f.start()
		f.expectCalls("list a=1", "list b=1")
		f.expectRequests(apitest.StreamedList)

		f.stop()
		if !f.informer.IsStopped() || !f.informer.HasSynced() || f.server.OpenWatches() != 0 {
			f.Errorf("after Stop: IsStopped=%v HasSynced=%v watches=%d", f.informer.IsStopped(), f.informer.HasSynced(), f.server.OpenWatches())
		}
		f.server.Put("a", 2)
		f.server.Delete("b")
		f.server.Put("c", 2)
		f.expectCalls()
		f.expectLister("a=1", "b=1")

		f.start()
		f.expectLister("a=2", "c=2")
		f.expectCalls("update a=1>2", "delete b=1", "add c=2")
		f.expectRequests(apitest.Watch, apitest.Metadata)
		keys, err := f.informer.GetIndexer().IndexKeys("water", "2")
		must(f.T, err)
		apitest.Equal(f.T, "index", keys, "desert/a", "desert/c")
		if f.informer.IsStopped() {
			f.Error("IsStopped after a restart")
		}
	})
}

func TestStartAfterTheStopChannelClosed(t *testing.T) {
	bubble(t, func(f *fixture) {
		for water := range int32(50) {
			stop := make(chan struct{})
			f.server.Put("a", water)
			f.factory.Start(stop)
			if synced := f.factory.WaitForCacheSync(stop); !synced[reflect.TypeFor[*gardenv1.Cactus]()] {
				f.Fatalf("run %d: %v", water, synced)
			}
			f.expectLister(fmt.Sprintf("a=%d", water), "b=1")
			close(stop) // The next Start comes before any goroutine has noticed.
		}
	})
}

func TestEachInformerRunsUnderItsOwnStart(t *testing.T) {
	bubble(t, func(f *fixture) {
		first, second := make(chan struct{}), make(chan struct{})
		f.factory.Start(first)
		greenhouses := f.factory.Garden().V1().Greenhouses().Informer()
		f.factory.Start(second)
		expect := func(when string, cactiStopped, greenhousesStopped bool) {
			f.Helper()
			if f.informer.IsStopped() != cactiStopped || greenhouses.IsStopped() != greenhousesStopped {
				f.Errorf("%s: cacti stopped=%v, greenhouses stopped=%v", when, f.informer.IsStopped(), greenhouses.IsStopped())
			}
		}
		close(first)
		expect("first channel closed", true, false)
		f.factory.StartWithContext(f.Context())
		expect("Start while the factory runs", true, false)
		close(second)
		expect("both closed", true, true)
		f.start()
		expect("Start on the stopped factory", false, false)
	})
}

func TestQueuedEventsSurviveAStop(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		release := make(chan struct{})
		f.calls.Hook = func(string) { <-release }
		var want []string
		for water := int32(2); water <= 1001; water++ {
			f.server.Put("a", water)
			want = append(want, fmt.Sprintf("update a=%d>%d", water-1, water))
		}
		f.expectCalls(want[0])

		stopped := background(f.stop)
		synctest.Wait()
		if isClosed(stopped) {
			f.Fatal("Stop returned while a handler ran")
		}
		close(release)
		<-stopped
		f.expectCalls()
		f.start()
		f.expectCalls(want[1:]...)
	})
}

func TestRestartDoesNotWaitForAStuckHandler(t *testing.T) {
	bubble(t, func(f *fixture) {
		other := &apitest.Recorder{}
		f.handle(other)
		f.sync()
		other.Take()
		release := make(chan struct{})
		f.calls.Hook = func(string) { <-release }
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
		expectError(f.T, f.factory.Stop(f.within(time.Second)), "still running")

		f.server.Put("a", 3)
		f.start()
		f.expectLister("a=3", "b=1")
		other.Expect(f.T, "update a=1>2", "update a=2>3")
		f.expectCalls() // Its calls are serial across runs too.
		close(release)
		f.expectCalls("update a=2>3")
	})
}

func TestRunsDoNotOverlap(t *testing.T) {
	bubble(t, func(f *fixture) {
		release := make(chan struct{})
		must(f.T, f.informer.SetTransform(func(obj any) (any, error) {
			if obj.(*gardenv1.Cactus).Spec.Water == 2 {
				<-release
			}
			return obj, nil
		}))
		f.sync()
		f.server.Put("a", 2)
		synctest.Wait()
		expectError(f.T, f.factory.Stop(f.within(time.Second)), "list/watch loop", "transform")

		f.factory.StartWithContext(f.Context())
		f.expectRequests()
		close(release)
		f.expectCalls("update a=1>2")
		f.expectRequests(apitest.Watch)
	})
}

func TestRelistNotifiesOnlyTheDifference(t *testing.T) {
	hideStamps := externalversions.WithTransform(func(obj any) (any, error) {
		cactus := obj.(*gardenv1.Cactus)
		cactus.UID, cactus.ResourceVersion = "", ""
		return cactus, nil
	})
	for name, tc := range map[string]struct {
		options []factory.Option
		paged   bool
	}{
		"streamed": {},
		// List items have a TypeMeta, which the events that filled the store had not.
		"paged":                             {paged: true},
		"a transform drops UID and version": {options: []factory.Option{hideStamps}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				for _, name := range []string{"reborn", "same", "tampered", "touched"} {
					f.server.Put(name, 1)
				}
				f.sync()
				same := f.get("same")
				f.stop()
				f.server.Put("a", 2)
				f.server.Delete("b")
				f.server.Put("c", 1)
				f.server.Delete("reborn")
				f.server.Put("reborn", 1)
				f.server.Tamper("tampered", 2)
				f.server.Put("touched", 1)
				f.server.Compact()
				if tc.paged {
					f.refuse(forbidden, apitest.StreamedList)
				}

				f.start()
				f.expectCalls("tombstone b=1", "tombstone reborn=1",
					"update a=1>2", "add c=1", "add reborn=1", "update tampered=1>2", "update touched=1>1")
				if f.get("same") != same {
					f.Error("an unchanged object lost its pointer")
				}
			}, tc.options...)
		})
	}
}

func TestHandlersAndIndexersCanBeAddedWhileStopped(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.stop()
		late := &apitest.Recorder{}
		f.server.Delete("b")
		registration := f.handle(late)
		must(f.T, f.informer.AddIndexers(cache.Indexers{"late": cache.MetaNamespaceIndexFunc}))
		late.Expect(f.T)
		if registration.HasSynced() {
			f.Error("synced before its replay")
		}
		f.start()
		synctest.Wait()
		if got := late.Take(); len(got) != 3 || got[2] != "delete b=1" || !registration.HasSynced() {
			f.Errorf("got %q, synced=%v; want a replay of two, then the delete", got, registration.HasSynced())
		}
	})
}

func TestResyncIsNotStarvedByRestarts(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Delete("b")
		f.sync()
		for range 7 {
			time.Sleep(10 * time.Second)
			f.stop()
			f.start()
		}
		f.expectCalls("update a=1>1")
	}, factory.WithResync(time.Minute))
}

func TestBacklogOption(t *testing.T) {
	for _, tc := range []struct{ bound, wantCalls int }{{0, 1 + 4096}, {10, 1 + 10}, {informer.Unbounded, 5000}} {
		t.Run(fmt.Sprint(tc.bound), func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				release := make(chan struct{})
				f.calls.Hook = func(string) { <-release }
				for water := int32(2); water <= 5001; water++ {
					f.server.Put("a", water)
					if water == 2 {
						synctest.Wait()
					}
				}
				synctest.Wait()
				f.expectLister("a=5001", "b=1")
				close(release)
				synctest.Wait()
				calls := f.calls.Take()
				if last := fmt.Sprintf("update a=%d>5001", tc.wantCalls); len(calls) != tc.wantCalls || calls[len(calls)-1] != last {
					f.Errorf("got %d calls ending in %q, want %d ending in %q", len(calls), calls[len(calls)-1], tc.wantCalls, last)
				}
			}, factory.WithBacklog(tc.bound))
		})
	}
}

func TestStopBeforeTheFirstList(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Intercept(untilDone)
		f.factory.StartWithContext(f.Context())
		var err error
		waited := background(func() { err = f.factory.WaitForCacheSyncWithContext(f.Context()).Err })
		synctest.Wait()
		f.stop()
		<-waited
		expectError(f.T, err, "Cactus", "stopped")
		if f.informer.HasSynced() {
			f.Error("synced with no list")
		}

		f.server.Intercept(nil)
		f.start()
		f.expectCalls("list a=1", "list b=1")
	})
}
