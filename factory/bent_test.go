package factory_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var noStreamedLists = apierrors.NewBadRequest("sendInitialEvents is forbidden")

// scriptWatches refuses streamed lists, and answers each watch with the frames that it is then
// given. The returned function ends the open watch.
func (f *fixture) scriptWatches(frames func() []byte) (end func()) {
	ended := make(chan struct{})
	f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		switch r.Verb() {
		case apitest.StreamedList:
			return apitest.Failure(noStreamedLists), nil
		case apitest.Watch:
			body, server := io.Pipe()
			go func() {
				select {
				case <-ended:
				case <-r.Context().Done():
				}
				server.CloseWithError(r.Context().Err())
			}()
			response := apitest.Reply(http.StatusOK, "application/json", nil)
			response.Body = io.NopCloser(io.MultiReader(bytes.NewReader(frames()), body))
			return response, nil
		default:
			return nil, nil
		}
	})
	return func() { ended <- struct{}{} }
}

func TestAListWithNoVersionGivesNoResumePoint(t *testing.T) {
	bubble(t, func(f *fixture) {
		listVersion := regexp.MustCompile(`"metadata":\{"resourceVersion":"\d+"\}`)
		f.server.Rewrite(func(body []byte) []byte { return listVersion.ReplaceAll(body, []byte(`"metadata":{}`)) })
		// Its events have versions all the same, and its watches start from now.
		end := f.scriptWatches(func() []byte { return apitest.Event(watch.Modified, f.server.Cacti()[0]) })
		f.sync()
		f.server.Delete("b")
		time.Sleep(time.Minute)
		end()
		time.Sleep(time.Second)
		f.expectLister("a=1")

		f.stop()
		f.server.Put("c", 1)
		f.factory.StartWithContext(f.Context())
		time.Sleep(time.Second)
		f.expectLister("a=1", "c=1")
	})
}

func TestAWatchThatReplaysWhatExistsIsNotResumed(t *testing.T) {
	bubble(t, func(f *fixture) {
		opaque := func(body []byte) []byte {
			return bytes.ReplaceAll(body, []byte(`"resourceVersion":"`), []byte(`"resourceVersion":"commit-`))
		}
		f.server.Rewrite(opaque)
		watches := 0
		end := f.scriptWatches(func() (frames []byte) {
			if watches++; watches == 2 {
				frames = opaque(apitest.Event(watch.Added, f.server.Cacti()[0]))
			}
			return frames
		})
		f.sync()
		for _, name := range []string{"b", "a"} { // The second time, no add gives it away.
			f.server.Delete(name)
			time.Sleep(3 * time.Minute)
			end()
			time.Sleep(time.Second)
			f.expectCalls("tombstone " + name + "=1")
		}
	})
}

func TestPagesThatGetNowhereAreNoHotLoop(t *testing.T) {
	for name, token := range map[string]func(page int) int{"a cycle": func(page int) int { return page % 3 }, "no end": func(page int) int { return page }} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				pages := 0
				f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
					if pages++; r.Verb() == apitest.StreamedList || pages > 400 {
						return apitest.Failure(noStreamedLists), nil
					}
					return apitest.Reply(http.StatusOK, "application/json", fmt.Appendf(nil,
						`{"kind":"CactusList","apiVersion":"garden.example.com/v1","metadata":{"resourceVersion":"9","continue":"%d"},"items":[]}`, token(pages))), nil
				})
				f.factory.StartWithContext(f.Context())
				time.Sleep(time.Minute)
				if requests := len(f.server.TakeRequests()); requests > 320 {
					t.Errorf("got %d requests in a minute", requests)
				}
			})
		})
	}
}

// timedBody fails once the request has had its time, as a server's reply does.
type timedBody struct {
	io.ReadCloser
	deadline time.Time
}

func (b timedBody) Read(p []byte) (int, error) {
	if time.Now().After(b.deadline) {
		return 0, io.ErrUnexpectedEOF
	}
	return b.ReadCloser.Read(p[:min(len(p), 4096)])
}

func TestASlowTransformDoesNotRunOutTheRequestsTime(t *testing.T) {
	for name, tc := range map[string]struct {
		streams         bool
		timeout, within time.Duration
		slowEvery       int
	}{
		"a paged list":                   {false, 10 * time.Second, 21 * time.Second, 1},
		"a streamed list falls back":     {true, 10 * time.Second, 32 * time.Second, 1}, // as in client-go
		"only some objects are slow":     {false, 10 * time.Second, 32 * time.Second, 2},
		"a server that allows less time": {false, 2 * time.Second, 25 * time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			calls := 0
			bubble(t, func(f *fixture) {
				whole := apitest.New()
				for n := range 2000 {
					whole.Put(strconv.Itoa(n), 1)
				}
				f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
					if r.Verb() == apitest.StreamedList && !tc.streams {
						return apitest.Failure(noStreamedLists), nil
					}
					unpaged := r.Clone(r.Context())
					query := unpaged.URL.Query()
					query.Del("limit")
					unpaged.URL.RawQuery = query.Encode()
					response, err := whole.RoundTrip(unpaged)
					if err == nil {
						response.Body = timedBody{response.Body, time.Now().Add(tc.timeout)}
					}
					return response, err
				})
				f.factory.StartWithContext(f.Context())
				must(f.T, f.factory.WaitForCacheSyncWithContext(f.within(tc.within)).Err)
				if got := f.status().Objects; got != 2000 {
					t.Errorf("got %d objects", got)
				}
			}, externalversions.WithTransform(func(obj any) (any, error) {
				if calls++; calls%tc.slowEvery == 0 {
					time.Sleep(time.Duration(tc.slowEvery) * 10 * time.Millisecond)
				}
				return obj, nil
			}))
		})
	}
}

func TestAResourceWithNoWatchIsReadyWhilePollingWorks(t *testing.T) {
	bubble(t, func(f *fixture) {
		noWatch := apierrors.NewMethodNotSupported(gardenv1.Resource("cacti"), "watch")
		f.refuse(noWatch, apitest.StreamedList, apitest.Watch)
		f.sync()
		for range 10 {
			time.Sleep(time.Minute)
			f.expectState(factory.Polling, true)
		}
		f.server.Put("c", 1)
		must(f.T, f.factory.WaitForFresh(f.within(time.Millisecond)))
		f.expectLister("a=1", "b=1", "c=1")

		f.refuse(forbidden, apitest.StreamedList, apitest.Watch)
		time.Sleep(2 * time.Minute)
		f.expectState(factory.Polling, false)
	})
}

func TestAProxyMayHoldAWatchsHeadersUntilTheFirstEvent(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		release := f.holdBack(func(r apitest.Request) bool { return r.Verb() == apitest.Watch })
		must(f.T, f.factory.Reload(f.within(10*time.Second), externalversions.WithClient(f.server.Clientset())))
		for range 30 {
			time.Sleep(time.Minute)
			if !f.status().Ready {
				f.Fatal(f.factory.InformerStatus())
			}
		}
		if watches := len(f.takeByVerb()[apitest.Watch]); watches > 8 {
			t.Errorf("got %d watches in half an hour", watches)
		}
		release()
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
	})
}

func TestARenewedWatchThatGetsNoBookmarksIsNotTakenForSilent(t *testing.T) {
	bubble(t, func(f *fixture) {
		bookmark := apitest.Event(watch.Bookmark, &gardenv1.Cactus{TypeMeta: f.server.Cacti()[0].TypeMeta, ObjectMeta: metav1.ObjectMeta{ResourceVersion: "3"}})
		end := f.scriptWatches(func() (frames []byte) {
			frames, bookmark = bookmark, nil
			return frames
		})
		f.sync()
		time.Sleep(time.Minute)
		end()
		time.Sleep(299 * time.Second)
		f.expectRequests(apitest.Watch)
	})
}

func TestATweakThatClearsTheVersionGetsPagesInARelistToo(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.refuse(noStreamedLists, apitest.StreamedList)
		f.sync()
		f.server.Mute("")
		for n := range 600 {
			f.server.Put(strconv.Itoa(n), 1)
		}
		f.server.Compact()
		time.Sleep(time.Second)
		var limits []string
		for _, r := range f.takeByVerb()[apitest.List] {
			limits = append(limits, r.Param("limit"))
		}
		apitest.Equal(t, "limits", limits, slices.Repeat([]string{"500"}, 2)...)
	}, externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.ResourceVersion = "" }))
}

func TestBehindAProxyThatAnswers502RecoveryIsQuick(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){"watching": (*fixture).sync, "starting": func(*fixture) {}} {
		t.Run(name, func(t *testing.T) {
			withTenants(t, 100, func(f *tenants) {
				must(f.T, f.informer.SetWatchErrorHandler(nil))
				prepare(f.fixture)
				time.Sleep(time.Minute)
				outage, end := context.WithTimeout(f.Context(), 15*time.Second)
				defer end()
				f.server.Intercept(func(apitest.Request) (*http.Response, error) {
					if outage.Err() == nil {
						return apitest.Reply(http.StatusBadGateway, "text/html", []byte("<html>")), nil
					}
					return nil, nil
				})
				f.server.Disconnect()
				f.factory.StartWithContext(f.Context())
				time.Sleep(17 * time.Second)
				f.expectState(factory.Watching, true)
			})
		})
	}
}

func TestAWaitThatNeedsAListEndsAWatchWhoseHeadersAreHeld(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.SetHabits(apitest.Habits{HoldsHeaders: true, NoStreamedLists: true, OpaqueVersions: true})
		f.sync()
		time.Sleep(time.Minute)
		must(f.T, f.factory.WaitForFresh(f.within(time.Second)))
	})
}

func TestTheProgramsOwnWriteToTheStoreIsNotTakenForAReplay(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.SetHabits(apitest.Habits{OpaqueVersions: true})
		f.sync()
		time.Sleep(time.Minute)
		must(f.T, f.informer.GetStore().Add(cactus("c", 1)))
		f.server.Put("c", 1)
		synctest.Wait()
		f.server.EndWatches([]byte{})
		time.Sleep(time.Minute)
		f.expectCounts(map[string]int{apitest.Watch: 1})
	})
}

func TestAListIsTriedAlthoughTheRequestBeforeItKeepsFailing(t *testing.T) {
	bubble(t, func(f *fixture) {
		began := time.Now()
		f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			if r.Verb() == apitest.Metadata || time.Since(began) < time.Second {
				return apitest.Reply(http.StatusBadGateway, "text/html", nil), nil
			}
			return nil, nil
		})
		f.sync()
		if took := time.Since(began); took > 10*time.Second {
			t.Errorf("the sync took %v", took)
		}
	})
}
