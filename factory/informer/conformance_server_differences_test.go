package informer_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/flowcontrol"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// gapsInAnOutage runs the informer while every request fails, and returns the times between them.
func (s *subject) gapsInAnOutage(lasts time.Duration, fail func() (*http.Response, error)) (gaps []time.Duration) {
	times := make(chan time.Time, 1000)
	s.server.Intercept(func(apitest.Request) (*http.Response, error) {
		times <- time.Now()
		return fail()
	})
	s.run()
	time.Sleep(lasts)
	for last := <-times; len(times) > 0; {
		next := <-times
		gaps, last = append(gaps, next.Sub(last)), next
	}
	return gaps
}

type countingLimiter struct {
	flowcontrol.RateLimiter
	taken atomic.Int32
}

func (l *countingLimiter) Wait(context.Context) error {
	l.taken.Add(1)
	return nil
}

func TestDifferencesInAnOutage(t *testing.T) {
	for _, code := range []int{http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout} {
		t.Run(fmt.Sprint("a proxy's ", code), func(t *testing.T) {
			difference{"A proxy's own 502, 503 or 504, with no `Retry-After`", "a gap over 8 s: true", "a gap over 8 s: false"}.check(t, func(s *subject) string {
				s.typed()
				gaps := s.gapsInAnOutage(time.Minute, func() (*http.Response, error) {
					return apitest.Reply(code, "text/html", []byte("no upstream")), nil
				})
				return fmt.Sprint("a gap over 8 s: ", slices.Max(gaps) > 8*time.Second)
			})
		})
	}
	for name, fail := range map[string]func() (*http.Response, error){
		"Retry-After": func() (*http.Response, error) {
			response := apitest.Failure(throttled)
			response.Header.Set("Retry-After", "1")
			return response, nil
		},
		"a reset": func() (*http.Response, error) { return nil, &net.OpError{Op: "read", Err: syscall.ECONNRESET} },
	} {
		t.Run(name, func(t *testing.T) {
			difference{"`Retry-After`, or a broken connection", "ten retries a second apart: true", "ten retries a second apart: false"}.check(t, func(s *subject) string {
				s.typed()
				gaps := s.gapsInAnOutage(10*time.Minute, fail)
				return fmt.Sprint("ten retries a second apart: ", slices.Equal(gaps[:10], slices.Repeat([]time.Duration{time.Second}, 10)))
			})
		})
	}
	t.Run("no route", func(t *testing.T) {
		difference{
			"A list that cannot reach the server",
			"repeated [list@0/500 stream@], rate limited: true, synced: true",
			"repeated [metadata@1/1 stream@], rate limited: false, synced: true",
		}.check(t, func(s *subject) string {
			config, limiter := s.server.Config(), &countingLimiter{RateLimiter: flowcontrol.NewFakeAlwaysRateLimiter()}
			config.RateLimiter = limiter
			s.generated(versioned.NewForConfigOrDie(config), nil)
			s.server.Intercept(func(apitest.Request) (*http.Response, error) {
				return nil, &net.OpError{Op: "dial", Err: syscall.EHOSTUNREACH}
			})
			s.run()
			s.requests()
			limiter.taken.Store(0)
			time.Sleep(time.Minute)
			repeated, limited := slices.Compact(slices.Sorted(slices.Values(s.requests()))), limiter.taken.Load() > 0
			s.server.Intercept(nil)
			time.Sleep(2 * time.Minute)
			return fmt.Sprint("repeated ", repeated, ", rate limited: ", limited, ", synced: ", s.HasSynced())
		})
	})
	t.Run("an unanswered watch", func(t *testing.T) {
		difference{"A watch that is not answered for 3 s", "[watch@5] then []", "[watch@5] then [list@1/1]"}.check(t, func(s *subject) string {
			src, _ := s.watching()
			time.Sleep(time.Minute)
			src.refuse = func(c call) error { <-c.ctx.Done(); return c.ctx.Err() }
			src.hangUp()
			time.Sleep(3*time.Second - 1)
			before := src.take()
			time.Sleep(time.Second)
			return fmt.Sprint(before, " then ", src.take())
		})
	})
	t.Run("an unanswered streamed list", func(t *testing.T) {
		difference{"A streamed list that is not answered", "[stream@] then []", "[stream@] then [list@0/500 watch@5]"}.check(t, func(s *subject) string {
			src := s.streaming()
			src.refuse = func(c call) error {
				if c.verb == apitest.StreamedList {
					<-c.ctx.Done()
				}
				return c.ctx.Err()
			}
			s.run()
			time.Sleep(9*time.Second - 1)
			before := src.take()
			time.Sleep(time.Nanosecond)
			return fmt.Sprint(before, " then ", src.take())
		})
	})
}

// paging is a source like a real client's, on a server that cannot stream lists.
func (s *subject) paging() *source {
	src := s.streaming()
	src.refuse = func(c call) error {
		if c.verb == apitest.StreamedList {
			return notStreamed
		}
		return nil
	}
	return src
}

// timeOut ends a watch as a server does, and returns the verbs of the calls that follow.
func (src *source) timeOut() (verbs []string) {
	time.Sleep(time.Minute)
	src.take()
	src.hangUp()
	time.Sleep(10 * time.Second)
	for _, c := range src.take() {
		verbs = append(verbs, c.verb)
	}
	return verbs
}

func TestDifferencesOnServersThatBendTheProtocol(t *testing.T) {
	t.Run("the same page", func(t *testing.T) {
		difference{"Pages that lead nowhere", "50 pages, errors: 0", "2 pages, errors: 1"}.check(t, func(s *subject) string {
			src := s.listing()
			src.page = func(metav1.ListOptions) (runtime.Object, error) {
				time.Sleep(10 * time.Millisecond)
				return &gardenv1.CactusList{ListMeta: metav1.ListMeta{Continue: "more"}}, s.Context().Err()
			}
			errs := s.reported()
			s.run()
			time.Sleep(495 * time.Millisecond)
			s.Cleanup(func() { time.Sleep(time.Second) }) // client-go does not wait for its pager.
			return fmt.Sprint(len(src.take()), " pages, errors: ", len(errs()))
		})
	})
	t.Run("one page in place of the whole list", func(t *testing.T) {
		difference{"An expired token, if a tweak or the ListerWatcher sets `Limit`", "synced: true", "synced: false"}.check(t, func(s *subject) string {
			src := s.listing()
			src.page = func(options metav1.ListOptions) (runtime.Object, error) {
				if options.Continue != "" {
					return nil, apierrors.NewResourceExpired("the token is too old")
				}
				return &gardenv1.CactusList{ListMeta: metav1.ListMeta{Continue: "more"}}, nil
			}
			s.run()
			return fmt.Sprint("synced: ", s.HasSynced())
		})
	})
	t.Run("empty pages", func(t *testing.T) {
		difference{"More than ten pages in a row with no new object", "0s", "1.8s"}.check(t, func(s *subject) string {
			src := s.listing()
			src.page = func(options metav1.ListOptions) (runtime.Object, error) {
				if len(options.Continue) == 19 {
					return &gardenv1.CactusList{}, nil
				}
				return &gardenv1.CactusList{ListMeta: metav1.ListMeta{Continue: options.Continue + "x"}}, nil
			}
			began := time.Now()
			s.run()
			<-s.HasSyncedChecker().Done()
			return time.Since(began).String()
		})
	})
	t.Run("no versions", func(t *testing.T) {
		difference{"A watch that ends, after a list with no version", "[watch] [desert/a]", "[stream list watch] []"}.check(t, func(s *subject) string {
			src := s.paging()
			src.version = ""
			s.run()
			src.items = nil
			return fmt.Sprint(src.timeOut(), s.keys())
		})
	})
	for _, kind := range []watch.EventType{watch.Modified, watch.Bookmark} {
		t.Run(string(kind)+" with no version", func(t *testing.T) {
			difference{"An event or bookmark with no version", "[watch@]", "[watch@6]"}.check(t, afterAWatch(func(src *source) {
				src.send(kind, at("", "a", 2))
				src.hangUp()
			}))
		})
	}
	t.Run("a replay", func(t *testing.T) {
		difference{
			"A resumed watch that begins with what exists",
			"[watch] [desert/a desert/b] [watch]",
			"[watch] [desert/a] [stream list watch]",
		}.check(t, func(s *subject) string {
			src := s.paging()
			src.items = append(src.items, *at("4", "b", 1))
			s.run()
			src.items = src.items[:1]
			first := src.timeOut()
			src.send(watch.Added, at("5", "a", 1))
			time.Sleep(time.Second)
			synctest.Wait()
			keys := s.keys()
			return fmt.Sprint(first, keys, src.timeOut())
		})
	})
	t.Run("not a list", func(t *testing.T) {
		difference{"A 200 reply that is not the list", "[], reported: false", "[desert/a], reported: true"}.check(t, func(s *subject) string {
			s.typed()
			errs := s.reported()
			s.run()
			s.answer(replies{apitest.StreamedList: unsupported, apitest.List: whole(runtime.ContentTypeJSON, `{"message":"sign in"}`), apitest.Watch: open()})
			s.compact()
			return fmt.Sprint(s.keys(), ", reported: ", len(errs()) > 0)
		})
	})
}

func TestDifferencesInWhatTheProgramAsksFor(t *testing.T) {
	t.Run("no bookmarks", func(t *testing.T) {
		difference{"A tweak that turns bookmarks off", "[stream@], synced: false", "[list@0/500 watch@2], synced: true"}.check(t, func(s *subject) string {
			s.generated(s.server.Clientset(), func(options *metav1.ListOptions) { options.AllowWatchBookmarks = false })
			s.answer(replies{apitest.StreamedList: func(r apitest.Request) *http.Response {
				if r.Param("allowWatchBookmarks") == "true" {
					return nil
				}
				return open(added(cactusHeader, "a"))(r)
			}})
			s.run()
			time.Sleep(time.Minute)
			return fmt.Sprint(s.requests(), ", synced: ", s.HasSynced())
		})
	})
	t.Run("a version", func(t *testing.T) {
		difference{"A tweak that sets `ResourceVersion`", "[stream@1 list@1/500 watch@1]", "[stream@ list@1/500 watch@2]"}.check(t, func(s *subject) string {
			s.generated(s.server.Clientset(), func(options *metav1.ListOptions) { options.ResourceVersion = "1" })
			s.answer(replies{apitest.StreamedList: unsupported})
			s.run()
			return fmt.Sprint(s.requests())
		})
	})
	t.Run("no version", func(t *testing.T) {
		difference{"A tweak that clears `ResourceVersion`", "[list@/500 list@]", "[list@/500 list@/500]"}.check(t, func(s *subject) string {
			s.generated(s.server.Clientset(), func(options *metav1.ListOptions) { options.ResourceVersion = "" })
			s.answer(replies{apitest.StreamedList: unsupported})
			s.run()
			s.answer(replies{apitest.StreamedList: unsupported, apitest.Watch: open()})
			s.compact()
			return fmt.Sprint(slices.DeleteFunc(s.requests(), func(r string) bool { return !strings.HasPrefix(r, apitest.List) }))
		})
	})
	t.Run("a namespace", func(t *testing.T) {
		difference{"A namespace for a cluster-scoped resource, in a dynamic informer", "discovery: false, synced: false", "discovery: true, synced: true"}.check(t, func(s *subject) string {
			s.dynamic(gardenv1.SchemeGroupVersion.WithResource("greenhouses"), apitest.Namespace)
			s.run()
			time.Sleep(time.Hour)
			asked := slices.ContainsFunc(s.server.TakeRequests(), func(r apitest.Request) bool { return r.URL.Path == "/apis/garden.example.com/v1" })
			return fmt.Sprint("discovery: ", asked, ", synced: ", s.HasSynced())
		})
	})
	t.Run("a wrapped fake", func(t *testing.T) {
		difference{"A fake behind a wrapper that hides its marker", "at once: false, in an hour: false", "at once: true, in an hour: true"}.check(t, func(s *subject) string {
			s.generated(struct{ versioned.Interface }{fake.NewSimpleClientset()}, nil)
			s.run()
			atOnce := s.HasSynced()
			time.Sleep(time.Hour)
			return fmt.Sprint("at once: ", atOnce, ", in an hour: ", s.HasSynced())
		})
	})
}
