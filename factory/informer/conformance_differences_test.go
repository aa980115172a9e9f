package informer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestDifferencesInLifecycle(t *testing.T) {
	t.Run("a stop in a back-off", func(t *testing.T) {
		difference{"`Shutdown` during a back-off", "waited: true", "waited: false"}.check(t, func(s *subject) string {
			s.streaming().refuse = func(call) error { return errRefused }
			stop, began := s.run(), time.Now()
			stop()
			return fmt.Sprint("waited: ", time.Since(began) > 0)
		})
	})
	t.Run("a filtered watch", func(t *testing.T) {
		difference{"The goroutine of a `watch.Filter`, as in controller-runtime's metadata watches", "left: true", "left: false"}.check(t, func(s *subject) string {
			events := watch.NewRaceFreeFake()
			filtered := watch.Filter(events, func(e watch.Event) (watch.Event, bool) { return e, true })
			events.Error(&forbidden.ErrStatus)
			events.Add(cactus("unread", 1))
			s.SharedIndexInformer = s.construct(scripted(filtered), nil, 0, cache.Indexers{})
			s.run()()
			_, left := <-filtered.ResultChan()
			return fmt.Sprint("left: ", left)
		})
	})
	t.Run("a deadline", func(t *testing.T) {
		difference{"The context that a list or watch gets", "deadline: true", "deadline: false"}.check(t, func(s *subject) string {
			src := s.listing()
			ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
			defer cancel()
			s.RunWithContext(ctx)
			_, has := src.take()[1].ctx.Deadline()
			return fmt.Sprint("deadline: ", has)
		})
	})
}

func TestDifferencesInDelivery(t *testing.T) {
	t.Run("a long backlog", func(t *testing.T) {
		difference{"A handler's backlog", "5001 calls, to a=5001", "4097 calls, to a=5001"}.check(t, func(s *subject) string {
			src := s.listing()
			calls, _, release := s.blocked()
			s.run()
			for n := range int32(5000) {
				src.send(watch.Modified, at(fmt.Sprint(6+n), "a", 2+n))
			}
			release()
			got := calls.Take()
			var from, to int
			_, err := fmt.Sscanf(got[len(got)-1], "update a=%d>%d", &from, &to)
			must(s.T, err)
			return fmt.Sprint(len(got), " calls, to a=", to)
		})
	})
	t.Run("an unchanged object", func(t *testing.T) {
		difference{"An unchanged object in a relist", "list a=1, update a=1>1; kept: false", "list a=1; kept: true"}.check(t, func(s *subject) string {
			src := s.listing()
			calls, _ := s.record()
			s.run()
			before := s.GetStore().List()[0]
			src.expire()
			return fmt.Sprint(told(calls), "; kept: ", s.GetStore().List()[0] == before)
		})
	})
	t.Run("a recreated object", func(t *testing.T) {
		difference{"A new UID under an old name, in a relist", "update a=1>2", "tombstone a=1, add a=2"}.check(t, func(s *subject) string {
			src, calls := s.watching()
			src.expire()
			recreated := at("7", "a", 2)
			recreated.UID = "another"
			src.send(watch.Added, recreated)
			src.endList("7")
			return told(calls)
		})
	})
	t.Run("the same version", func(t *testing.T) {
		difference{"An update with an unchanged version", "list a=1", "list a=1, update a=1>2"}.check(t, func(s *subject) string {
			src := s.listing()
			s.SharedIndexInformer = s.construct(src, &gardenv1.Cactus{}, time.Second, cache.Indexers{})
			calls := &apitest.Recorder{}
			_, err := s.AddEventHandlerWithResyncPeriod(calls, 0)
			must(s.T, err)
			s.run()
			time.Sleep(2 * time.Second) // The first check marks the handler as not resyncing.
			src.send(watch.Modified, at("5", "a", 2))
			return told(calls)
		})
	})
	t.Run("a resync after a relist", func(t *testing.T) {
		difference{"The resync timer", "list a=1, update a=1>2", "list a=1, update a=1>2, update a=2>2"}.check(t, func(s *subject) string {
			src := s.listing()
			s.SharedIndexInformer = s.construct(src, &gardenv1.Cactus{}, time.Minute, cache.Indexers{})
			calls, _ := s.record()
			s.run()
			src.items = []gardenv1.Cactus{*at("6", "a", 2)}
			time.Sleep(30 * time.Second)
			src.expire()
			time.Sleep(30 * time.Second)
			return told(calls)
		})
	})
	t.Run("a panic", func(t *testing.T) {
		surviveCrashes(t)
		difference{"A survived panic in an initial add", "synced: false", "synced: true"}.check(t, func(s *subject) string {
			registration, err := s.AddEventHandler(&apitest.Recorder{Hook: func(line string) { panic(line) }})
			must(s.T, err)
			s.run()
			time.Sleep(time.Minute)
			return fmt.Sprint("synced: ", registration.HasSynced())
		})
	})
}

func TestDifferencesInTransformsAndIndexes(t *testing.T) {
	t.Run("a streamed list", func(t *testing.T) {
		difference{"A transform in a streamed list", "list a=100", "list a=10"}.check(t, func(s *subject) string {
			must(s.T, s.SetTransform(tenfold))
			calls, _ := s.record()
			s.run()
			return told(calls)
		})
	})
	t.Run("a paged list", func(t *testing.T) {
		difference{"A transform in a paged list", "[page page a b]", "[page a page b]"}.check(t, func(s *subject) string {
			var order []string
			s.listing().page = func(options metav1.ListOptions) (runtime.Object, error) {
				order = append(order, "page")
				if options.Continue != "" {
					return &gardenv1.CactusList{Items: []gardenv1.Cactus{*cactus("b", 1)}}, nil
				}
				return &gardenv1.CactusList{ListMeta: metav1.ListMeta{Continue: "more"}, Items: []gardenv1.Cactus{*cactus("a", 1)}}, nil
			}
			must(s.T, s.SetTransform(func(obj any) (any, error) {
				order = append(order, obj.(metav1.Object).GetName())
				return obj, nil
			}))
			s.run()
			return fmt.Sprint(order)
		})
	})
	t.Run("a failure", func(t *testing.T) {
		difference{"A transform that fails on an event", "list a=1", "list a=1, tombstone a=1"}.check(t, func(s *subject) string {
			src := s.listing()
			must(s.T, s.SetTransform(func(obj any) (any, error) {
				if obj.(*gardenv1.Cactus).Spec.Water == 2 {
					return nil, errors.New("too wet")
				}
				return obj, nil
			}))
			calls, _ := s.record()
			s.run()
			src.items = nil
			src.send(watch.Deleted, at("6", "a", 2))
			time.Sleep(time.Minute)
			return told(calls)
		})
	})
	t.Run("an edited object", func(t *testing.T) {
		difference{"An index, after the program has edited a cached object", "[1 2 any]", "[2 any]"}.check(t, func(s *subject) string {
			src, _ := s.watching()
			must(s.T, s.AddIndexers(cache.Indexers{"water": byWater}))
			s.GetStore().List()[0].(*gardenv1.Cactus).Spec.Water = 9
			src.send(watch.Modified, at("6", "a", 2))
			time.Sleep(time.Second)
			return fmt.Sprint(slices.Sorted(slices.Values(s.GetIndexer().ListIndexFuncValues("water"))))
		})
	})
	t.Run("the map", func(t *testing.T) {
		difference{"The `Indexers` map", "the caller's has 1", "the caller's has 0"}.check(t, func(s *subject) string {
			own := cache.Indexers{}
			must(s.T, s.construct(&source{}, nil, 0, own).AddIndexers(cache.Indexers{"water": byWater}))
			return fmt.Sprint("the caller's has ", len(own))
		})
	})
}

// afterAWatch ends a working watch, and returns the calls of the next two seconds.
func afterAWatch(end func(*source)) func(*subject) string {
	return func(s *subject) string {
		src, _ := s.watching()
		src.send(watch.Bookmark, at("6", "", 0))
		end(src)
		time.Sleep(2 * time.Second)
		return fmt.Sprint(src.take())
	}
}

func TestDifferencesInRequests(t *testing.T) {
	t.Run("an error event", func(t *testing.T) {
		difference{"A watch that fails or ends at once", "[stream@6]", "[watch@6 list@1/1 list@6]"}.check(t, afterAWatch(func(src *source) {
			src.version = "6"
			src.send(watch.Error, &internal.ErrStatus)
		}))
	})
	t.Run("a short watch", func(t *testing.T) {
		difference{"A watch that fails or ends at once", "[watch@6 stream@6]", "[watch@6 watch@6 list@1/1 list@6]"}.check(t, afterAWatch(func(src *source) {
			src.version = "6"
			src.hangUp()
			src.hangUp()
		}))
	})
	t.Run("503", func(t *testing.T) {
		difference{"A watch that gets 502, 503 or 504", "[watch@6 stream@6]", "[watch@6 watch@6 list@1/1 list@6]"}.check(t, afterAWatch(func(src *source) {
			src.version = "6"
			src.failing(apierrors.NewServiceUnavailable("away"))
			src.hangUp()
		}))
	})
	t.Run("410", func(t *testing.T) {
		difference{"A 410", "[]", "[stream@5]"}.check(t, func(s *subject) string {
			src, _ := s.watching()
			src.send(watch.Error, &expired.ErrStatus)
			time.Sleep(250 * time.Millisecond)
			return fmt.Sprint(src.take())
		})
	})
	t.Run("a relist from no version", func(t *testing.T) {
		difference{"The list after one at a version that is gone", "[list@5 list@ watch@5]", "[list@5 list@/500 watch@5]"}.check(t, func(s *subject) string {
			src := s.listing()
			s.run()
			src.take()
			src.failing(expired)
			src.expire()
			return fmt.Sprint(src.take())
		})
	})
	t.Run("an outage", func(t *testing.T) {
		difference{"An unreachable server", "a gap over 8 s: true", "a gap over 8 s: false"}.check(t, func(s *subject) string {
			src := s.streaming()
			src.refuse = func(call) error { return errRefused }
			s.run()
			time.Sleep(time.Minute)
			calls, longest := src.take(), time.Duration(0)
			for n := range calls[1:] {
				longest = max(longest, calls[n+1].at.Sub(calls[n].at))
			}
			return fmt.Sprint("a gap over 8 s: ", longest > 8*time.Second)
		})
	})
	t.Run("a second failure", func(t *testing.T) {
		difference{"The back-off resets", "[]", "[list@6 watch@5]"}.check(t, func(s *subject) string {
			src := s.listing()
			src.failing(forbidden, forbidden, forbidden)
			s.run()
			time.Sleep(time.Minute)
			src.send(watch.Bookmark, at("6", "", 0))
			src.take()
			src.send(watch.Error, &internal.ErrStatus)
			time.Sleep(2 * time.Second)
			return fmt.Sprint(src.take())
		})
	})
	t.Run("a cut stream", func(t *testing.T) {
		difference{"A streamed list that is cut short", "[stream@ stream@]", "[stream@ list@0/500 watch@5]"}.check(t, func(s *subject) string {
			src := s.streaming()
			s.run()
			src.send(watch.Added, at("5", "a", 1))
			src.hangUp()
			return fmt.Sprint(src.take())
		})
	})
	t.Run("no closing bookmark", func(t *testing.T) {
		difference{"A streamed list with no closing bookmark", "synced: false", "synced: true"}.check(t, func(s *subject) string {
			src := s.streaming()
			s.run()
			src.send(watch.Added, at("5", "a", 1))
			time.Sleep(10 * time.Second)
			return fmt.Sprint("synced: ", s.HasSynced())
		})
	})
	t.Run("a silent watch", func(t *testing.T) {
		difference{"A watch that outlives its timeout", "resumed: false", "resumed: true"}.check(t, func(s *subject) string {
			src, _ := s.watching()
			time.Sleep(11 * time.Minute)
			return fmt.Sprint("resumed: ", slices.ContainsFunc(src.take(), func(c call) bool { return c.String() == "watch@5" }))
		})
	})
	t.Run("bookmarks that cease", func(t *testing.T) {
		difference{"A watch whose bookmarks cease", "[]", "[watch@5 list@1/1]"}.check(t, func(s *subject) string {
			src, _ := s.watching()
			src.send(watch.Bookmark, at("5", "", 0))
			time.Sleep(151 * time.Second)
			return fmt.Sprint(src.take())
		})
	})
	t.Run("a restored server", func(t *testing.T) {
		difference{"Resuming after a lost connection", "[watch@6 watch@6]", "[watch@6 watch@6 list@1/1 list@/1 stream@]"}.check(t, afterAWatch(func(src *source) {
			src.failing(errRefused) // It comes back at version 5.
			src.hangUp()
		}))
	})
	t.Run("no answer", func(t *testing.T) {
		difference{"A request that gets no answer", "synced: false", "synced: true"}.check(t, func(s *subject) string {
			src, first := s.listing(), make(chan bool, 1)
			first <- true
			close(first)
			src.refuse = func(c call) error {
				if <-first {
					<-c.ctx.Done()
				}
				return c.ctx.Err()
			}
			s.run()
			time.Sleep(3 * time.Minute)
			return fmt.Sprint("synced: ", s.HasSynced())
		})
	})
	t.Run("a fake's first list", func(t *testing.T) {
		difference{"A fake's first list", "synced: true", "synced: false"}.check(t, func(s *subject) string {
			s.listing().refuse = func(c call) error {
				if c.verb == apitest.Watch {
					<-c.ctx.Done()
				}
				return c.ctx.Err()
			}
			s.run()
			return fmt.Sprint("synced: ", s.HasSynced())
		})
	})
	t.Run("a fake's refused watch", func(t *testing.T) {
		difference{"A fake's watch that is turned away", "[watch@6 watch@6]", "[watch@6 list@6 watch@5]"}.check(t, func(s *subject) string {
			src := s.listing()
			s.run()
			src.send(watch.Bookmark, at("6", "", 0))
			src.take()
			src.failing(throttled)
			src.hangUp()
			time.Sleep(2 * time.Second)
			return fmt.Sprint(src.take())
		})
	})
}

func TestDifferencesInDiagnostics(t *testing.T) {
	t.Run("the reflector", func(t *testing.T) {
		difference{"The `*cache.Reflector` that an error handler gets", `version "5"`, `version ""`}.check(t, func(s *subject) (got string) {
			s.listing().failing(nil, forbidden)
			must(s.T, s.SetWatchErrorHandler(func(r *cache.Reflector, _ error) { got = fmt.Sprintf("version %q", r.LastSyncResourceVersion()) }))
			s.run()
			return got
		})
	})
}
