package informer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func bufferedLogger() (logger klog.Logger, text func() string) {
	logger = ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true)))
	return logger, logger.GetSink().(ktesting.Underlier).GetBuffer().String
}

// A goroutine that outlived the test would fail the bubble.
func TestAnInformerThatNeverRunsHasNoGoroutine(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		s.record()
		s.GetController().RunWithContext(s.Context())
		time.Sleep(time.Hour)
		src.expect(s.T, "")
	})
}

func TestRunWithAStopChannel(t *testing.T) {
	both(t, func(s *subject) {
		stop, returned := make(chan struct{}), make(chan struct{})
		_, registration := s.record()
		go func() { s.Run(stop); close(returned) }()
		s.expect("running", cache.WaitForCacheSync(stop, s.HasSynced), s.GetController().LastSyncResourceVersion() == "2",
			cache.IsDone(s.GetController().HasSyncedChecker()))
		close(stop)
		<-returned
		<-apitest.ShutdownChan(s.T, registration)
	})
}

func TestTheRunsContextAndLoggerReachTheSource(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		logger, text := bufferedLogger()
		ctx, cancel := context.WithCancel(klog.NewContext(context.WithValue(s.Context(), runKey{}, true), logger))
		var running sync.WaitGroup
		running.Go(func() { s.RunWithContext(ctx) })
		calls := src.take()
		cancel()
		running.Wait()
		for _, c := range calls {
			klog.FromContext(c.ctx).Info("inside " + c.verb)
			s.expect(c.verb, c.ctx.Value(runKey{}) != nil, c.ctx.Err() != nil)
		}
		s.expect("the log", strings.Contains(text(), "inside list"), strings.Contains(text(), "inside watch"))
	})
}

func TestAStopDoesNotDrain(t *testing.T) {
	both(t, func(s *subject) {
		calls, _, release := s.blocked()
		stop := s.run()
		for water := range int32(10) {
			s.server.Put("a", 2+water)
		}
		synctest.Wait()
		go stop()
		synctest.Wait()
		release()
		calls.Expect(s.T, "list a=1")
	})
}

func TestSyncComesWithTheStoreAndIndexesAndBeforeTheHandlers(t *testing.T) {
	both(t, func(s *subject) {
		src := s.streaming()
		must(s.T, s.AddIndexers(cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}))
		_, registration, release := s.blocked()
		var indexed []string
		var waiter sync.WaitGroup
		waiter.Go(func() {
			<-s.HasSyncedChecker().Done()
			indexed, _ = s.GetIndexer().IndexKeys(cache.NamespaceIndex, apitest.Namespace)
		})
		s.run()
		src.send(watch.Added, at("4", "a", 1))
		src.send(watch.Added, at("5", "b", 1))
		src.endList("5")
		waiter.Wait()
		apitest.Equal(s.T, "the index at the sync", indexed, "desert/a", "desert/b")
		s.expect("with the handler blocked", !registration.HasSynced(), !cache.IsDone(registration.HasSyncedChecker()))
		release()
		s.expect("once it has returned", registration.HasSynced(), cache.IsDone(registration.HasSyncedChecker()))
	})
}

func TestAnEmptyListSyncs(t *testing.T) {
	both(t, func(s *subject) {
		s.listing().items = nil
		_, registration := s.record()
		s.run()
		s.expect("synced", s.HasSynced(), registration.HasSynced(), s.LastSyncResourceVersion() == "5")
	})
}

func TestEventsKeepTheirOrderAndAreNotMerged(t *testing.T) {
	both(t, func(s *subject) {
		calls, _, release := s.blocked()
		s.run()
		want := []string{"list a=1"}
		for n := range int32(200) {
			s.server.Put("b", n)
			s.server.Put("a", n+2)
			s.server.Delete("b")
			want = append(want, fmt.Sprint("add b=", n), fmt.Sprintf("update a=%d>%d", n+1, n+2), fmt.Sprint("delete b=", n))
		}
		calls.Expect(s.T, want[0])
		s.expect("the store is not held up", s.GetStore().LastStoreSyncResourceVersion() == "602")
		release()
		calls.Expect(s.T, want[1:]...)
	})
}

// controller-runtime takes the highest version in any callback as fully applied.
func TestTheStoreIsNeverBehindACallback(t *testing.T) {
	both(t, func(s *subject) {
		checked := 0
		check := func(obj any) {
			stored := &metav1.ObjectMeta{ResourceVersion: s.GetStore().LastStoreSyncResourceVersion()}
			s.expect("versions", apitest.Version(stored) >= apitest.Version(obj.(metav1.Object)))
			checked++
		}
		_, err := s.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: check, UpdateFunc: func(_, obj any) { check(obj) }, DeleteFunc: check})
		must(s.T, err)
		s.run()
		for n := range int32(100) {
			s.server.Put("b", n)
			s.server.Put("a", n)
			s.server.Delete("b")
		}
		synctest.Wait()
		s.expect("calls", checked == 301)
	})
}

func TestADeleteCarriesTheEventsObject(t *testing.T) {
	both(t, func(s *subject) {
		src, _ := s.watching()
		var got any
		_, err := s.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) { got = obj }})
		must(s.T, err)
		last := at("9", "a", 7)
		src.send(watch.Deleted, last)
		s.expect("the object", got == last)
	})
}

func TestHandlersThatJoinUnderWritesMissNothing(t *testing.T) {
	both(t, func(s *subject) {
		const last = 200
		s.run()
		var handlers []*apitest.Recorder
		for water := int32(2); water <= last; water++ {
			s.server.Put("a", water)
			if water%10 == 1 {
				calls, _ := s.record()
				handlers = append(handlers, calls)
			}
		}
		synctest.Wait()
		for _, calls := range handlers {
			got := calls.Take()
			var water int
			_, err := fmt.Sscanf(got[0], "list a=%d", &water)
			must(s.T, err)
			var want []string
			for ; water < last; water++ {
				want = append(want, fmt.Sprintf("update a=%d>%d", water, water+1))
			}
			apitest.Equal(s.T, "after "+got[0], got[1:], want...)
		}
	})
}

func TestACallbackMayAddAHandlerAndAnIndex(t *testing.T) {
	both(t, func(s *subject) {
		inner := &apitest.Recorder{}
		_, err := s.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) {
			_, err := s.AddEventHandler(inner)
			s.expect("inside", err == nil, s.AddIndexers(cache.Indexers{"x": cache.MetaNamespaceIndexFunc}) == nil)
		}})
		must(s.T, err)
		s.run()
		inner.Expect(s.T, "list a=1")
	})
}

func TestRemovalDropsTheBacklogAndDoesNotWait(t *testing.T) {
	both(t, func(s *subject) {
		calls, registration, release := s.blocked()
		over := apitest.ShutdownChan(s.T, registration)
		s.run()
		s.server.Put("a", 2)
		s.server.Put("a", 3)
		synctest.Wait()
		must(s.T, s.RemoveEventHandler(registration))
		synctest.Wait()
		select {
		case <-over:
			s.Error("the registration is shut down during a call")
		default:
		}
		release()
		<-over
		calls.Expect(s.T, "list a=1")
	})
}

func TestARelistSwapsTheStoreAndThenTells(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		src.items = append(src.items, *at("4", "b", 1))
		calls, _ := s.record()
		s.run()
		calls.Expect(s.T, "list a=1", "list b=1")

		calls.Hook = func(line string) { apitest.Equal(s.T, "keys at "+line, s.keys(), "desert/b", "desert/c", "desert/z") }
		src.items, src.version = []gardenv1.Cactus{*at("7", "z", 1), *at("8", "b", 2), *at("6", "c", 1)}, "9"
		src.expire()
		calls.Expect(s.T, "tombstone a=1", "add z=1", "update b=1>2", "add c=1")
		s.expect("the version", s.GetStore().LastStoreSyncResourceVersion() == "9")
	})
}

func TestAPartialListChangesNothing(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		calls, _ := s.record()
		s.run()
		src.page = func(options metav1.ListOptions) (runtime.Object, error) {
			if options.Continue != "" {
				return nil, errors.New("the second page is lost")
			}
			return &gardenv1.CactusList{ListMeta: metav1.ListMeta{ResourceVersion: "9", Continue: "more"}, Items: []gardenv1.Cactus{*at("6", "b", 1)}}, nil
		}
		src.expire()
		calls.Expect(s.T, "list a=1")
		apitest.Equal(s.T, "keys", s.keys(), "desert/a")
		s.expect("still", s.HasSynced(), s.LastSyncResourceVersion() == "5", slices.ContainsFunc(src.take(), func(c call) bool { return c.Continue != "" }))
	})
}

func TestAHandlerWithNoPeriodTakesTheInformers(t *testing.T) {
	both(t, func(s *subject) {
		s.SharedIndexInformer = s.construct(apitest.ListWatch(s.server.Clientset()), &gardenv1.Cactus{}, 10*time.Second, cache.Indexers{})
		early, _ := s.record()
		s.run()
		time.Sleep(5 * time.Second)
		late, _ := s.record() // It is first due at 15 s, so at the second check.
		s.server.Put("a", 2)
		time.Sleep(10 * time.Second)
		s.server.Put("a", 3)
		time.Sleep(6 * time.Second)
		early.Expect(s.T, "list a=1", "update a=1>2", "update a=2>2", "update a=2>3", "update a=3>3")
		late.Expect(s.T, "list a=1", "update a=1>2", "update a=2>3", "update a=3>3")
	})
}

// A fake's objects have no versions.
func TestVersionsMayBeEmptyOrNotNumbers(t *testing.T) {
	for _, versions := range [][]string{{"", "", "", ""}, {"w", "x", "x", "y"}} {
		both(t, func(s *subject) {
			src := s.listing()
			src.items, src.version = []gardenv1.Cactus{*at(versions[0], "a", 1)}, versions[0]
			calls, _ := s.record()
			s.run()
			src.send(watch.Modified, at(versions[1], "a", 2))
			src.send(watch.Modified, at(versions[2], "a", 3))
			src.items = []gardenv1.Cactus{*at(versions[3], "a", 3)}
			src.expire()
			calls.Expect(s.T, "list a=1", "update a=1>2", "update a=2>3", "update a=3>3")
		})
	}
}

func surviveCrashes(t *testing.T) {
	was := utilruntime.ReallyCrash
	t.Cleanup(func() { utilruntime.ReallyCrash = was })
	utilruntime.ReallyCrash = false
}

func TestASurvivedPanicSkipsOneEventAndPauses(t *testing.T) {
	surviveCrashes(t)
	both(t, func(s *subject) {
		logger, text := bufferedLogger()
		calls := &apitest.Recorder{Hook: func(line string) {
			if line == "update a=1>2" {
				panic("too wet")
			}
		}}
		_, err := s.AddEventHandlerWithOptions(calls, cache.HandlerOptions{Logger: &logger})
		must(s.T, err)
		s.run()
		s.server.Put("a", 2)
		s.server.Put("a", 3)
		time.Sleep(999 * time.Millisecond)
		calls.Expect(s.T, "list a=1", "update a=1>2")
		time.Sleep(time.Millisecond)
		calls.Expect(s.T, "update a=2>3")
		s.expect("the handler's log", strings.Contains(text(), "too wet"))
	})
}
