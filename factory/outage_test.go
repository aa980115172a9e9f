package factory_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// failWith answers every request with reply for d, and returns the gaps between them.
func (f *fixture) failWith(d time.Duration, reply func() (*http.Response, error)) (gaps []time.Duration) {
	var mu sync.Mutex
	var last time.Time
	f.server.Intercept(func(apitest.Request) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		if !last.IsZero() {
			gaps = append(gaps, time.Since(last))
		}
		last = time.Now()
		return reply()
	})
	f.server.Disconnect()
	time.Sleep(d)
	synctest.Wait()
	f.server.Intercept(nil)
	mu.Lock()
	defer mu.Unlock()
	return gaps
}

func TestRecoveryFromAnOutageIsQuickAndCheap(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		time.Sleep(time.Minute)
		var outage time.Duration
		for _, gap := range f.failWith(15*time.Second, func() (*http.Response, error) { return nil, refused }) {
			if gap < max(outage/16, 250*time.Millisecond) || gap > max(outage/8, 250*time.Millisecond) {
				f.Errorf("%v into the outage, the delay was %v", outage, gap)
			}
			outage += gap
		}
		f.server.TakeRequests()
		f.server.Put("a", 2)
		time.Sleep(15 * time.Second / 8)
		f.expectCalls("update a=1>2")
		f.expectRequests(apitest.Metadata, apitest.Watch)
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for _, reply := range []func() *http.Response{
		func() *http.Response { return apitest.Failure(apierrors.NewTooManyRequests("busy", 0)) },
		func() *http.Response { return apitest.Reply(http.StatusServiceUnavailable, "text/html", nil) },
	} {
		bubble(t, func(f *fixture) {
			f.sync()
			gaps := f.failWith(100*time.Second, func() (*http.Response, error) {
				response := reply()
				response.Header.Set("Retry-After", "45")
				return response, nil
			})
			if len(gaps) != 2 || gaps[0] != 45*time.Second {
				f.Errorf("the delays were %v", gaps)
			}
		})
	}
}

func TestBackoffOption(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		time.Sleep(time.Minute)
		gaps := f.failWith(time.Minute, func() (*http.Response, error) { return apitest.Failure(apierrors.NewTooManyRequests("busy", 0)), nil })
		for n, gap := range gaps {
			if least := min(100*time.Millisecond<<min(n, 8), 2*time.Second); gap < least || gap > 2*least {
				f.Errorf("delay %d was %v", n, gap)
			}
		}
		if len(gaps) < 15 {
			f.Errorf("the delays were %v", gaps)
		}
	}, factory.WithBackoff(100*time.Millisecond, 2*time.Second))
}

func TestSimultaneousListsAreCapped(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.factory.Weather().V1().Forecasts().Informer()
		release := f.holdBack(func(apitest.Request) bool { return true })
		f.factory.StartWithContext(f.Context())
		f.expectRequests(apitest.StreamedList, apitest.StreamedList)
		release()
		f.start()
		if f.server.OpenWatches() != 6 {
			f.Errorf("%d watches are open", f.server.OpenWatches())
		}
	}, factory.WithMaxConcurrentLists(2), factory.WithNamespaces("desert", "east", "west"))
}

func TestARestoredServerIsNoticed(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("c", 1)
		f.server.Put("d", 1)
		f.sync()
		f.failWith(5*time.Second, func() (*http.Response, error) { return nil, refused })
		f.server.Rewind(3)
		f.server.Put("c", 9) // It gets the UID and the version that it had before.
		time.Sleep(10 * time.Second)
		f.expectCalls("tombstone d=1", "update c=1>9")
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
	})
}

// A restarted kube-apiserver has no history, so it answers every resume with 410.
func TestRecoveryFromARestartIsAsQuick(t *testing.T) {
	for range 20 { // The delays are random.
		bubble(t, func(f *fixture) {
			f.sync()
			time.Sleep(time.Minute)
			f.failWith(15*time.Second, func() (*http.Response, error) { return nil, refused })
			f.server.Put("a", 2)
			f.server.Compact()
			time.Sleep(15*time.Second/8 + 250*time.Millisecond)
			f.expectCalls("update a=1>2")
		})
	}
}

func TestRetryAfterHoldsBackTheFallbackList(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.answer(apitest.StreamedList, func(apitest.Request) *http.Response {
			response := apitest.Reply(http.StatusServiceUnavailable, "text/plain", nil)
			response.Header.Set("Retry-After", "5")
			return response
		})
		f.factory.StartWithContext(f.Context())
		time.Sleep(5*time.Second - time.Millisecond)
		f.expectRequests(apitest.StreamedList)
		f.expectState(factory.Retrying, false)
		time.Sleep(time.Millisecond)
		f.expectRequests(apitest.List, apitest.Watch)
	})
}

// A kube-apiserver that is starting answers 403 until it has read its roles.
func TestARestoreIsNoticedThoughTheFirstCheckIsForbidden(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("c", 1)
		f.sync()
		f.failWith(5*time.Second, func() (*http.Response, error) { return nil, refused })
		f.server.Rewind(3)
		var requests atomic.Int32
		f.refuseIf(forbidden, func(apitest.Request) bool { return requests.Add(1) == 1 })
		time.Sleep(10 * time.Second)
		f.expectCalls("tombstone c=1")
	})
}

func TestASilentServerIsNotBlamedForAMissingBookmark(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Intercept(untilDone)
		f.factory.StartWithContext(f.Context())
		expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.within(time.Minute)).Err, "did not answer")
		f.expectRequests(apitest.StreamedList, apitest.List)
	})
}

func TestTheTrialOfANewClientBacksOffLikeAWatch(t *testing.T) {
	for name, tc := range map[string]struct {
		reply func() (*http.Response, error)
		least func(attempt int, outage time.Duration) time.Duration
	}{
		"an outage": {
			func() (*http.Response, error) { return nil, refused },
			func(_ int, outage time.Duration) time.Duration { return max(outage/16, 250*time.Millisecond) },
		},
		"errors": {
			func() (*http.Response, error) { return apitest.Failure(apierrors.NewTooManyRequests("busy", 0)), nil },
			func(attempt int, _ time.Duration) time.Duration { return min(2*time.Second<<attempt, 5*time.Second) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				var tried []time.Time
				f.server.Intercept(func(apitest.Request) (*http.Response, error) {
					tried = append(tried, time.Now())
					return tc.reply()
				})
				err := f.factory.Reload(f.within(time.Minute), externalversions.WithClient(f.clientWith("new")))
				if expectError(f.T, err, "deadline exceeded", "list"); len(tried) < 6 {
					f.Fatalf("it was tried %d times", len(tried))
				}
				for n, at := range tried[:len(tried)-1] {
					if gap, least := tried[n+1].Sub(at), tc.least(n, at.Sub(tried[0])); gap < least || gap > 2*least {
						f.Errorf("delay %d was %v, want %v to twice that", n, gap, least)
					}
				}
			}, factory.WithBackoff(2*time.Second, 5*time.Second))
		})
	}
}
