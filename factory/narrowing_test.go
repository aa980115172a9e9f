package factory_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var notAgreed = factory.LeftScopeAsDelete(false)

func TestAReloadThatCanTakeObjectsFromAHandlerIsRefused(t *testing.T) {
	both, everything := factory.WithNamespaces(apitest.Namespace, "empty"), func(metav1.Object) bool { return true }
	elsewhere := apitest.New
	for name, tc := range map[string]struct {
		from factory.Option
		to   func(*fixture) factory.Option
		want string // "" if it is not refused
	}{
		"a namespace with no objects": {both, option(factory.WithNamespaces(apitest.Namespace)), `drops the namespace "empty"`},
		"from all namespaces":         {notAgreed, option(both), "from all namespaces to some"},
		"for one kind":                {both, option(factory.For(&gardenv1.Cactus{}, factory.WithOptionalNamespaces())), "drops the namespace"},
		"a selector that all match":   {notAgreed, option(selecting("water=odd")), "another selector"},
		"another selector":            {selecting("water"), option(selecting("water=odd")), "another selector"},
		"a filter":                    {notAgreed, option(factory.WithFilter(everything)), "filter"},
		"a shard":                     {factory.WithShard(0, 2, factory.ByUID), option(factory.WithShard(0, 3, factory.ByUID)), "shard"},
		"a fake":                      {notAgreed, option(externalversions.WithClient(fake.NewSimpleClientset())), "may reach another server"},
		"another server": {notAgreed, func(*fixture) factory.Option {
			other := elsewhere()
			other.Host = "http://localhost:1"
			return externalversions.WithClient(other.Clientset())
		}, "moves to another server"},

		"one more namespace": {factory.WithNamespaces(apitest.Namespace), option(both), ""},
		"to all namespaces":  {both, option(externalversions.WithNamespace("")), ""},
		"one term less":      {selecting("water=odd,!spines"), option(selecting("!spines")), ""},
		"no more shards":     {factory.WithShard(0, 2, factory.ByUID), option(factory.WithShard(0, 1, factory.ByUID)), ""},
		"a relist":           {selecting("water=odd"), option(factory.Relist()), ""},
		"new credentials":    {notAgreed, func(f *fixture) factory.Option { return externalversions.WithClient(f.server.Clientset()) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				err := f.factory.Reload(f.within(time.Minute), tc.to(f))
				if tc.want == "" {
					must(f.T, err)
					return
				}
				expectError(f.T, err, tc.want, "*v1.Cactus", "main_test.go", "factory.LeftScopeAsDelete(true)", "end the view")
				f.expectRequests()
				f.expectCalls()
				f.reload(tc.to(f), factory.For(&gardenv1.Cactus{}, factory.LeftScopeAsDelete(true)))
			}, notAgreed, tc.from)
		})
	}
}

func option(o factory.Option) func(*fixture) factory.Option {
	return func(*fixture) factory.Option { return o }
}

func TestEndingTheViewLetsAReloadDropANamespace(t *testing.T) {
	for _, throughStandby := range []bool{false, true} {
		onlyViews(t, func(f *fixture) {
			f.server.Put("east/c", 1)
			if throughStandby {
				f.factory.Garden().V1().Cacti().Informer()
				f.start()
			}
			first := f.term()
			first.sync()
			expectError(f.T, f.factory.Reload(f.Context(), factory.WithNamespaces("east")), "LeftScopeAsDelete")
			first.end()
			f.reload(factory.WithNamespaces("east"))
			second := f.term()
			second.start()
			second.expectCalls("list east/c=1")
			first.expectCalls()
		})
	}
}

func TestAHandlerThatIsAddedBeforeTheSwapNeverHearsOfWhatLeaves(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.sync()
		must(f.T, f.informer.RemoveEventHandler(f.registration))
		f.stop()
		f.reload(factory.WithNamespaces("east"))
		registration := f.handle(f.calls)
		f.start()
		f.expectCalls("list east/c=1")
		if !registration.HasSynced() {
			f.Error("the handler has not synced")
		}
	}, notAgreed)
}

func TestAHandlerThatIsAddedDuringAReloadFailsIt(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		must(f.T, f.informer.RemoveEventHandler(f.registration))
		release := f.holdBack(in("east"))
		reloaded := background(func() {
			expectError(f.T, f.factory.Reload(f.Context(), factory.WithNamespaces("east")), "LeftScopeAsDelete")
		})
		synctest.Wait()
		f.handle(f.calls)
		release()
		<-reloaded
		f.expectCallsInAnyOrder("list a=1", "list b=1")
		later := &apitest.Recorder{}
		if f.handle(later); f.status().Objects != 2 || len(later.Take()) != 2 {
			f.Error("the failed reload holds up handlers")
		}
	}, notAgreed)
}

func TestFollowNamespacesReturnsTheRefusal(t *testing.T) {
	bubble(t, func(f *fixture) {
		namespaces := newNamespaces(f.T, "east")
		expectError(f.T, factory.FollowNamespaces(f.Context(), namespaces, isTenant, f.factory), "*v1.Cactus", "LeftScopeAsDelete(true)")

		must(f.T, f.informer.RemoveEventHandler(f.registration))
		f.start()
		namespaces.run(f.T)
		returned := background(func() {
			expectError(f.T, factory.FollowNamespaces(f.Context(), namespaces, isTenant, f.factory), `drops the namespace "east"`)
		})
		time.Sleep(time.Second)
		f.handle(f.calls)
		namespaces.label("east", false)
		<-returned
	}, notAgreed, factory.WithOptionalNamespaces())
}

func TestNoOptionUndoesFollowNamespaces(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.start()
		namespaces := newNamespaces(f.T, apitest.Namespace)
		namespaces.run(f.T)
		stop := follow(f.T, namespaces, f.factory)
		time.Sleep(time.Second)
		for _, o := range []factory.Option{externalversions.WithNamespace(""), factory.WithNamespaces("x"), factory.WithOptionalNamespaces()} {
			expectError(f.T, f.factory.Reload(f.Context(), o), "FollowNamespaces is setting the namespaces")
		}
		if err := factory.FollowNamespaces(f.Context(), namespaces, isTenant, f.factory); err == nil || !strings.Contains(err.Error(), "another FollowNamespaces") {
			f.Errorf("a second follower gives %v", err)
		}
		f.reload(factory.WithResync(time.Hour), factory.WithOptionalNamespaces(apitest.Namespace))
		f.expectLister("a=1", "b=1")
		stop()
		f.reload(factory.WithNamespaces("x"))
	}, factory.WithOptionalNamespaces())
}
