package factory_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var etcdIsDown = apierrors.NewInternalError(errors.New("etcd has no leader"))

// loseWrites lets the informer see some writes, and then restores the server to before them.
// The server's version is far past the informer's by the time it can ask.
func (f *fixture) loseWrites(writes func()) {
	restore := f.server.Backup()
	writes()
	time.Sleep(time.Minute)
	f.calls.Take()
	f.server.TakeRequests()
	restore()
	for range 100 {
		f.server.WriteElsewhere()
	}
}

// failNextWatch drops the watches, and answers the next one with err.
func (f *fixture) failNextWatch(err *apierrors.StatusError) {
	var failed atomic.Bool
	f.refuseIf(err, func(r apitest.Request) bool { return r.Verb() == apitest.Watch && !failed.Swap(true) })
	f.server.Disconnect()
}

func TestARestoreThatHasPassedOurVersionIsFoundAfterAnError(t *testing.T) {
	notB := factory.WithFilter(func(obj metav1.Object) bool { return obj.GetName() != "b" })
	for name, tc := range map[string]struct {
		lost    func(*apitest.Server)
		options []factory.Option
		want    string
	}{
		"a create":                {func(s *apitest.Server) { s.Put("c", 1) }, nil, "tombstone c=1"},
		"an update":               {func(s *apitest.Server) { s.Put("a", 2) }, nil, "update a=2>1"},
		"a delete":                {func(s *apitest.Server) { s.Delete("a") }, nil, "add a=1"},
		"a delete, with a filter": {func(s *apitest.Server) { s.Delete("a") }, []factory.Option{notB}, "add a=1"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				f.loseWrites(func() { tc.lost(f.server) })
				f.failNextWatch(etcdIsDown)
				time.Sleep(5 * time.Second)
				f.expectCalls(tc.want)
			}, tc.options...)
		})
	}
}

func TestARestoreIsFoundUnderSteadyWrites(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.loseWrites(func() { f.server.Put("c", 1) })
		f.failNextWatch(etcdIsDown)
		for range 50 {
			f.server.Put("a", 7)
			time.Sleep(100 * time.Millisecond)
		}
		f.expectLister("a=7", "b=1")
	})
}

func TestARestoreIsFoundByAClientThatMayOnlyWatch(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.loseWrites(func() { f.server.Put("c", 1) })
		f.refuse(forbidden, apitest.List, apitest.Metadata)
		f.server.EndWatches(apitest.ErrorEvent(etcdIsDown))
		time.Sleep(5 * time.Second)
		f.expectCalls("tombstone c=1")
	})
}

func TestAWaitDoesNotTrustAStoreThatIsYetToBeVerified(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.loseWrites(func() { f.server.Put("c", 1) })
		f.server.Put("a", 2) // The watch reaches the server's version as soon as it opens.
		f.failNextWatch(etcdIsDown)
		for synctest.Wait(); f.get("a").Spec.Water != 2; {
			time.Sleep(time.Millisecond)
		}
		must(t, f.factory.WaitForFresh(f.Context()))
		f.expectLister("a=2", "b=1")
	})
}

func TestTheCheckDoesNotWaitForTheServerToCatchUp(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.SetHabits(apitest.Habits{ChecksVersions: true})
		restore := f.server.Backup()
		f.server.Put("c", 1)
		f.sync()
		time.Sleep(time.Minute)
		restore()
		f.server.Disconnect()
		time.Sleep(time.Second)
		f.server.WriteElsewhere()
		time.Sleep(time.Minute)
		f.expectCalls("tombstone c=1")
	})
}

// After a mere dropped connection client-go resumes too, and stays wrong.
func TestAnEventThatContradictsTheStoreCausesARelist(t *testing.T) {
	for name, tc := range map[string]struct{ lost, later func(*apitest.Server) }{
		"an add of what is stored":    {func(s *apitest.Server) { s.Put("c", 1) }, func(s *apitest.Server) { s.Put("c", 2) }},
		"an update of what is not":    {func(s *apitest.Server) { s.Delete("a") }, func(s *apitest.Server) { s.Put("a", 2) }},
		"a delete of what is not":     {func(s *apitest.Server) { s.Delete("a") }, func(s *apitest.Server) { s.Delete("a") }},
		"an update under another UID": {func(s *apitest.Server) { s.Delete("a"); s.Put("a", 1) }, func(s *apitest.Server) { s.Put("a", 2) }},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				f.loseWrites(func() { tc.lost(f.server); f.server.Put("lost", 1) })
				f.server.Disconnect()
				time.Sleep(time.Minute)
				tc.later(f.server)
				time.Sleep(time.Second)
				if calls := f.calls.Take(); !slices.Contains(calls, "tombstone lost=1") {
					t.Errorf("the handler got %q", calls)
				}
			})
		})
	}
}

func TestAHandlerHearsOfADeleteThatTheProgramHasAnticipated(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		time.Sleep(time.Minute)
		f.server.Disconnect()
		time.Sleep(time.Minute)
		must(t, f.informer.GetStore().Delete(f.get("a")))
		f.server.Delete("a")
		time.Sleep(time.Minute)
		f.expectCalls("delete a=1")
	})
}

func TestVerifyingAHundredNamespacesUnderWritesCostsNoListAndNoToken(t *testing.T) {
	withTenants(t, 100, func(f *tenants) {
		f.sync()
		time.Sleep(time.Minute)
		mostInFlight := f.delay(20 * time.Millisecond)
		f.server.EndWatches(apitest.ErrorEvent(etcdIsDown))
		for n := range 300 {
			for _, namespace := range f.namespaces[:3] {
				f.server.Put(fmt.Sprint(namespace, "/brief-", n), 1)
				f.server.Delete(fmt.Sprint(namespace, "/brief-", n-5))
			}
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		f.expectCounts(map[string]int{apitest.Watch: 100, apitest.Metadata: 101})
		if mostInFlight() > 16 {
			t.Errorf("%d lists were in flight", mostInFlight())
		}
	})
}

func TestVerificationsBackOffAsRelistsDo(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		for range 40 {
			f.server.Put("a", 1)
			time.Sleep(3 * time.Second)
			f.server.EndWatches(apitest.ErrorEvent(etcdIsDown))
		}
		lists := slices.DeleteFunc(f.takeByVerb()[apitest.Metadata], func(r apitest.Request) bool { return r.Param("limit") == "1" })
		if len(lists) < 3 || len(lists) > 10 {
			t.Errorf("got %d lists of metadata in two minutes", len(lists))
		}
	})
}

func TestTheCheckHasNoSelectorUnlessTheServerDemandsIt(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		expectChecks := func(want ...string) {
			t.Helper()
			time.Sleep(time.Minute)
			f.server.Disconnect()
			time.Sleep(time.Second)
			var got []string
			for _, r := range f.takeByVerb()[apitest.Metadata] {
				got = append(got, r.Param("labelSelector")+";"+r.Param("fieldSelector"))
			}
			apitest.Equal(t, "the selectors of the checks", got, want...)
		}
		const broad, narrow = ";spec.nodeName=n", "water=odd;type=Warning,spec.nodeName=n"
		expectChecks(broad)
		f.refuseIf(forbidden, func(r apitest.Request) bool { return r.Param("labelSelector") == "" })
		expectChecks(broad, narrow)
		expectChecks(narrow)
	}, externalversions.WithTweakListOptions(func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = "water=odd", "type=Warning,spec.nodeName=n"
	}))
}

func TestANamespaceThatHangsHoldsUpNoOther(t *testing.T) {
	for _, count := range []int{2, 100} {
		withTenants(t, count, func(f *tenants) {
			var hanging atomic.Pointer[string]
			began := time.Now()
			f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
				if time.Since(began) < 300*time.Millisecond {
					return apitest.Reply(http.StatusServiceUnavailable, "text/html", nil), nil
				}
				if hanging.CompareAndSwap(nil, new(r.Namespace())); *hanging.Load() == r.Namespace() {
					return untilDone(r)
				}
				return nil, nil
			})
			must(t, f.informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}))
			f.factory.StartWithContext(f.Context())
			time.Sleep(2 * time.Second)
			if checks := len(f.takeByVerb()[apitest.Metadata]); f.server.OpenWatches() != count-1 || checks > 4 {
				t.Errorf("%d of %d namespaces have a watch, after %d checks", f.server.OpenWatches(), count, checks)
			}
		})
	}
}

func TestANamespaceThatIsRevokedDuringAReloadDoesNotGoBackInTime(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		// What a replica that gets no further than this would answer.
		reply, err := f.server.RoundTrip(httptest.NewRequest(http.MethodGet, "/apis/garden.example.com/v1/cacti", nil))
		must(t, err)
		lagging, err := io.ReadAll(reply.Body)
		must(t, err)

		var revoked atomic.Bool
		slow := make(chan struct{})
		f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			switch {
			case r.Namespace() == "east":
				<-slow
			case r.Namespace() == apitest.Namespace && revoked.Load():
				return apitest.Failure(forbidden), nil
			}
			return nil, nil
		})
		done := background(func() { f.reload(factory.WithOptionalNamespaces(apitest.Namespace, "east")) })
		time.Sleep(2 * time.Second)
		revoked.Store(true)
		f.server.Disconnect()
		time.Sleep(5 * time.Second)
		f.server.Put("a", 2)
		f.server.Put("c", 1)
		f.expectCalls("update a=1>2", "add c=1")
		close(slow)
		<-done

		f.server.SetHabits(apitest.Habits{NoStreamedLists: true})
		f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			if version := r.Param("resourceVersion"); r.Verb() == apitest.List && (version == "0" || version == "3") {
				return apitest.Reply(http.StatusOK, "application/json", lagging), nil
			}
			return nil, nil
		})
		time.Sleep(2 * time.Minute)
		f.expectState(factory.Watching, true)
		f.expectCalls()
	})
}

func TestARestoreIsFoundIfTheServerRefusesResourceVersionMatch(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.loseWrites(func() { f.server.Put("c", 1) })
		var refusals atomic.Int64
		f.refuseIf(apierrors.NewBadRequest("resourceVersionMatch is not supported"), func(r apitest.Request) bool {
			refused := r.Verb() == apitest.Metadata && r.Param("resourceVersionMatch") != ""
			if refused {
				refusals.Add(1)
			}
			return refused
		})
		f.server.EndWatches(apitest.ErrorEvent(etcdIsDown))
		time.Sleep(time.Hour)
		if f.expectLister("a=1", "b=1"); refusals.Load() > 10 {
			f.Errorf("%d lists were refused", refusals.Load())
		}
	})
}
