package reflector_test

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// versionedJournal has the methods that a store may have beside those that it must.
type versionedJournal struct{ *journal }

func (j versionedJournal) Bookmark(version string) error { return j.note("bookmark %s", version) }
func (j versionedJournal) UpdateResourceVersion(version string) {
	_ = j.note("version %s", version)
}

func TestTheStoreGetsTheCallsAndTheServerTheRequestsOfClientGo(t *testing.T) {
	onAll(t, func(f fixture, build constructor) {
		f.server.SetHabits(apitest.Habits{BookmarkEvery: time.Minute})
		r := build(versionedJournal{f.store}, cache.ReflectorOptions{})
		f.start(r.RunWithContext)
		f.expect("replace [a=1 b=1]")
		_, listed := f.server.Snapshot()
		version := func(later int) string { return strconv.Itoa(listed + later) }

		f.server.Put("c", 1)
		f.server.Put("a", 2)
		f.server.Delete("b")
		f.expect("add c=1", "version "+version(1), "update a=2", "version "+version(2), "delete b=1", "version "+version(3))
		f.server.WriteElsewhere()
		time.Sleep(time.Minute)
		f.expect("bookmark "+version(4), "version "+version(4))
		apitest.Equal(f.T, "requests", apitest.Verbs(f.server.TakeRequests()), apitest.StreamedList)
		apitest.Equal(f.T, "version and type", []string{r.LastSyncResourceVersion(), r.TypeDescription()}, version(4), "*v1.Cactus")
	})
}

// The kubelet stops an idle reflector, runs it again later, and waits for that call.
func TestEachRunBeginsWithAReplace(t *testing.T) {
	onAll(t, func(f fixture, build constructor) {
		r := build(f.store, cache.ReflectorOptions{})
		f.start(r.RunWithContext)()
		f.server.Put("a", 2)
		f.start(r.RunWithContext)
		f.expect("replace [a=1 b=1]", "replace [a=2 b=1]")
	})
}

func TestARelistGivesEveryObject(t *testing.T) {
	onAll(t, func(f fixture, build constructor) {
		f.start(build(f.store, cache.ReflectorOptions{}).RunWithContext)
		f.server.Mute("")
		f.server.Put("a", 2)
		f.server.Compact()
		time.Sleep(time.Minute)
		f.expect("replace [a=1 b=1]", "replace [a=2 b=1]")
	})
}

func TestARestoreBehindAnErrorIsPutRight(t *testing.T) {
	onAll(t, func(f fixture, build constructor) {
		restore := f.server.Backup()
		f.server.Put("lost", 1)
		store := cache.NewStore(cache.MetaNamespaceKeyFunc)
		f.start(build(store, cache.ReflectorOptions{}).RunWithContext)
		restore()
		f.server.WriteElsewhere()
		f.server.WriteElsewhere()
		f.server.EndWatches(apitest.ErrorEvent(apierrors.NewInternalError(errors.New("etcd is away"))))
		time.Sleep(time.Minute)
		apitest.Equal(f.T, "keys", slices.Sorted(slices.Values(store.ListKeys())), "desert/a", "desert/b")
	})
}

// The program's ListerWatcher may turn any list into a whole one, as kube-state-metrics can.
func TestAWatchsErrorCostsOneList(t *testing.T) {
	onAll(t, func(f fixture, build constructor) {
		f.start(build(f.store, cache.ReflectorOptions{}).RunWithContext)
		time.Sleep(time.Minute)
		f.server.TakeRequests()
		f.server.EndWatches(apitest.ErrorEvent(apierrors.NewInternalError(errors.New("etcd is away"))))
		time.Sleep(time.Minute)
		lists := slices.DeleteFunc(apitest.Verbs(f.server.TakeRequests()), func(verb string) bool { return verb == apitest.Watch })
		apitest.Equal(f.T, "lists", lists, apitest.StreamedList)
	})
}

func TestARefusedListIsMadeAgainAndARefusedChangeIsNot(t *testing.T) {
	onAll(t, func(f fixture, build constructor) {
		f.server.SetHabits(apitest.Habits{NoStreamedLists: true})
		f.store.refuse(errors.New("full"))
		r := build(f.store, cache.ReflectorOptions{})
		f.start(r.RunWithContext)
		f.expect("replace [a=1 b=1]")
		apitest.Equal(f.T, "version", []string{r.LastSyncResourceVersion()}, "")
		f.store.refuse(nil)
		time.Sleep(time.Minute)
		f.expect("replace [a=1 b=1]")

		f.store.refuse(errors.New("full"))
		f.server.Put("a", 2)
		time.Sleep(time.Minute)
		f.expect("update a=2")
	})
}

func TestResyncs(t *testing.T) {
	onAll(t, func(f fixture, build constructor) {
		f.start(build(f.store, cache.ReflectorOptions{ResyncPeriod: time.Minute}).RunWithContext)
		time.Sleep(150 * time.Second)
		f.expect("replace [a=1 b=1]", "resync", "resync")
	})
}

type transformingJournal struct{ *journal }

func (transformingJournal) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) {
		obj.(*gardenv1.Cactus).Spec.Water += 10
		return obj, nil
	}
}

// The store applies its transformer itself to all that it is given.
func TestAStoresTransformerIsOnlyForAStreamedList(t *testing.T) {
	for streams, want := range map[bool]string{true: "replace [a=11 b=11]", false: "replace [a=1 b=1]"} {
		onAll(t, func(f fixture, build constructor) {
			f.server.SetHabits(apitest.Habits{NoStreamedLists: !streams})
			f.start(build(transformingJournal{f.store}, cache.ReflectorOptions{}).RunWithContext)
			f.server.Put("a", 2)
			f.expect(want, "update a=2")
		})
	}
}

func TestTheOptionsTimeTheRequests(t *testing.T) {
	onAll(t, func(f fixture, build constructor) {
		f.server.Intercept(func(apitest.Request) (*http.Response, error) {
			return apitest.Failure(apierrors.NewUnauthorized("who are you")), nil
		})
		options := cache.ReflectorOptions{MinWatchTimeout: time.Hour, Backoff: &wait.Backoff{Duration: 100 * time.Second}}
		f.start(build(f.store, options).RunWithContext)
		time.Sleep(150 * time.Second)
		requests := f.server.TakeRequests()
		apitest.Equal(f.T, "requests", apitest.Verbs(requests), apitest.StreamedList, apitest.List, apitest.StreamedList, apitest.List)
		if seconds, _ := strconv.Atoi(requests[0].Param("timeoutSeconds")); seconds < 3600 || seconds > 7200 {
			f.Errorf("the watch asked for %d seconds", seconds)
		}
	})
}
