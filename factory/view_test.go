package factory_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clientdynamic "k8s.io/client-go/dynamic"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/informer"
	"github.com/safeinformer/safeinformer/factory/kube"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// term is a view with one informer and handler.
type term struct {
	*fixture
	ctx context.Context
	end context.CancelFunc
}

// onlyViews runs test on a factory that has been asked for nothing, against a server that holds a=1 and b=1.
func onlyViews(t *testing.T, test func(*fixture), options ...factory.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, server: apitest.New()}
		f.server.Put("a", 1)
		f.server.Put("b", 1)
		f.factory = externalversions.NewSharedInformerFactoryWithOptions(f.server.Clientset(), 0, options...)
		t.Cleanup(f.factory.Shutdown)
		test(f)
	})
}

func (f *fixture) term() term {
	ctx, end := context.WithCancel(f.Context())
	view := &fixture{T: f.T, server: f.server, factory: f.factory.View(ctx), calls: &apitest.Recorder{}}
	cacti := view.factory.Garden().V1().Cacti()
	view.informer, view.lister = cacti.Informer(), cacti.Lister()
	view.registration = view.handle(view.calls)
	return term{view, ctx, end}
}

// expectCallsInAnyOrder is for the adds of a store's contents.
func (f *fixture) expectCallsInAnyOrder(want ...string) {
	f.Helper()
	synctest.Wait()
	apitest.Equal(f.T, "handler calls", slices.Sorted(slices.Values(f.calls.Take())), want...)
}

func (f *fixture) expectNoList() {
	f.Helper()
	if verbs := apitest.Verbs(f.server.TakeRequests()); slices.Contains(verbs, apitest.List) || slices.Contains(verbs, apitest.StreamedList) {
		f.Errorf("the requests were %q", verbs)
	}
}

func waterOf(obj any) ([]string, error) {
	return []string{fmt.Sprint(obj.(*gardenv1.Cactus).Spec.Water)}, nil
}

// runLikeAProvisioner is a controller that is handed an informer, and knows nothing of views. It returns
// what it found in its index once it had synced.
func runLikeAProvisioner(t *testing.T, i cache.SharedIndexInformer, stop <-chan struct{}) (dry []string) {
	must(t, i.AddIndexers(cache.Indexers{"water": waterOf}))
	must(t, i.SetWatchErrorHandler(func(*cache.Reflector, error) {}))
	go i.Run(stop)
	if !cache.WaitForCacheSync(stop, i.HasSynced) {
		t.Fatal("it did not sync")
	}
	dry, err := i.GetIndexer().IndexKeys("water", "1")
	must(t, err)
	return dry
}

func TestAnUnchangedControllerRunsInSuccessiveViews(t *testing.T) {
	for _, throughStandby := range []bool{false, true} {
		onlyViews(t, func(f *fixture) {
			if throughStandby {
				f.factory.Garden().V1().Cacti().Informer()
				f.start()
			}
			for n := range 10 {
				name := fmt.Sprint("rival-", n)
				f.server.Mute("") // The last leader's work is late in coming.
				f.server.Put(name, 1)
				time.AfterFunc(time.Second, func() { f.server.Mute() })
				if n > 0 {
					f.server.TakeRequests()
				}

				v := f.term()
				if synctest.Wait(); v.informer.HasSynced() || v.registration.HasSynced() || v.informer.LastSyncResourceVersion() != "" {
					f.Error("it has synced before its start")
				}
				v.expectCalls()
				apitest.Equal(f.T, "the index", runLikeAProvisioner(f.T, v.informer, v.ctx.Done()), "desert/a", "desert/b", "desert/"+name)
				v.expectCallsInAnyOrder("list a=1", "list b=1", "list "+name+"=1")
				time.Sleep(time.Second)
				f.server.Delete(name)
				v.expectCalls("delete " + name + "=1")
				if n > 0 {
					f.expectNoList()
				}

				v.end()
				f.server.Put("b", 1)
				v.expectCalls()
				if status := f.status(); len(status.Handlers) > 0 || !isClosed(shutdownChan(v.registration)) || !v.informer.IsStopped() {
					f.Errorf("the view has ended, and the status is %+v", status)
				}
				if got := f.server.OpenWatches(); (got == 1) != throughStandby {
					f.Errorf("%d watches are open between terms", got)
				}
			}
		})
	}
}

func TestAViewSyncsOnlyOnceItsStoreIsProvedFresh(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Intercept(func(apitest.Request) (*http.Response, error) { return nil, errors.New("no route to the server") })
		f.server.Disconnect()
		f.server.Delete("a")
		v := f.term()
		v.factory.Start(v.ctx.Done())
		expectError(f.T, v.factory.WaitForCacheSyncWithContext(f.within(45*time.Second)).AsError(), "*v1.Cactus", "no route to the server")
		if v.informer.HasSynced() || informer.InScope(v.informer, "desert/b") || v.factory.InformerStatus().Ready {
			f.Error("it trusts a store that is 45 seconds old")
		}
		v.expectCalls()

		f.server.Intercept(nil)
		must(f.T, v.factory.WaitForCacheSyncWithContext(f.within(time.Minute)).AsError())
		v.expectLister("b=1")
		v.expectCalls("list b=1")
		v.expectState(factory.Watching, true)
		if !v.registration.HasSynced() || !informer.InScope(v.informer, "desert/a") {
			f.Error("it has not synced")
		}
	})
}

func TestTheFirstViewMakesOnlyTheRequestsOfAFactory(t *testing.T) {
	onlyViews(t, func(f *fixture) {
		f.term().start()
		f.expectRequests(apitest.StreamedList)
	})
}

func TestAnInformerRunsWhileAnybodyHasStartedIt(t *testing.T) {
	onlyViews(t, func(f *fixture) {
		first, second := f.term(), f.term()
		first.sync()
		second.sync()
		f.factory.Garden().V1().Cacti().Informer()
		own, stop := context.WithCancel(f.Context())
		f.factory.StartWithContext(own)
		watches := func(want int) {
			f.Helper()
			if synctest.Wait(); f.server.OpenWatches() != want {
				f.Errorf("%d watches are open, want %d", f.server.OpenWatches(), want)
			}
		}

		first.end()
		f.server.Put("a", 2)
		first.expectCalls()
		second.expectCalls("update a=1>2")
		stop()
		watches(1)
		f.factory.StartWithContext(f.Context())
		second.end()
		watches(1)
		f.expectRequests()
		f.stop()
		watches(0)
	})
}

func TestAFactorysStopAndStartCoverItsViews(t *testing.T) {
	onlyViews(t, func(f *fixture) {
		v := f.term()
		v.sync()
		release := make(chan struct{})
		v.calls.Hook = func(string) { <-release }
		f.server.Put("a", 2)
		v.expectCalls("update a=1>2")
		expectError(f.T, f.factory.Stop(f.within(time.Second)), "still running: the handler of *v1.Cactus")
		close(release)
		f.stop()
		f.server.Put("a", 3)
		v.expectCalls()
		v.expectState(factory.Stopped, false)
		f.start()
		must(f.T, v.factory.WaitForCacheSyncWithContext(f.within(time.Minute)).AsError())
		v.expectCalls("update a=2>3")
	})
}

func TestAViewsOwnStopChannelPausesItsHandlers(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		v := f.term()
		stop := make(chan struct{})
		returned := background(func() { v.informer.Run(stop) })
		must(f.T, informer.WaitForFresh(f.Context(), v.informer))
		v.expectCallsInAnyOrder("list a=1", "list b=1")
		close(stop)
		<-returned
		f.server.Delete("a")
		f.expectCalls("delete a=1")
		v.expectCalls()
		v.start()
		v.expectCalls("delete a=1")
	})
}

func TestAViewsShutdownWaitsForItsOwnHandlersAlone(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		v := f.term()
		v.factory.Start(v.ctx.Done())
		must(f.T, v.factory.WaitForFresh(f.Context()))
		synctest.Wait()
		ours, theirs := make(chan struct{}), make(chan struct{})
		defer close(theirs)
		v.calls.Hook, f.calls.Hook = func(string) { <-ours }, func(string) { <-theirs }
		f.server.Put("a", 2)
		synctest.Wait()

		v.end()
		shutDown := background(v.factory.Shutdown)
		if synctest.Wait(); isClosed(shutDown) {
			f.Error("it has not waited for its handler")
		}
		close(ours)
		<-shutDown
		f.expectState(factory.Watching, true)
		if _, err := v.informer.AddEventHandler(v.calls); err == nil || v.informer.AddIndexers(cache.Indexers{"water": waterOf}) == nil {
			f.Error("a view that has ended takes a handler or an index")
		}
	})
}

func TestAHandlerMayShutItsViewDown(t *testing.T) {
	onlyViews(t, func(f *fixture) {
		v, returned := f.term(), make(chan struct{})
		v.calls.Hook = func(string) {
			v.end()
			v.factory.Shutdown()
			close(returned)
		}
		v.factory.Start(nil)
		<-returned
	})
}

func TestAViewCoversOnlyItsOwnInformers(t *testing.T) {
	onlyViews(t, func(f *fixture) {
		f.refuseIf(forbidden, func(r apitest.Request) bool { return r.URL.Path == "/apis/garden.example.com/v1/greenhouses" })
		f.factory.Garden().V1().Greenhouses().Informer()
		v := f.term()
		f.factory.StartWithContext(f.Context())
		if synctest.Wait(); f.server.OpenWatches() > 0 {
			f.Error("the factory has started an informer that only a view asked for")
		}
		v.start()
		must(f.T, v.factory.WaitForFresh(f.Context()))
		if status := v.factory.InformerStatus(); !status.Ready || len(status.Informers) != 1 || len(status.Informers[0].Handlers) != 1 {
			f.Errorf("the view's status is\n%v", status)
		}
		expectError(f.T, v.factory.Stop(f.Context()), "Stop is refused on a view")
		expectError(f.T, v.factory.Reload(f.Context()), "Reload is refused on a view")
		expectError(f.T, v.factory.Remove(f.Context(), &gardenv1.Cactus{}), "Remove is refused on a view")
		expectError(f.T, factory.Group(f.factory, v.factory).Reload(f.Context()), "Reload is refused on a view")
		expectError(f.T, factory.FollowNamespaces(f.Context(), newNamespaces(f.T), isTenant, v.factory), "refused on a view")

		// One controller is stopped at run time, and the factory does not miss its informer.
		v.end()
		f.server.Intercept(nil)
		must(f.T, f.factory.WaitForFresh(f.within(time.Minute)))
		if synctest.Wait(); !f.factory.InformerStatus().Ready || v.factory.InformerStatus().State != factory.ShutDown {
			f.Errorf("the factory's status is\n%v", f.factory.InformerStatus())
		}
	})
}

func TestAViewOfAViewEndsWithIt(t *testing.T) {
	onlyViews(t, func(f *fixture) {
		outer := f.term()
		inner := outer.term()
		inner.sync()
		outer.end()
		if synctest.Wait(); !inner.informer.IsStopped() || f.server.OpenWatches() > 0 {
			f.Error("it runs on")
		}
	})
}

func TestEveryFactoryHasViews(t *testing.T) {
	onlyViews(t, func(f *fixture) {
		builtIn := kube.NewSharedInformerFactory(kubefake.NewClientset(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: "web"}}), 0)
		defer builtIn.Shutdown()
		unstructured := dynamic.NewDynamicSharedInformerFactory(clientdynamic.NewForConfigOrDie(f.server.Config()), 0)
		defer unstructured.Shutdown()
		foreign := externalversions.NewSharedInformerFactory(f.server.Clientset(), 0)
		defer foreign.Shutdown()
		for range 3 {
			ctx, end := context.WithCancel(f.Context())
			all := []cache.SharedIndexInformer{
				builtIn.View(ctx).Core().V1().Pods().Informer(),
				unstructured.View(ctx).ForResource(cactiResource).Informer(),
				foreign.View(ctx).InformerFor(&gardenv1.Cactus{}, stockCacti),
			}
			for n, i := range all {
				var adds atomic.Int32
				handle, err := i.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { adds.Add(1) }})
				must(f.T, errors.Join(err, i.AddIndexers(cache.Indexers{"x": cache.MetaNamespaceIndexFunc})))
				go i.RunWithContext(ctx)
				selected, err := 0, informer.WaitForFresh(ctx, i)
				if cache.WaitForCacheSync(ctx.Done(), handle.HasSynced) && err == nil {
					objects, failure := informer.Select[metav1.Object](i, "", labels.Everything())
					selected, err = len(objects), failure
				}
				if want := min(n+1, 2); err != nil || selected != want || int(adds.Load()) != want {
					f.Errorf("informer %d has %d objects and gave %d adds: %v", n, selected, adds.Load(), err)
				}
			}
			end()
		}
	})
}

func TestRunResumesAFactorysInformer(t *testing.T) {
	bubble(t, func(f *fixture) {
		for water := range int32(3) {
			stop := make(chan struct{})
			f.server.Put("a", water)
			returned := background(func() { f.informer.Run(stop) })
			must(f.T, informer.WaitForFresh(f.within(time.Minute), f.informer))
			f.expectLister(fmt.Sprint("a=", water), "b=1")
			close(stop)
			<-returned
		}
		expectError(f.T, informer.WaitForFresh(f.Context(), f.informer), "cacti.v1.garden.example.com", "the informer is stopped")
	})
}

func TestWaitForFreshNamesWhatIsWrong(t *testing.T) {
	bubble(t, func(f *fixture) {
		expectError(f.T, informer.WaitForFresh(f.Context(), f.informer), "never started")
		expectError(f.T, informer.WaitForFresh(f.Context(), f.informer, newNamespaces(f.T).SharedInformer), "informer 2", "not one of safeinformer's")
		expectError(f.T, informer.WaitForFresh(f.Context(), nil), "informer 1")
		f.sync()
		f.refuse(forbidden)
		if err := informer.WaitForFresh(f.within(time.Minute), f.informer); !apierrors.IsForbidden(err) || !errors.Is(err, context.DeadlineExceeded) {
			f.Errorf("got %v", err)
		}
	})
}

// The race detector and goleak are the judges, beside each view's own check.
func TestViewsComeAndGoBesideStopsAndReloads(t *testing.T) {
	onlyViews(t, func(f *fixture) {
		var all sync.WaitGroup
		for worker := range 4 {
			all.Go(func() {
				for n := range 25 {
					name := fmt.Sprintf("w%d-%d", worker, n)
					f.server.Put(name, 1)
					v := f.term()
					must(f.T, v.informer.AddIndexers(cache.Indexers{"water": waterOf}))
					v.factory.Start(v.ctx.Done())
					if cache.WaitForCacheSync(f.within(time.Hour).Done(), v.registration.HasSynced); !slices.Contains(v.calls.Take(), "list "+name+"=1") {
						f.Errorf("a view lacks %s, which was written before its start", name)
					}
					v.end()
					v.factory.Shutdown()
				}
			})
		}
		all.Go(func() {
			for range 25 {
				f.stop()
				f.factory.StartWithContext(f.Context())
				f.reload(factory.Relist())
				time.Sleep(100 * time.Millisecond)
			}
		})
		all.Wait()
	})
}
