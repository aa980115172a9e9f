package factory_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// countingLimiter is client-go's default rate limiter, and counts the tokens that are taken.
type countingLimiter struct {
	flowcontrol.RateLimiter
	taken atomic.Int32
}

func (l *countingLimiter) Wait(ctx context.Context) error {
	l.taken.Add(1)
	return l.RateLimiter.Wait(ctx)
}

// tenants is a fixture with the default rate limit, on a server with one cactus in each of
// many namespaces. Its test fails if anything takes a token.
type tenants struct {
	*fixture
	namespaces []string
}

func withTenants(t *testing.T, count int, test func(*tenants), options ...factory.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server, f := apitest.New(), &tenants{}
		for n := range count {
			f.namespaces = append(f.namespaces, fmt.Sprintf("t%04d", n))
			server.Put(f.namespaces[n]+"/a", 1)
		}
		limiter, config := &countingLimiter{RateLimiter: flowcontrol.NewTokenBucketRateLimiter(rest.DefaultQPS, rest.DefaultBurst)}, server.Config()
		config.RateLimiter = limiter
		f.fixture = newFixture(t, versioned.NewForConfigOrDie(config), slices.Concat([]factory.Option{factory.WithNamespaces(f.namespaces...)}, options)...)
		f.server = server
		must(f.T, f.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { t.Errorf("the error handler got %v", err) }))
		test(f)
		if taken := limiter.taken.Load(); taken > 0 {
			t.Errorf("%d tokens were taken from the program's rate limiter", taken)
		}
	})
}

// takeByVerb returns the requests since the last time.
func (f *fixture) takeByVerb() map[string][]apitest.Request {
	synctest.Wait()
	byVerb := map[string][]apitest.Request{}
	for _, r := range f.server.TakeRequests() {
		byVerb[r.Verb()] = append(byVerb[r.Verb()], r)
	}
	return byVerb
}

func (f *fixture) expectCounts(want map[string]int) map[string][]apitest.Request {
	f.Helper()
	got := f.takeByVerb()
	for _, verb := range []string{apitest.StreamedList, apitest.List, apitest.Watch, apitest.Metadata} {
		if len(got[verb]) != want[verb] {
			f.Errorf("got %d requests of the kind %q, want %d", len(got[verb]), verb, want[verb])
		}
	}
	return got
}

// delay makes each request take a while, and returns the most lists that were in flight at once.
func (f *fixture) delay(latency time.Duration) (mostInFlight func() int) {
	var mu sync.Mutex
	var now, most int
	count := func(r apitest.Request, change int) {
		mu.Lock()
		defer mu.Unlock()
		if r.Verb() == apitest.Metadata {
			now += change
			most = max(most, now)
		}
	}
	f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		count(r, 1)
		defer count(r, -1)
		time.Sleep(latency)
		return nil, nil
	})
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return most
	}
}

func TestDroppedConnectionsCostOneCheckFromTheServersCache(t *testing.T) {
	withTenants(t, 100, func(f *tenants) {
		f.sync()
		time.Sleep(time.Minute)
		f.server.Disconnect()
		f.server.Put("t0099/a", 2)
		f.expectCalls("update t0099/a=1>2") // No time has passed.
		time.Sleep(time.Minute)
		for _, check := range f.expectCounts(map[string]int{apitest.Watch: 100, apitest.Metadata: 1})[apitest.Metadata] {
			apitest.Equal(t, "the check", []string{check.Param("resourceVersion"), check.Param("resourceVersionMatch"), check.Param("limit")}, "1", "NotOlderThan", "1")
		}
	})
}

func TestAFailingCheckHoldsUpNoWatchAndIsTriedAgain(t *testing.T) {
	for _, err := range []*apierrors.StatusError{apierrors.NewTooManyRequests("", 1), apierrors.NewTimeoutError("slow", 0)} {
		withTenants(t, 100, func(f *tenants) {
			f.sync()
			time.Sleep(time.Minute)
			f.refuse(err, apitest.Metadata, apitest.List)
			f.server.Disconnect()
			time.Sleep(time.Minute)
			f.expectState(factory.Watching, true)
			if checks := len(f.takeByVerb()[apitest.Metadata]); checks < 2 || checks > 8 {
				t.Errorf("got %d checks in a minute, want those of one back-off", checks)
			}

			f.server.Rewind(100)
			f.server.Intercept(nil)
			time.Sleep(time.Minute)
			f.expectCalls("tombstone t0099/a=1")
		})
	}
}

func TestARestoreDuringAStopIsFoundWithNoWait(t *testing.T) {
	withTenants(t, 100, func(f *tenants) {
		f.sync()
		f.server.Put("t0007/b", 1)
		f.server.Put("t0008/b", 1)
		f.expectState(factory.Watching, true)
		f.stop()
		f.calls.Take()
		// The new version 102 is not the one that the stream of t0007 has.
		f.server.Rewind(101)
		f.server.WriteElsewhere()
		f.factory.StartWithContext(f.Context())
		time.Sleep(time.Second)
		synctest.Wait()
		apitest.Equal(t, "calls", slices.Sorted(slices.Values(f.calls.Take())), "tombstone t0007/b=1", "tombstone t0008/b=1")
	})
}

func TestARestoreThatAWaitFindsHoldsForEveryNamespace(t *testing.T) {
	withTenants(t, 2, func(f *tenants) {
		f.sync()
		f.server.Put("t0000/b", 1)
		f.server.Put("t0001/b", 1)
		f.expectState(factory.Watching, true)
		f.stop()
		// The new version 4 is not the one that the stream of t0000 has.
		f.server.Rewind(3)
		f.server.WriteElsewhere()
		f.delay(time.Millisecond)
		f.start()
		f.expectLister("t0000/a=1", "t0001/a=1")
		time.Sleep(time.Hour)
		f.expectLister("t0000/a=1", "t0001/a=1")
	})
}

func TestARestartsProofIsQuickAndCapped(t *testing.T) {
	withTenants(t, 100, func(f *tenants) {
		f.sync()
		f.stop()
		f.server.WriteElsewhere()
		mostInFlight, began := f.delay(time.Millisecond), time.Now()
		f.start()
		if took := time.Since(began); took > 40*time.Millisecond || mostInFlight() > 16 {
			t.Errorf("it took %v, with %d lists in flight", took, mostInFlight())
		}
		f.expectCounts(map[string]int{apitest.Watch: 100, apitest.Metadata: 101})
	})
}

func TestCallersWhoWaitTogetherShareAProof(t *testing.T) {
	withTenants(t, 1, func(f *tenants) {
		f.sync()
		f.server.WriteElsewhere()
		f.delay(10 * time.Millisecond)
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				if err := f.factory.WaitForFresh(f.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if requests := len(f.takeByVerb()[apitest.Metadata]); requests > 4 {
			t.Errorf("100 callers made %d requests", requests)
		}
	})
}

func TestSoakOfAReloadToManyNamespacesUnderWrites(t *testing.T) {
	for name, options := range map[string][]factory.Option{"the same selector": nil, "another selector": {selecting("water=odd")}} {
		t.Run(name, func(t *testing.T) {
			namespaces := 100
			if os.Getenv("SOAK") != "" {
				namespaces = 1000
			}
			withTenants(t, namespaces, func(f *tenants) {
				f.reload(externalversions.WithNamespace(""))
				f.sync()
				f.delay(20 * time.Millisecond)
				done := background(func() { f.reload(append(options, factory.WithNamespaces(f.namespaces...))...) })
				var longest time.Duration
				for water := int32(3); !isClosed(done); water += 2 {
					written := time.Now()
					f.server.Put("t0000/a", water)
					f.server.Put("t0001/b", 2*water) // The new selector does not match it.
					for synctest.Wait(); !slices.Contains(f.calls.Take(), fmt.Sprintf("update t0000/a=%d>%d", water-2, water)); {
						time.Sleep(time.Millisecond)
					}
					longest = max(longest, time.Since(written))
					time.Sleep(5 * time.Millisecond)
				}
				if proofs := len(f.takeByVerb()[apitest.Metadata]); longest > 100*time.Millisecond || proofs > 2 {
					t.Errorf("an event waited %v, and %d requests were proofs", longest, proofs)
				}
			})
		})
	}
}

func TestAReloadDoesNotBringBackWhatARelistShowedToBeGone(t *testing.T) {
	withTenants(t, 2, func(f *tenants) {
		f.reload(externalversions.WithNamespace(""))
		f.sync()
		f.server.Mute("")
		f.server.Put("t0000/b", 1) // Only the new stream will see it.
		slow := make(chan struct{})
		f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			if r.Namespace() == "t0001" {
				<-slow
			}
			return nil, nil
		})
		done := background(func() { f.reload(factory.WithNamespaces(f.namespaces...)) })
		synctest.Wait()

		f.server.Mute("", "t0000")
		f.server.Delete("t0000/b")
		f.refuseIf(apierrors.NewTooManyRequests("", 1), in("t0000"))
		f.server.Compact()
		time.Sleep(time.Second)
		must(f.T, f.factory.WaitForFresh(f.within(time.Second)))
		close(slow)
		time.Sleep(100 * time.Millisecond)
		f.expectLister("t0000/a=1", "t0001/a=1")
		f.server.Intercept(nil)
		<-done
		f.expectCalls()
	})
}

func TestAnAbsentKindIsAskedForOnceForAllNamespaces(t *testing.T) {
	withTenants(t, 20, func(f *tenants) {
		f.server.Uninstall()
		f.sync()
		time.Sleep(time.Minute)
		f.server.TakeRequests()
		time.Sleep(time.Minute)
		if polls := len(f.server.TakeRequests()); polls < 6 || polls > 12 {
			t.Errorf("got %d requests in a minute, want one every 5 to 10 seconds", polls)
		}
		f.server.Install()
		time.Sleep(10 * time.Second)
		if got := f.status(); got.Objects != 20 || got.State != factory.Watching {
			t.Errorf("10 seconds after it was installed: %v", f.factory.InformerStatus())
		}
	}, factory.Optional())
}

func TestANewClientIsTriedOutsideItsRateLimit(t *testing.T) {
	withTenants(t, 100, func(f *tenants) {
		f.sync()
		config, began := f.server.Config(), time.Now()
		f.reload(externalversions.WithClient(versioned.NewForConfigOrDie(config)))
		if took := time.Since(began); took > 0 {
			t.Errorf("it took %v", took)
		}
	})
}
