package factory_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// hanging returns a watch reply that sends frames, and then nothing for ever.
func hanging(r apitest.Request, frames ...[]byte) *http.Response {
	response := apitest.Reply(http.StatusOK, "application/json", nil)
	response.Body = io.NopCloser(io.MultiReader(bytes.NewReader(slices.Concat(frames...)), untilCancelled{r}))
	return response
}

type untilCancelled struct{ request apitest.Request }

func (u untilCancelled) Read([]byte) (int, error) {
	<-u.request.Context().Done()
	return 0, u.request.Context().Err()
}

// answer makes the server give its own answer to all verbs but one.
func (f *fixture) answer(verb string, reply func(apitest.Request) *http.Response) {
	f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if r.Verb() == verb {
			return reply(r), nil
		}
		return nil, nil
	})
}

func TestStreamedListFallsBackToPages(t *testing.T) {
	for name, reply := range map[string]func(apitest.Request, []byte) *http.Response{
		"rejected": func(apitest.Request, []byte) *http.Response {
			return apitest.Failure(apierrors.NewBadRequest("sendInitialEvents is forbidden"))
		},
		"an error event": func(r apitest.Request, _ []byte) *http.Response {
			return hanging(r, apitest.Event(watch.Error, metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Code: 500}))
		},
		"ended early": func(_ apitest.Request, frame []byte) *http.Response {
			return apitest.Reply(http.StatusOK, "application/json", frame)
		},
		"cut inside an event": func(_ apitest.Request, frame []byte) *http.Response {
			return apitest.Reply(http.StatusOK, "application/json", slices.Concat(frame, frame[:20]))
		},
		"no closing bookmark": func(r apitest.Request, frame []byte) *http.Response { return hanging(r, frame) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				stray := f.server.Cacti()[0].DeepCopy()
				stray.Name = "stray"
				f.answer(apitest.StreamedList, func(r apitest.Request) *http.Response { return reply(r, apitest.Event(watch.Added, stray)) })
				must(f.T, f.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { f.Errorf("the error handler got %v", err) }))
				f.factory.StartWithContext(f.Context())
				must(f.T, f.factory.WaitForCacheSyncWithContext(f.within(10*time.Second)).Err)
				f.expectCalls("list a=1", "list b=1")
				f.expectRequests(apitest.StreamedList, apitest.List, apitest.Watch)
			})
		})
	}
}

func TestAStalledStreamIsNotTriedAgain(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.answer(apitest.StreamedList, func(r apitest.Request) *http.Response { return hanging(r) })
		f.sync()
		f.stop()
		f.server.Put("a", 2)
		f.server.Compact()
		f.factory.StartWithContext(f.Context())
		time.Sleep(time.Second)
		f.expectRequests(apitest.Watch, apitest.List, apitest.Watch)
	})
}

func TestATweakThatTurnsBookmarksOffGetsPages(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.start()
		f.expectRequests(apitest.List, apitest.Watch)
	}, externalversions.WithTweakListOptions(func(options *metav1.ListOptions) { options.AllowWatchBookmarks = false }))
}

func TestPagedList(t *testing.T) {
	bubble(t, func(f *fixture) {
		for i := range 1100 {
			f.server.Put(fmt.Sprintf("c%04d", i), 1)
		}
		var limits []string
		f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			switch r.Verb() {
			case apitest.StreamedList:
				return apitest.Failure(forbidden), nil
			case apitest.List:
				if limits = append(limits, r.Param("limit")); len(limits) == 3 {
					f.expectLister()
					f.server.Delete("a") // It was on the first page, and this expires the token.
				}
			}
			return nil, nil
		})
		f.start()
		apitest.Equal(f.T, "limits", limits, "500", "500", "500", "")
		synctest.Wait()
		if calls := f.calls.Take(); len(calls) != 1101 || calls[0] != "list b=1" {
			f.Errorf("got %d calls, the first %q", len(calls), calls[0])
		}
	})
}

func TestBookmarksMoveTheResumePoint(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.stop()
		bookmark := &gardenv1.Cactus{TypeMeta: f.server.Cacti()[0].TypeMeta, ObjectMeta: metav1.ObjectMeta{ResourceVersion: "77"}}
		f.answer(apitest.Watch, func(r apitest.Request) *http.Response { return hanging(r, apitest.Event(watch.Bookmark, bookmark)) })
		for _, want := range []string{"3", "77"} {
			f.factory.StartWithContext(f.Context())
			f.expectCalls()
			f.stop()
			apitest.Equal(f.T, "versions",
				[]string{f.server.TakeRequests()[0].Param("resourceVersion"), f.informer.LastSyncResourceVersion(), f.informer.GetStore().LastStoreSyncResourceVersion()},
				want, "77", "77")
		}
	})
}

func TestASilentWatchIsResumed(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		time.Sleep(time.Hour) // This server ignores timeoutSeconds.
		verbs := apitest.Verbs(f.server.TakeRequests())
		if n := len(verbs) / 2; n < 5 || n > 11 || !slices.Equal(verbs, slices.Repeat([]string{apitest.Watch, apitest.Metadata}, n)) {
			f.Errorf("got %q, want a watch and a check of the version every 5 to 10 minutes", verbs)
		}
	})
}

func TestNoReplyCausesAHotLoopOrADeletion(t *testing.T) {
	ok := func(contentType, body string) *http.Response {
		return apitest.Reply(http.StatusOK, contentType, []byte(body))
	}
	for name, reply := range map[string]func() *http.Response{
		"nothing":         func() *http.Response { return ok("application/json", "") },
		"an empty object": func() *http.Response { return ok("application/json", "{}") },
		"a success": func() *http.Response {
			return ok("application/json", `{"kind":"Status","apiVersion":"v1","status":"Success"}`)
		},
		"another kind": func() *http.Response {
			return ok("application/json", `{"kind":"GreenhouseList","apiVersion":"garden.example.com/v1","metadata":{"resourceVersion":"9"}}`)
		},
		"the same page for ever": func() *http.Response {
			return ok("application/json", `{"kind":"CactusList","apiVersion":"garden.example.com/v1","metadata":{"resourceVersion":"9","continue":"again"},"items":[]}`)
		},
		"a login page": func() *http.Response { return ok("text/html", "<html>") },
		"an HTML 502":  func() *http.Response { return apitest.Reply(http.StatusBadGateway, "text/html", []byte("<html>")) },
		"404": func() *http.Response {
			return apitest.Reply(http.StatusNotFound, "text/plain", []byte("404 page not found"))
		},
		"410": func() *http.Response { return apitest.Failure(apierrors.NewResourceExpired("gone")) },
		"500": func() *http.Response { return apitest.Failure(apierrors.NewInternalError(errors.New("oops"))) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				requests, limit := 0, 60
				if name == "an HTML 502" {
					limit = 100 // It is tried as an outage is, since it does not reach the server.
				}
				f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
					if requests++; requests > limit {
						f.Error("too many requests")
						return untilDone(r)
					}
					return reply(), nil
				})
				f.server.Disconnect()
				time.Sleep(5 * time.Minute)
				f.expectCalls()
				f.expectLister("a=1", "b=1")

				f.server.Intercept(nil)
				f.server.Delete("b")
				time.Sleep(time.Minute)
				f.expectLister("a=1")
			})
		})
	}
}

func untilDone(r apitest.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestListsKeepTheStoreCurrentWhenWatchesAreRefused(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.refuse(forbidden, apitest.StreamedList, apitest.Watch)
		f.sync()
		f.server.Put("a", 2)
		time.Sleep(time.Minute)
		f.expectCalls("update a=1>2")
	})
}

func TestAnUndecodableEventLeadsToAList(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.spoil()
		f.server.Put("a", 13)
		f.server.Put("a", 3)
		time.Sleep(5 * time.Second)
		f.expectCalls("update a=1>3")
		f.expectRequests(apitest.StreamedList)
	})
}

func TestChangesDoNotKeepAnUnfinishedStreamAlive(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.answer(apitest.StreamedList, func(r apitest.Request) *http.Response {
			body, feed := io.Pipe()
			context.AfterFunc(r.Context(), func() { feed.CloseWithError(r.Context().Err()) })
			go func() {
				for r.Context().Err() == nil {
					_, _ = feed.Write(apitest.Event(watch.Modified, f.server.Cacti()[0]))
					select {
					case <-time.After(time.Second):
					case <-r.Context().Done():
					}
				}
			}()
			response := hanging(r)
			response.Body = body
			return response
		})
		f.factory.StartWithContext(f.Context())
		must(f.T, f.factory.WaitForCacheSyncWithContext(f.within(10*time.Second)).Err)
	})
}
