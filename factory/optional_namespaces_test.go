package factory_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// withOptionalTenants is withTenants for 100 optional namespaces.
func withOptionalTenants(t *testing.T, test func(*tenants)) {
	t.Helper()
	withTenants(t, 100, func(f *tenants) {
		f.reload(factory.WithOptionalNamespaces(f.namespaces...))
		test(f)
	})
}

// revoke makes the server refuse new requests in the namespaces, and in no others.
func (f *fixture) revoke(namespaces ...string) {
	f.refuseIf(forbidden, func(r apitest.Request) bool { return slices.Contains(namespaces, r.Namespace()) })
}

func (f *fixture) expectObjects(want int) {
	f.Helper()
	if got := len(f.informer.GetStore().ListKeys()); got != want {
		f.Errorf("the store has %d objects, want %d", got, want)
	}
}

// expectToTake fails unless call takes at most limit on the bubble's clock.
func (f *fixture) expectToTake(limit time.Duration, call func()) {
	f.Helper()
	began := time.Now()
	call()
	if took := time.Since(began); took > limit {
		f.Errorf("it took %v, want at most %v", took, limit)
	}
}

func TestAForbiddenNamespaceLeavesTheOthersServed(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.revoke("east")
		f.expectToTake(0, f.start)
		f.expectCalls("list a=1", "list b=1")
		time.Sleep(time.Hour)
		f.expectState(factory.Retrying, true)
		status := f.status()
		expectError(f.T, errors.New(status.Streams[1].LastError), `grant the verbs "list" and "watch" on resource "cacti" in API group "garden.example.com" in namespace "east"`)
		if healthy := status.Streams[0]; healthy.State != factory.Watching || healthy.LastError != "" || f.informer.LastSyncResourceVersion() != "4" {
			f.Errorf("the healthy stream is %+v, and the version %q", healthy, f.informer.LastSyncResourceVersion())
		}

		f.revoke()
		time.Sleep(time.Minute)
		f.expectCalls("add east/c=1")
		f.expectState(factory.Watching, true)
	}, factory.WithOptionalNamespaces(apitest.Namespace, "east"))
}

func TestRefusedNamespacesHoldUpNothingAndTakeNoToken(t *testing.T) {
	withOptionalTenants(t, func(f *tenants) {
		f.revoke(f.namespaces[50:]...)
		f.expectToTake(0, f.start)
		f.expectObjects(50)
		f.expectCounts(map[string]int{apitest.StreamedList: 100, apitest.Metadata: 50})

		time.Sleep(5 * time.Minute)
		f.server.TakeRequests()
		time.Sleep(10 * time.Minute)
		// Each is asked for every 30 to 60 seconds.
		asked := slices.DeleteFunc(f.server.TakeRequests(), func(r apitest.Request) bool { return r.Namespace() < f.namespaces[50] })
		if verbs := slices.Compact(apitest.Verbs(asked)); len(asked) < 50*10 || len(asked) > 50*21 || !slices.Equal(verbs, []string{apitest.Metadata}) {
			f.Errorf("got %d requests for the refused namespaces, of the kinds %q", len(asked), verbs)
		}
		f.expectState(factory.Retrying, true)

		f.expectToTake(0, f.waitForFresh)
		f.expectToTake(0, func() { f.reload(selecting("water")) })
		f.stop()
		f.expectToTake(0, f.start)

		f.revoke()
		f.expectToTake(0, f.waitForFresh)
		f.expectObjects(100)
	})
}

func TestARevokedNamespaceKeepsWhatItHadAndCatchesUp(t *testing.T) {
	withOptionalTenants(t, func(f *tenants) {
		f.server.Put("t0007/b", 1)
		f.sync()
		time.Sleep(time.Minute)
		f.revoke("t0007")
		f.server.Disconnect()
		f.server.Put("t0007/a", 2)
		f.server.Delete("t0007/b")
		f.server.Put("t0008/a", 2)
		f.expectToTake(time.Second, f.waitForFresh)
		time.Sleep(time.Hour)
		f.expectCalls("update t0008/a=1>2")
		f.expectState(factory.Retrying, true)

		f.reload(factory.Relist())
		f.expectCalls()
		f.expectObjects(101)

		f.revoke()
		time.Sleep(time.Minute)
		f.expectCalls("tombstone t0007/b=1", "update t0007/a=1>2")
	})
}

func TestTheLastNamespaceCanBeDropped(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.reload(factory.WithOptionalNamespaces())
		f.expectCalls("left a=1", "left b=1")
		f.reload(externalversions.WithClient(f.server.Clientset()), selecting("water"))
		f.stop()
		f.start()
		f.waitForFresh()
		time.Sleep(time.Hour)
		f.expectRequests()
		f.expectState(factory.Watching, true)
		if open, streams := f.server.OpenWatches(), f.status().Streams; open != 0 || len(streams) != 0 {
			f.Errorf("%d watches are open, and the streams are %v", open, streams)
		}

		f.reload(externalversions.WithNamespace(""))
		f.expectCalls("add a=1", "add b=1")
		f.reload(factory.WithOptionalNamespaces())
		f.expectCalls("left a=1", "left b=1")
	}, factory.WithOptionalNamespaces(apitest.Namespace))
}

func TestOnlyA403IsAnAnswerForAnOptionalNamespace(t *testing.T) {
	for _, err := range []*apierrors.StatusError{apierrors.NewUnauthorized("no"), apierrors.NewInternalError(errors.New("oops")), notFound} {
		t.Run(fmt.Sprint(err.Status().Code), func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				f.refuseIf(err, in("east"))
				expectError(f.T, f.factory.Reload(f.within(time.Minute), factory.WithOptionalNamespaces("east")), `in namespace "east"`)
				f.expectCalls()
			}, factory.WithOptionalNamespaces(apitest.Namespace))
		})
	}
}

func TestAReloadDecidesWhetherARefusalCounts(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.revoke("east")
		f.factory.StartWithContext(f.Context())
		time.Sleep(time.Hour)
		f.expectState(factory.Retrying, false)

		f.reload(factory.WithOptionalNamespaces(apitest.Namespace, "east"))
		f.expectCalls("list a=1", "list b=1")
		f.expectState(factory.Retrying, true)
		f.expectToTake(time.Second, f.waitForFresh)

		f.reload(factory.WithNamespaces(apitest.Namespace, "east"))
		time.Sleep(time.Hour)
		f.expectState(factory.Retrying, false)
	}, factory.WithNamespaces(apitest.Namespace, "east"))
}

func TestANamespaceThatMayBeListedAndNotWatchedIsPolled(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.refuse(forbidden, apitest.Watch, apitest.StreamedList)
		f.start()
		f.expectLister("a=1", "b=1")
		time.Sleep(10 * time.Minute)
		f.server.TakeRequests()
		f.server.Put("a", 2)
		time.Sleep(10 * time.Minute)
		synctest.Wait()
		f.expectLister("a=2", "b=1")
		if lists := len(f.takeByVerb()[apitest.List]); lists < 5 || lists > 20 {
			f.Errorf("there were %d lists in 10 minutes", lists)
		}
	}, factory.WithOptionalNamespaces(apitest.Namespace))
}
