package informer_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/features"
	featurestesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/consistencydetector"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var (
	expired   = apierrors.NewResourceExpired("too old")
	throttled = apierrors.NewTooManyRequests("slow down", 0)
	forbidden = apierrors.NewForbidden(gardenv1.Resource("cacti"), "", errors.New("no role"))
	internal  = apierrors.NewInternalError(errors.New("broken"))
	tooLarge  = &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: 504, Reason: metav1.StatusReasonTimeout,
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}},
	}}
	errRefused = &url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}
)

func TestAStreamedListIsPublishedAtItsClosingBookmark(t *testing.T) {
	both(t, func(s *subject) {
		src := s.streaming()
		calls, _ := s.record()
		s.run()
		first := src.take()
		s.expect("the request", fmt.Sprint(first) == "[stream@]", *first[0].SendInitialEvents, first[0].AllowWatchBookmarks,
			first[0].ResourceVersionMatch == metav1.ResourceVersionMatchNotOlderThan)

		src.send(watch.Added, at("4", "a", 1))
		src.send(watch.Bookmark, at("4", "", 0))
		s.expect("before the end", !s.HasSynced(), len(s.keys()) == 0)
		src.endList("5")
		src.send(watch.Modified, at("6", "a", 2))
		calls.Expect(s.T, "list a=1", "update a=1>2")
		src.expect(s.T, "")

		src.expire()
		src.expect(s.T, "stream@6")
	})
}

func TestWhatAFailedStreamBroughtIsDiscarded(t *testing.T) {
	both(t, func(s *subject) {
		src := s.streaming()
		calls, _ := s.record()
		errs := s.reported()
		s.run()
		src.send(watch.Added, at("4", "staged", 1))
		src.send(watch.Error, &internal.ErrStatus)
		src.expect(s.T, "stream@ list@0/500 watch@5")
		calls.Expect(s.T, "list a=1")
		s.expect("unreported", len(errs()) == 0)
	})
}

func TestWhatFollowsARefusedStream(t *testing.T) {
	for name, tc := range map[string]struct {
		err  error
		want string
	}{
		"a refused connection": {errRefused, "stream@5 stream@5"},
		"429":                  {throttled, "stream@5 stream@5"},
		"410":                  {expired, "stream@5 stream@"},
		"a version too large":  {tooLarge, "stream@5 stream@"},
		"anything else":        {forbidden, "stream@5 list@5 watch@5"},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(s *subject) {
				src, _ := s.watching()
				src.failing(tc.err)
				src.expire()
				time.Sleep(4 * time.Second)
				src.expect(s.T, tc.want)
			})
		})
	}
}

func TestTheWatchListGateIsHonoured(t *testing.T) {
	featurestesting.SetFeatureDuringTest(t, features.WatchListClient, false)
	both(t, func(s *subject) {
		src := s.streaming()
		s.run()
		src.expect(s.T, "list@0/500 watch@5")
	})
}

func TestAWatchResumesWhenTheStoreKeepsNoVersion(t *testing.T) {
	featurestesting.SetFeatureDuringTest(t, features.AtomicFIFO, false)
	both(t, func(s *subject) {
		src, _ := s.watching()
		src.send(watch.Modified, at("6", "a", 2))
		src.hangUp()
		src.expect(s.T, "watch@6")
		s.expect("the store's version", s.GetStore().LastStoreSyncResourceVersion() == "")
	})
}

func TestTheVersionsOfLists(t *testing.T) {
	for _, err := range []error{expired, tooLarge} {
		both(t, func(s *subject) {
			src := s.listing()
			s.run()
			src.expect(s.T, "list@0/500 watch@5")
			src.send(watch.Modified, at("6", "a", 2))
			src.version = "7"
			src.failing(err)
			src.expire()
			calls := src.take()
			calls[1].Limit = 0 // Only ours pages this list.
			apitest.Equal(s.T, "calls", []string{fmt.Sprint(calls)}, "[list@6 list@ watch@7]")
		})
	}
}

func TestPaging(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		src.page = func(options metav1.ListOptions) (runtime.Object, error) {
			list := &gardenv1.CactusList{ListMeta: metav1.ListMeta{ResourceVersion: "5"}, Items: []gardenv1.Cactus{*at("4", "a", 1), *at("5", "b", 1)}}
			if options.Continue != "" {
				list.Items = list.Items[1:]
			} else if options.Limit > 0 {
				list.Items, list.Continue = list.Items[:1], "more"
			}
			return list, nil
		}
		calls, _ := s.record()
		s.run()
		src.expect(s.T, "list@0/500 list@/500+more watch@5")
		calls.Expect(s.T, "list a=1", "list b=1")

		src.failing(nil, expired)
		src.expire()
		src.expect(s.T, "list@5/500 list@/500+more list@5 watch@5")
		apitest.Equal(s.T, "keys", s.keys(), "desert/a", "desert/b")
	})
}

func TestACleanCloseIsResumedAtOnce(t *testing.T) {
	both(t, func(s *subject) {
		src, _ := s.watching()
		timeouts := map[int64]bool{}
		for version := 6; version < 26; version++ {
			src.send(watch.Bookmark, at(fmt.Sprint(version), "", 0))
			src.hangUp()
			calls := src.take()
			timeout := *calls[0].TimeoutSeconds
			s.expect("the watch", fmt.Sprint(calls) == fmt.Sprintf("[watch@%d]", version), calls[0].AllowWatchBookmarks, timeout >= 300, timeout <= 600)
			timeouts[timeout] = true
		}
		s.expect("timeouts are spread", len(timeouts) > 1)
	})
}

func TestAWatchThatIsTurnedAwayIsTriedAgainUnreported(t *testing.T) {
	for _, err := range []error{errRefused, throttled} {
		both(t, func(s *subject) {
			src := s.streaming()
			errs := s.reported()
			s.run()
			src.endList("5")
			time.Sleep(time.Minute)
			src.failing(err)
			src.hangUp()
			src.expect(s.T, "stream@ watch@5")
			time.Sleep(2 * time.Second)
			calls := slices.DeleteFunc(src.take(), func(c call) bool { return c.String() == "list@1/1" }) // Our check runs beside it.
			s.expect("after the back-off", fmt.Sprint(calls) == "[watch@5]", len(errs()) == 0)
		})
	}
}

func TestEveryWatchIsStopped(t *testing.T) {
	both(t, func(s *subject) {
		src := s.streaming()
		stop := s.run()
		src.send(watch.Error, &internal.ErrStatus) // during a streamed list
		src.send(watch.Modified, at("6", "a", 2))
		src.hangUp()
		src.expire()
		src.endList("7")
		stop()
		s.expect("watches", len(src.watches) == 4, !slices.ContainsFunc(src.watches, func(f *feed) bool { return !f.stopped.Load() }))
	})
}

func TestTheBackOffDoublesAndNeverGivesUp(t *testing.T) {
	for _, err := range []error{forbidden, apierrors.NewNotFound(gardenv1.Resource("cacti"), "")} {
		both(t, func(s *subject) {
			src := s.listing()
			src.refuse = func(call) error { return err }
			errs := s.reported()
			s.run()
			time.Sleep(time.Hour)
			calls := src.take()
			for n := range 6 {
				least, gap := 800*time.Millisecond<<n, calls[n+1].at.Sub(calls[n].at)
				s.expect(fmt.Sprint("gap ", n, " of ", gap), gap >= least, gap <= 2*least)
			}
			for n := range calls[1:] {
				s.expect("a later gap", calls[n+1].at.Sub(calls[n].at) <= time.Minute)
			}
			s.expect("in the end", time.Since(calls[len(calls)-1].at) <= time.Minute, len(errs()) == len(calls))
		})
	}
}

func TestUnstructuredEventsOfAnotherKindAreSkipped(t *testing.T) {
	object := func(apiVersion, kind string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": kind}}}
	}
	const garden = "garden.example.com/v1"
	for name, tc := range map[string]struct {
		example runtime.Object
		want    []string
	}{
		"with a kind": {object(garden, "Cactus"), []string{"Cactus"}},
		"with none":   {&unstructured.Unstructured{}, []string{"Cactus", "Greenhouse"}},
		"no example":  {nil, []string{"Cactus", "Greenhouse", "desert/typed"}},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(s *subject) {
				src := &source{}
				s.SharedIndexInformer = s.construct(src, tc.example, 0, cache.Indexers{})
				s.run()
				for _, obj := range []runtime.Object{
					object(garden, "Greenhouse"), object("meta.k8s.io/v1", "Table"), &metav1.Status{}, cactus("typed", 1), object(garden, "Cactus"),
				} {
					src.send(watch.Added, obj)
				}
				apitest.Equal(s.T, "keys", s.keys(), tc.want...)
			})
		})
	}
}

func TestATableIsNotAList(t *testing.T) {
	both(t, func(s *subject) {
		s.listing().page = func(metav1.ListOptions) (runtime.Object, error) {
			return &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "Table"}}, nil
		}
		errs := s.reported()
		s.run()
		s.expect("refused", len(errs()) == 1, !s.HasSynced())
	})
}

func TestTheLastErrorHandlerRunsBeforeTheBackOff(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		src.failing(forbidden)
		replaced, release := s.reported(), make(chan struct{})
		must(s.T, s.SetWatchErrorHandlerWithContext(func(context.Context, *cache.Reflector, error) { <-release }))
		s.run()
		time.Sleep(time.Hour)
		src.expect(s.T, "list@0/500")
		close(release)
		time.Sleep(2 * time.Second)
		src.expect(s.T, "list@0/500 watch@5")
		s.expect("the first handler", len(replaced()) == 0)
	})
}

// Some programs exit in their error handler.
func TestWhatTheErrorHandlerDoesNotHear(t *testing.T) {
	both(t, func(s *subject) {
		src := s.listing()
		errs := s.reported()
		stop := s.run()
		src.send(watch.Error, &internal.ErrStatus)
		time.Sleep(2 * time.Second)
		synctest.Wait()
		src.take()
		src.refuse = func(c call) error { <-c.ctx.Done(); return c.ctx.Err() }
		src.expire()
		time.Sleep(2 * time.Second)
		src.expect(s.T, "list@5")
		stop()
		s.expect("errors in a stream, and a cancelled list", len(errs()) == 0)
	})
}

func TestWithNoErrorHandlerTheGlobalOnesHear(t *testing.T) {
	defer func(was []utilruntime.ErrorHandler) { utilruntime.ErrorHandlers = was }(utilruntime.ErrorHandlers)
	both(t, func(s *subject) {
		var heard []error
		utilruntime.ErrorHandlers = []utilruntime.ErrorHandler{func(_ context.Context, err error, _ string, _ ...any) { heard = append(heard, err) }}
		s.listing().failing(forbidden)
		s.run()
		s.expect("heard", len(heard) == 1, apierrors.IsForbidden(errors.Join(heard...)))
	})
}

func TestTheConsistencyDetectorListsAgain(t *testing.T) {
	defer consistencydetector.SetDataConsistencyDetectionForWatchListEnabledForTest(true)()
	both(t, func(s *subject) {
		src := s.streaming()
		s.run()
		src.send(watch.Added, at("5", "a", 1))
		src.endList("5")
		src.expect(s.T, "stream@ list@5")
		s.expect("synced", s.HasSynced())
	})
}
