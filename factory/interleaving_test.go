package factory_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	typedgardenv1 "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/typed/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// A reload pauses the stream whose error handler it was called from.
func TestAnErrorHandlerMayReloadWithItsOwnContext(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){"ours": func(*fixture) {}, "stock": func(f *fixture) { f.useStock(asItIs) }} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				prepare(f)
				var once sync.Once
				result := make(chan error, 1)
				must(f.T, f.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, _ error) {
					once.Do(func() {
						result <- f.factory.Reload(ctx, externalversions.WithClient(f.clientWith("new")), selecting("water"))
					})
				}))
				f.acceptOnly("new")
				f.factory.StartWithContext(f.Context())
				must(f.T, <-result)
				f.expectLister("a=1", "b=1")
			})
		})
	}
}

func TestOldFeedsRunWhileALateInformerHoldsUpAReload(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		cacti, forecasts := make(chan struct{}), make(chan struct{})
		f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			if r.Namespace() == apitest.Namespace {
				select {
				case <-map[string]chan struct{}{"cacti": cacti, "forecasts": forecasts}[path.Base(r.URL.Path)]:
				case <-r.Context().Done():
				}
			}
			return nil, r.Context().Err()
		})
		done := background(func() { f.reload(factory.WithNamespaces(apitest.Namespace)) })
		synctest.Wait()
		f.factory.Weather().V1().Forecasts().Informer()
		f.start()
		close(cacti)
		time.Sleep(time.Minute)

		// The new stream falls behind again, so it has to catch up again.
		f.server.Mute(apitest.Namespace)
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
		close(forecasts)
		<-done
		f.expectLister("a=2", "b=1")
		f.expectCalls()
	})
}

// taggedClient cannot be compared with ==.
type taggedClient struct {
	versioned.Interface
	tags []string
}

func TestAClientThatCannotBeComparedIsStillTheSame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := apitest.New()
		f := newFixture(t, taggedClient{server.Clientset(), []string{"test"}})
		f.server = server
		f.factory.Weather().V1().Forecasts().Informer()
		constructed := f.useStock(asItIs)
		f.sync()
		f.reload(factory.WithResync(time.Hour))
		f.expectRequests()
		if constructed.Load() != 1 {
			t.Errorf("constructed %d times", constructed.Load())
		}
	})
}

// Retiring the old stream would stop the informer under the new one.
func TestAReloadRefusesTheStockInformerThatIsRunning(t *testing.T) {
	bubble(t, func(f *fixture) {
		var only cache.SharedIndexInformer
		f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
			only = cmp.Or(only, informer)
			return only
		})
		f.sync()
		err := f.factory.Reload(f.within(time.Hour), factory.Relist())
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
		expectError(f.T, err, "cannot list or run again")
	})
}

func TestAMalformedNamespaceForOneKindIsRefused(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		err := f.factory.Reload(f.within(time.Minute), factory.For(&gardenv1.Cactus{}, externalversions.WithNamespace("Desert")))
		f.expectCalls()
		expectError(f.T, err, `WithNamespace for *v1.Cactus: "Desert" is not a namespace`)
	})
}

var notFound = apierrors.NewNotFound(gardenv1.Resource("cacti"), "")

func TestAnAbsentKindHasTheReadinessGrace(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.refuse(notFound)
		f.sync()
		time.Sleep(time.Hour)
		f.refuse(apierrors.NewServiceUnavailable("restarting"))
		time.Sleep(15 * time.Second)
		f.expectState(factory.Retrying, true)
		time.Sleep(time.Minute)
		f.expectState(factory.Retrying, false)
	}, factory.Optional())
}

// The new source says nothing of the old objects until the kind is installed there.
func TestObjectsKeptThroughA404StillLeaveTheScope(t *testing.T) {
	for name, between := range map[string][]factory.Option{"at once": nil, "after another reload": {factory.Relist()}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				f.server = apitest.New()
				f.server.Host = "http://localhost/clusters/other"
				f.refuse(notFound)
				f.reload(externalversions.WithClient(f.server.Clientset()))
				f.reload(between...)
				f.expectCalls()

				f.server.Put("c", 1)
				f.server.Intercept(nil)
				f.waitForFresh()
				f.expectCalls("left a=1", "left b=1", "add c=1")

				f.stop()
				f.server.Delete("c")
				f.server.Compact()
				f.start()
				f.expectCalls("tombstone c=1")
			}, factory.Optional())
		})
	}
}

// The new client passes its trial, and the restarted loop fails as the old one did.
func TestAnErrorHandlerThatAlwaysReloadsMakesNoHotLoop(t *testing.T) {
	bubble(t, func(f *fixture) {
		var reloads atomic.Int32
		must(f.T, f.informer.SetWatchErrorHandler(func(*cache.Reflector, error) {
			if reloads.Add(1) < 100 {
				f.reload(externalversions.WithClient(f.server.Clientset()))
			}
		}))
		f.refuse(apierrors.NewInternalError(errors.New("oops")), apitest.StreamedList, apitest.List)
		f.factory.StartWithContext(f.Context())
		time.Sleep(10 * time.Second)
		if n := reloads.Load(); n < 2 || n > 15 {
			f.Errorf("%d lists failed in 10s", n)
		}
		f.stop()
	})
}

func TestStopEndsAReloadBetweenTwoTriesToCatchUp(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Mute(apitest.Namespace)
		release := f.holdBack(in("west"))
		done := background(func() { f.reload(factory.WithNamespaces(apitest.Namespace, "west")) })
		synctest.Wait()
		f.server.Put("a", 2)
		f.refuse(apierrors.NewServiceUnavailable("restarting"), apitest.Metadata)
		synctest.Wait()
		release()
		time.Sleep(11 * time.Second)
		if isClosed(done) {
			f.Fatal("the reload has caught up")
		}
		f.stop()
		synctest.Wait()
		if !isClosed(done) {
			f.Error("the reload is still waiting")
		}
		<-done
	})
}

// The two watches' versions cannot be compared, and the new one is behind.
func TestAnObjectThatCameAndWentDuringAReloadIsAnnouncedOnce(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		release := f.holdBack(in("west"))
		wrapped := wrappedClientset{f.server.Clientset(), func(c typedgardenv1.CactusInterface) typedgardenv1.CactusInterface {
			return selectingWatch{c}
		}}
		done := background(func() {
			f.reload(factory.WithNamespaces(apitest.Namespace, "west"), externalversions.WithClient(wrapped))
		})
		synctest.Wait()
		f.server.Mute(apitest.Namespace)
		f.server.Put("c", 1)
		f.server.Delete("c")
		f.expectCalls("add c=1", "delete c=1")
		release()
		<-done
		f.server.Mute()
		f.expectCalls()
	})
}
