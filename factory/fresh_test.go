package factory_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func (f *fixture) waitForFresh() {
	f.Helper()
	must(f.T, f.factory.WaitForFresh(f.within(time.Hour)))
}

func TestFreshWhenNothingChanged(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.waitForFresh()
		requests := f.server.TakeRequests()
		if len(requests) != 1 || requests[0].Param("limit") != "1" || requests[0].Param("resourceVersion") != "" {
			f.Errorf("got %q, want one consistent list of one object", apitest.Verbs(requests))
		}
	})
}

func TestFreshWaitsForASlowWatch(t *testing.T) {
	for name, elsewhere := range map[string]bool{"reaching the server's version": false, "short of it": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				f.server.Allow(0)
				f.server.Put("a", 2)
				f.server.Delete("b")
				if elsewhere {
					f.server.WriteElsewhere()
				}
				fresh := background(f.waitForFresh)
				for range 2 {
					time.Sleep(2 * time.Second)
					if isClosed(fresh) {
						f.Fatal("fresh with a change outstanding")
					}
					f.server.Allow(1)
				}
				<-fresh
				f.expectLister("a=2")
				f.expectRequests(apitest.Metadata, apitest.Metadata)
			})
		})
	}
}

func TestFreshStoreNeverShowsAnObjectThatCameAndWent(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Allow(0)
		f.server.Put("brief", 1)
		f.server.Put("brief", 2)
		f.server.Delete("brief")
		f.waitForFresh()

		f.server.Allow(2)
		synctest.Wait()
		f.expectLister("a=1", "b=1")
		f.stop()
		f.start()
		f.expectLister("a=1", "b=1")

		f.server.Allow(-1)
		f.server.Put("brief", 3)
		f.expectCalls("add brief=1", "update brief=1>2", "delete brief=2", "add brief=3")
		f.expectLister("a=1", "b=1", "brief=3")
	})
}

func TestFreshRelistsWhenTheWatchIsStuck(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Allow(0)
		f.server.Delete("b")
		f.waitForFresh()
		f.expectLister("a=1")
		f.server.Allow(-1)
		f.expectCalls("tombstone b=1")
	})
}

func TestFreshRelistsWhenTheServerIsBehind(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("lost", 1)
		f.sync()
		f.stop()
		f.server.Rewind(apitest.Version(f.get("b")))
		f.start()
		f.expectLister("a=1", "b=1")
		f.server.Put("c", 1)
		f.expectCalls("tombstone lost=1", "add c=1")
	})
}

func TestFreshIsNotFooledByATweak(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.stop()
		f.server.Delete("b")
		f.server.WriteElsewhere()
		f.start()
		f.expectCalls("delete b=1")
		requests := f.server.TakeRequests()
		for _, r := range requests {
			if (r.Param("labelSelector") != "!kept" && r.Param("limit") != "1") || r.Param("resourceVersion") == "0" {
				f.Errorf("%s: %s", r.Verb(), r.URL.RawQuery)
			}
		}
		if !slices.Contains(apitest.Verbs(requests), apitest.Metadata) {
			f.Errorf("no proof among %q", apitest.Verbs(requests))
		}
	}, externalversions.WithTweakListOptions(func(options *metav1.ListOptions) {
		options.LabelSelector, options.ResourceVersion = "!kept", "0"
	}))
}

func TestFreshRidesOutAnOutage(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.stop()
		f.server.Intercept(func(apitest.Request) (*http.Response, error) { return nil, refused })
		f.server.Delete("b")
		synced := background(f.start)
		time.Sleep(15 * time.Second)
		if isClosed(synced) {
			f.Fatal("synced in an outage")
		}
		f.server.Intercept(nil)
		<-synced
		f.expectLister("a=1")
	})
}

func TestFailedWaitsWrapBothCauses(t *testing.T) {
	bubble(t, func(f *fixture) {
		check := func(wait string, err error) {
			f.Helper()
			expectError(f.T, err, "Cactus", "no role")
			if !apierrors.IsForbidden(err) || !errors.Is(err, context.DeadlineExceeded) {
				f.Errorf("%s: %v", wait, err)
			}
		}
		f.refuse(forbidden)
		f.factory.StartWithContext(f.Context())
		check("first sync", f.factory.WaitForCacheSyncWithContext(f.within(time.Minute)).AsError())
		check("fresh before the first list", f.factory.WaitForFresh(f.within(time.Minute)))

		f.server.Intercept(nil)
		f.sync()
		f.stop()
		f.refuse(forbidden)
		f.factory.StartWithContext(f.Context())
		check("sync after a restart", f.factory.WaitForCacheSyncWithContext(f.within(time.Minute)).AsError())
		if !f.informer.HasSynced() {
			f.Error("HasSynced went back to false")
		}
	})
}

func TestStopEndsAWaitForFresh(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.refuse(forbidden)
		var err error
		waited := background(func() { err = f.factory.WaitForFresh(f.Context()) })
		time.Sleep(time.Minute)
		f.stop()
		<-waited
		expectError(f.T, err, "Stop was called")
	})
}

func TestPollingTheSyncWaitAfterARestart(t *testing.T) {
	bubble(t, func(f *fixture) {
		ended, cancel := context.WithCancel(f.Context())
		cancel()
		f.sync()
		f.stop()
		f.factory.StartWithContext(f.Context())
		if err := f.factory.WaitForCacheSyncWithContext(ended).Err; !errors.Is(err, context.Canceled) {
			f.Errorf("before the store was known to be fresh: %v", err)
		}
		f.start()
		must(f.T, f.factory.WaitForCacheSyncWithContext(ended).Err)
	})
}

// A replica that lags could otherwise answer with a state that the store is known
// to be past.
func TestARelistIsNotOlderThanAProvenStore(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.WriteElsewhere()
		f.waitForFresh()
		f.server.TakeRequests()
		f.server.Compact()
		time.Sleep(time.Second)
		relist := f.server.TakeRequests()[0]
		apitest.Equal(f.T, "relist", []string{relist.Verb(), relist.Param("resourceVersion")}, apitest.StreamedList, "4")
	})
}

func TestFreshWaitsOutAListThatMayBeOlder(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.refuse(forbidden, apitest.StreamedList)
		f.sync()
		f.server.Allow(0)
		f.server.Put("brief", 1)
		older, err := f.server.RoundTrip(httptest.NewRequest(http.MethodGet, "/cacti", nil))
		must(f.T, err)
		f.server.Delete("brief")

		release := make(chan struct{})
		f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			if r.Verb() == apitest.StreamedList {
				return apitest.Failure(forbidden), nil
			}
			if r.Verb() == apitest.List && r.Param("resourceVersion") != "" {
				<-release
				return older, nil
			}
			return nil, nil
		})
		f.server.Compact()
		time.Sleep(time.Second)

		fresh := background(f.waitForFresh) // The store matches the server, but not for long.
		time.Sleep(time.Second)
		close(release)
		<-fresh
		synctest.Wait()
		f.expectLister("a=1", "b=1")
		f.expectCalls("add brief=1", "tombstone brief=1")
	})
}

func TestAListFromACacheDoesNotProveFreshness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := apitest.New()
		server.Intercept(func(r apitest.Request) (*http.Response, error) {
			if r.Verb() == apitest.StreamedList {
				time.Sleep(time.Second) // The wait begins meanwhile.
				return apitest.Failure(forbidden), nil
			}
			if r.Param("resourceVersion") == "0" {
				t.Error("a waiter was served from a replica's cache")
			}
			return nil, nil
		})
		f := newFixture(t, server.Clientset())
		f.factory.StartWithContext(t.Context())
		f.waitForFresh()
	})
}
