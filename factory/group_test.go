package factory_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientdynamic "k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/internal/apitest"
	"github.com/safeinformer/safeinformer/factory/kube"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	weatherv1 "github.com/safeinformer/safeinformer/generate/example/apis/weather/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

// family is a generated factory of owners, and a kube factory of their children. Each has a
// server of its own, with a=1, b=1 and east/c=1, and begins in the first namespace.
type family struct {
	*fixture
	children *fixture
	kube     anyFactory
	group    factory.Lifecycle
}

func withFamily(t *testing.T, test func(family)) {
	t.Helper()
	first := factory.WithNamespaces(apitest.Namespace)
	bubble(t, func(owners *fixture) {
		f := family{fixture: owners, children: &fixture{T: owners.T, server: apitest.New()}}
		f.server.Put("east/c", 1)
		for _, name := range []string{"a", "b", "east/c"} {
			f.children.server.Put(name, 1)
		}
		f.kube, f.children.informer = kubeFlavor(cactiAsConfigMaps{f.children.server}.clientset()).build(first, factory.LeftScopeAsDelete(true))
		f.Cleanup(f.kube.Shutdown)
		f.group = factory.Group(f.factory, f.kube)
		f.kube.StartWithContext(f.Context())
		f.sync()
		f.children.server.TakeRequests()
		test(f)
	}, first)
}

func (f family) reloadAll(options ...factory.Option) error {
	return f.group.Reload(f.within(time.Hour), options...)
}

func (f family) expectChildren(want ...string) {
	f.Helper()
	apitest.Equal(f.T, "children", keysOf(f.children.informer), want...)
}

func TestAGroupShowsNothingUntilItsSlowestMemberHasListed(t *testing.T) {
	withFamily(t, func(f family) {
		release := f.holdBack(in("east"))
		reloaded := background(func() { must(f.T, f.reloadAll(factory.WithNamespaces("east"))) })
		time.Sleep(5 * time.Second)
		f.children.server.Put("d", 1)
		f.expectCalls()
		f.expectChildren("desert/a", "desert/b", "desert/d") // No worker can see its child vanish.

		release()
		<-reloaded
		f.expectChildren("east/c")
		f.expectCalls("left a=1", "left b=1", "add east/c=1")
	})
}

// holdCutOver reloads to the namespace east, and keeps the children's store from cutting over until gate is closed.
func (f family) holdCutOver() (gate chan struct{}, reloaded <-chan struct{}) {
	release := f.holdBack(in("east"))
	reloaded = background(func() { must(f.T, f.reloadAll(factory.WithNamespaces("east"))) })
	synctest.Wait()
	// An index that is added after a list has been read is given its objects as the store cuts over.
	gate = make(chan struct{})
	must(f.T, f.children.informer.AddIndexers(cache.Indexers{"slow": func(obj any) ([]string, error) {
		if obj.(metav1.Object).GetNamespace() == "east" {
			<-gate
		}
		return nil, nil
	}}))
	release()
	synctest.Wait()
	return gate, reloaded
}

func TestNoHandlerOfAGroupHearsBeforeEveryStoreShows(t *testing.T) {
	withFamily(t, func(f family) {
		gate, reloaded := f.holdCutOver()
		f.expectCalls()
		f.expectLister("east/c=1")
		if isClosed(reloaded) {
			f.Error("the reload has returned before a store had cut over")
		}
		close(gate)
		<-reloaded
		f.expectCalls("left a=1", "left b=1", "add east/c=1")
	})
}

func TestAGroupReloadsNoMemberIfOneFails(t *testing.T) {
	withFamily(t, func(f family) {
		f.children.revoke("east")
		expectError(f.T, f.reloadAll(factory.WithNamespaces("east")), `failed to list configmaps.v1 in namespace "east"`)
		f.reload(factory.WithResync(0)) // It would apply whatever the failed reload had left behind.
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
		f.expectChildren("desert/a", "desert/b")
		if open := f.server.OpenWatches() + f.children.server.OpenWatches(); open != 2 {
			f.Errorf("%d watches are open", open)
		}

		must(f.T, f.kube.Stop(f.Context()))
		f.kube.Shutdown()
		expectError(f.T, f.reloadAll(factory.WithNamespaces("east")), "has been shut down")
		f.expectCalls()
	})
}

func TestAnOptionGoesToTheMembersThatItFits(t *testing.T) {
	withFamily(t, func(f family) {
		loose, unstructured := dynamicFlavor(clientdynamic.NewForConfigOrDie(f.server.Config())).build(factory.WithNamespaces(apitest.Namespace), factory.LeftScopeAsDelete(true))
		f.Cleanup(loose.Shutdown)
		loose.StartWithContext(f.Context())
		f.group = factory.Group(f.group, loose)

		must(f.T, f.reloadAll(factory.For(&corev1.ConfigMap{}, factory.WithNamespaces("east"))))
		f.expectChildren("east/c")
		must(f.T, f.reloadAll(factory.For(factory.Resource(cactiResource), factory.WithNamespaces("east"))))
		apitest.Equal(f.T, "the dynamic factory's keys", keysOf(unstructured), "east/c")
		f.expectCalls()

		// No member has this kind yet.
		must(f.T, f.reloadAll(factory.For(&weatherv1.Forecast{}, selecting("sunny"))))
		f.factory.Weather().V1().Forecasts().Informer()
		f.start()
		if got := f.factory.InformerStatus().Informers[1].Streams[0].LabelSelector; got != "sunny" {
			f.Errorf("the later informer selects %q", got)
		}

		other := apitest.New()
		other.Host = "http://other.invalid"
		other.Put("east/z", 1)
		must(f.T, f.reloadAll(kube.WithClient(cactiAsConfigMaps{other}.clientset())))
		f.expectChildren("east/z")
		f.expectCalls()

		f.group = factory.Group(f.factory, f.kube)
		for why, option := range map[string]factory.Option{
			"bad option WithClient, which fits no member": dynamic.WithClient(clientdynamic.NewForConfigOrDie(other.Config())),
			"bad option For, which fits no member":        factory.For(factory.Resource(cactiResource), factory.Relist()),
			"the object is nil":                           factory.For(nil),
			"is not this factory's kind of client":        factory.For(&corev1.ConfigMap{}, externalversions.WithClient(other.Clientset())),
			"bad option WithFilter for *v1.ConfigMap":     factory.For(&corev1.ConfigMap{}, factory.WithFilter(nil)),
		} {
			expectError(f.T, f.reloadAll(factory.WithNamespaces("east"), option), why)
		}
		f.expectCalls()
	})
}

func TestGroupsThatOverlapCanBeReloadedAtOnceAndFromAHandler(t *testing.T) {
	withFamily(t, func(f family) {
		f.handle(&apitest.Recorder{Hook: func(line string) {
			if line == "list a=1" {
				must(f.T, f.reloadAll(factory.Relist()))
			}
		}})
		var reloads sync.WaitGroup
		for _, l := range []factory.Lifecycle{f.group, factory.Group(f.kube, f.factory), f.kube, f.factory} {
			reloads.Go(func() {
				for range 10 {
					must(f.T, l.Reload(f.within(time.Hour), factory.Relist()))
				}
			})
		}
		reloads.Wait()
		if relists := f.status().Relists; relists != 31 {
			f.Errorf("there were %d relists, want 31", relists)
		}
	})
}

func TestAGroupWaitsForEveryMember(t *testing.T) {
	withFamily(t, func(f family) {
		f.children.server.Allow(0)
		f.children.server.Delete("a")
		must(f.T, f.group.WaitForFresh(f.within(time.Minute)))
		f.expectChildren("desert/b")

		f.stop()
		expectError(f.T, f.group.WaitForFresh(f.within(time.Minute)), "*v1.Cactus", "the informer is stopped")
	})
}

func TestAStuckHandlerKeepsNoMemberOfAGroupRunning(t *testing.T) {
	withFamily(t, func(f family) {
		release := make(chan struct{})
		f.handle(&apitest.Recorder{Hook: func(string) { <-release }})
		synctest.Wait()
		var err error
		stopped := background(func() { err = f.group.Stop(f.within(time.Minute)) })
		synctest.Wait()
		if open := f.children.server.OpenWatches(); open != 0 {
			f.Errorf("%d watches of the other member are open", open)
		}
		if <-stopped; !errors.Is(err, context.DeadlineExceeded) {
			f.Errorf("Stop gave %v", err)
		}
		close(release)
		must(f.T, f.group.Stop(f.within(time.Minute)))
	})
}

func TestAGroupRemovesAKindFromTheMemberThatHasIt(t *testing.T) {
	withFamily(t, func(f family) {
		must(f.T, f.group.Remove(f.Context(), &corev1.ConfigMap{}))
		expectError(f.T, f.group.Remove(f.Context(), factory.Resource(cactiResource)), "is for dynamic factories")
		if informers := f.group.InformerStatus().Informers; len(informers) != 1 || informers[0].Resource != "cacti.v1.garden.example.com" {
			f.Errorf("the informers are %v", informers)
		}
	})
}

func TestAGroupIsReadyWhileAllOfItsMembersAre(t *testing.T) {
	withFamily(t, func(f family) {
		twin := newFixture(f.T, f.server.Clientset(), selecting("water=even"))
		group := factory.Group(f.factory, f.kube, twin.factory)
		expect := func(state factory.State, code int, body string) {
			f.Helper()
			synctest.Wait()
			reply := httptest.NewRecorder()
			factory.Readiness(group).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/readyz", nil))
			if got := group.InformerStatus().State; got != state || reply.Code != code || reply.Body.String() != body {
				f.Errorf("the group is %s, and the reply %d %q", got, reply.Code, reply.Body)
			}
		}
		expect(factory.NotStarted, http.StatusServiceUnavailable, "not ready; the factory's state is NotStarted\ncacti.v1.garden.example.com#3: NotStarted\n")
		twin.start()
		expect(factory.Running, http.StatusOK, "ok\n")

		f.children.revoke(apitest.Namespace)
		f.children.server.Disconnect()
		time.Sleep(time.Minute)
		expect(factory.Running, http.StatusServiceUnavailable, "not ready; the factory's state is Running\nconfigmaps.v1: Retrying\n")
		must(f.T, group.Reload(f.Context(), factory.For(&corev1.ConfigMap{}, factory.WithOptionalNamespaces(apitest.Namespace))))
		expect(factory.Running, http.StatusOK, "ok\n")
	})
}

func TestABadGroupIsRefusedByNameAndDoesNothing(t *testing.T) {
	withFamily(t, func(f family) {
		for _, bad := range []struct {
			group factory.Lifecycle
			why   string
		}{
			{factory.Group(), "it has no members"},
			{factory.Group(f.factory, nil), "member 2 is nil"},
			{factory.Group((*reloadCounter)(nil)), "member 1 is nil"},
			{factory.Group(f.factory, f.kube, f.factory), "member 3 is a factory that is in the group already"},
			{factory.Group(f.group, &reloadCounter{Lifecycle: f.kube}), "member 2 is a factory that is in the group already"},
			{factory.Group(f.factory, factory.Group()), "it has no members"},
		} {
			status := bad.group.InformerStatus()
			for _, err := range []error{
				bad.group.Reload(f.Context(), factory.WithNamespaces("east")), bad.group.Stop(f.Context()),
				bad.group.Remove(f.Context(), &gardenv1.Cactus{}), bad.group.WaitForFresh(f.Context()), errors.New(status.Error),
			} {
				expectError(f.T, err, "bad factory.Group: "+bad.why)
			}
			if status.State != factory.Failed || status.Ready {
				f.Errorf("the status is\n%v", status)
			}
		}
		f.expectRequests()
		f.expectState(factory.Watching, true)
	})
}
