package informer_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2/ktesting"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestFirstListAndChanges(t *testing.T) {
	both(t, func(s *subject) {
		checker := s.HasSyncedChecker()
		started := s.SharedIndexInformer.(interface{ HasStarted() bool })
		synctest.Wait()
		s.expect("before Run", !s.HasSynced(), !cache.IsDone(checker), checker.Name() != "", !started.HasStarted(),
			s.LastSyncResourceVersion() == "", len(s.server.TakeRequests()) == 0, !s.GetController().HasSynced())

		calls, registration := s.record()
		s.run()
		calls.Expect(s.T, "list a=1")
		s.expect("after Run", s.HasSynced(), cache.IsDone(checker), started.HasStarted(), !s.IsStopped(),
			registration.HasSynced(), cache.IsDone(registration.HasSyncedChecker()), s.GetController().HasSynced())

		s.server.Put("b", 1)
		s.server.Put("a", 2)
		s.server.Delete("b")
		calls.Expect(s.T, "add b=1", "update a=1>2", "delete b=1")
		apitest.Equal(s.T, "versions", []string{s.LastSyncResourceVersion(), s.GetStore().LastStoreSyncResourceVersion()}, "5", "5")
	})
}

func TestAnInformerRunsOnce(t *testing.T) {
	both(t, func(s *subject) {
		calls, registration := s.record()
		stop := s.run()
		s.Run(nil)
		s.GetController().Run(nil)
		expectError(s.T, s.SetTransform(nil), "already started")
		expectError(s.T, s.SetWatchErrorHandler(func(*cache.Reflector, error) {}), "already started")
		stop()

		s.server.Put("a", 2)
		s.Run(nil)
		calls.Expect(s.T, "list a=1")
		s.expect("after the stop", s.IsStopped(), s.HasSynced(), len(s.GetStore().List()) == 1, s.server.OpenWatches() == 0)
		_, err := s.AddEventHandler(calls)
		expectError(s.T, err, "stopped already")
		expectError(s.T, s.AddIndexers(cache.Indexers{"x": cache.MetaNamespaceIndexFunc}), "stopped already")
		must(s.T, apitest.ShutDownHandler(s, registration))
	})
}

func TestRunWaitsForACallback(t *testing.T) {
	both(t, func(s *subject) {
		calls, _ := s.record()
		release := make(chan struct{})
		calls.Hook = func(string) { <-release }
		stop, stopped := s.run(), false
		go func() { stop(); stopped = true }()
		synctest.Wait()
		s.expect("with a handler blocked", !stopped, s.IsStopped())
		close(release)
		synctest.Wait()
		s.expect("once it has returned", stopped)
	})
}

func TestLateAndSlowHandlers(t *testing.T) {
	both(t, func(s *subject) {
		s.run()
		release := make(chan struct{})
		slow := &apitest.Recorder{Hook: func(string) { <-release }}
		registration, err := s.AddEventHandler(slow)
		must(s.T, err)
		quick, _ := s.record()
		s.server.Put("a", 2)
		quick.Expect(s.T, "list a=1", "update a=1>2")
		s.expect("during the replay", !registration.HasSynced())
		close(release)
		slow.Expect(s.T, "list a=1", "update a=1>2")
		s.expect("after it", registration.HasSynced())

		s.server.Delete("a")
		synctest.Wait()
		onEmpty, registration := s.record()
		onEmpty.Expect(s.T)
		s.expect("on an empty store", registration.HasSynced())
	})
}

func TestHandlersSeeTheStoresOwnObjects(t *testing.T) {
	both(t, func(s *subject) {
		var seen []any
		_, err := s.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(old, obj any) {
			seen = append(seen, old, obj, s.GetStore().List()[0])
		}})
		must(s.T, err)
		s.run()
		before := s.GetStore().List()[0]
		s.server.Put("a", 2)
		synctest.Wait()
		after := s.GetStore().List()[0]
		s.expect("pointers", before != after, slices.Equal(seen, []any{before, after, after}))
	})
}

func TestRemovingHandlers(t *testing.T) {
	both(t, func(s *subject) {
		early, registration := s.record()
		must(s.T, apitest.ShutDownHandler(s, registration))

		twice, first := s.record()
		second, err := s.AddEventHandler(twice)
		must(s.T, err)
		s.run()
		twice.Expect(s.T, "list a=1", "list a=1")
		s.expect("two registrations", first != second)

		other := s.construct(nil, nil, 0, cache.Indexers{})
		must(s.T, other.RemoveEventHandler(second))
		must(s.T, apitest.ShutDownHandler(s, first))
		must(s.T, s.RemoveEventHandler(first))
		s.expect("a foreign handle", s.RemoveEventHandler(struct {
			cache.ResourceEventHandlerRegistration
		}{}) != nil)

		twice.Hook = func(string) { s.expect("removal from inside", s.RemoveEventHandler(second) == nil) }
		s.server.Put("a", 2)
		twice.Expect(s.T, "update a=1>2")
		s.server.Put("a", 3)
		twice.Expect(s.T)
		early.Expect(s.T)
	})
}

func TestASeededStoreIsComparedWithTheFirstList(t *testing.T) {
	both(t, func(s *subject) {
		must(s.T, s.GetStore().Add(s.server.Cacti()[0].DeepCopy()))
		must(s.T, s.GetStore().Add(cactus("seed", 1)))
		calls, _ := s.record()
		s.run()
		calls.Expect(s.T, "tombstone seed=1", "update a=1>1")
	})
}

func TestAMissedDeleteIsATombstone(t *testing.T) {
	both(t, func(s *subject) {
		var got any
		_, err := s.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) { got = obj }})
		must(s.T, err)
		s.run()
		stored := s.GetStore().List()[0]
		s.server.Allow(0)
		s.server.Delete("a")
		s.server.Compact()
		time.Sleep(5 * time.Second)
		synctest.Wait()
		s.expect("tombstone", got == cache.DeletedFinalStateUnknown{Key: "desert/a", Obj: stored})
	})
}

func TestIndexes(t *testing.T) {
	both(t, func(s *subject) {
		s.run()
		byWater := cache.Indexers{"water": func(obj any) ([]string, error) {
			return []string{fmt.Sprint(obj.(*gardenv1.Cactus).Spec.Water)}, nil
		}}
		must(s.T, s.AddIndexers(byWater))
		expectError(s.T, s.AddIndexers(byWater), "indexer conflict")
		s.server.Put("b", 1)
		synctest.Wait()
		keys, err := s.GetIndexer().IndexKeys("water", "1")
		must(s.T, err)
		apitest.Equal(s.T, "keys", keys, "desert/a", "desert/b")
		_, transactional := s.GetStore().(cache.TransactionStore)
		s.expect("the store", transactional, s.GetIndexer().GetIndexers()["water"] != nil, s.GetStore() == s.GetIndexer())
	})
}

func TestResyncPeriods(t *testing.T) {
	const never = 0
	for name, tc := range map[string]struct {
		informer, handler time.Duration
		late              bool
		want              int // in 60.5 seconds
	}{
		"the informer has none":        {never, 10 * time.Second, false, 0},
		"the handler has none":         {10 * time.Second, never, false, 0},
		"a longer one":                 {10 * time.Second, 30 * time.Second, false, 2},
		"a shorter one, before Run":    {30 * time.Second, 10 * time.Second, false, 6},
		"a shorter one, after Run":     {30 * time.Second, 10 * time.Second, true, 2},
		"less than a second is one":    {30 * time.Second, time.Millisecond, false, 60},
		"not a multiple of the checks": {20 * time.Second, 30 * time.Second, false, 1},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(s *subject) {
				s.SharedIndexInformer = s.construct(apitest.ListWatch(s.server.Clientset()), &gardenv1.Cactus{}, tc.informer, cache.Indexers{})
				if tc.late {
					s.run()
				}
				resyncs := 0
				_, err := s.AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerFuncs{UpdateFunc: func(old, obj any) {
					s.expect("one pointer twice", old == obj)
					resyncs++
				}}, tc.handler)
				must(s.T, err)
				if !tc.late {
					s.run()
				}
				time.Sleep(60500 * time.Millisecond)
				synctest.Wait()
				if requests := len(s.server.TakeRequests()); resyncs != tc.want || requests != 1 {
					s.Errorf("got %d resyncs and %d requests, want %d and 1", resyncs, requests, tc.want)
				}
			})
		})
	}
}

func TestATransformMayChangeTheType(t *testing.T) {
	both(t, func(s *subject) {
		must(s.T, s.SetTransform(func(any) (any, error) { return nil, errors.New("replaced by the next") }))
		must(s.T, s.SetTransform(func(obj any) (any, error) {
			return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: obj.(metav1.Object).GetName()}}, nil
		}))
		var deleted any
		_, err := s.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) { deleted = obj }})
		must(s.T, err)
		s.run()
		apitest.Equal(s.T, "keys", s.GetStore().ListKeys(), "a")
		s.server.Delete("a")
		synctest.Wait()
		_, transformed := deleted.(*metav1.PartialObjectMetadata)
		s.expect("after the delete", transformed, len(s.GetStore().List()) == 0)
	})
}

func TestTheErrorHandler(t *testing.T) {
	for name, tc := range map[string]struct {
		refused []string
		want    string
	}{
		"a list's error is wrapped": {[]string{apitest.StreamedList, apitest.List}, "failed to list *v1.Cactus: " + forbidden.Error()},
		"a watch's is not":          {[]string{apitest.StreamedList, apitest.Watch}, forbidden.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(s *subject) {
				s.server.Intercept(func(r apitest.Request) (*http.Response, error) {
					if slices.Contains(tc.refused, r.Verb()) {
						return apitest.Failure(forbidden), nil
					}
					return nil, nil
				})
				var got []string
				must(s.T, s.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
					got = append(got, err.Error())
					s.expect("arguments", apierrors.IsForbidden(err), r.Name() != "", r.TypeDescription() == "*v1.Cactus", ctx.Value(runKey{}) != nil)
				}))
				s.run()
				apitest.Equal(s.T, "errors", got, tc.want)
			})
		})
	}
}

func TestEventsOfTheWrongTypeAreSkipped(t *testing.T) {
	both(t, func(s *subject) {
		events := watch.NewFake()
		s.SharedIndexInformer = s.construct(scripted(events), (*gardenv1.Cactus)(nil), 0, cache.Indexers{})
		calls, _ := s.record()
		s.run()
		events.Add(&gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: "east"}})
		events.Modify(cactus("a", 1))
		events.Add(cactus("a", 2))
		events.Delete(cactus("unknown", 1))
		calls.Expect(s.T, "add a=1", "update a=1>2", "delete unknown=1")
	})
}

func TestAListThatIgnoresItsContextIsAbandoned(t *testing.T) {
	both(t, func(s *subject) {
		release := make(chan struct{})
		s.SharedIndexInformer = s.construct(withoutWatchList{&cache.ListWatch{
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				<-release
				return &gardenv1.CactusList{}, nil
			},
		}}, nil, 0, cache.Indexers{})
		s.run()()
		close(release)
		synctest.Wait()
		s.expect("stopped first", !s.HasSynced())
	})
}

func TestAHandlersLoggerGetsItsWarnings(t *testing.T) {
	both(t, func(s *subject) {
		logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true)))
		_, err := s.AddEventHandlerWithOptions(&apitest.Recorder{}, cache.HandlerOptions{Logger: &logger, ResyncPeriod: new(time.Minute)})
		must(s.T, err)
		s.expect("the log", strings.Contains(logger.GetSink().(ktesting.Underlier).GetBuffer().String(), "resync"))
	})
}

func TestAWatchFromNoVersionDoesNotResumeFromItsAdds(t *testing.T) {
	both(t, func(s *subject) {
		var from []string
		watches := make(chan *watch.FakeWatcher, 3)
		lw := scripted(nil)
		lw.WatchFuncWithContext = func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
			from = append(from, options.ResourceVersion)
			w := watch.NewFake()
			watches <- w
			return w, nil
		}
		s.SharedIndexInformer = s.construct(lw, &gardenv1.Cactus{}, 0, cache.Indexers{})
		s.run()
		for _, event := range []watch.EventType{watch.Added, watch.Modified} {
			w := <-watches
			w.Action(event, s.server.Cacti()[0])
			w.Stop()
		}
		<-watches
		apitest.Equal(s.T, "versions", from, "", "", "2")
	})
}
