package factory_test

import (
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// useStock replaces the fixture's informer with client-go's, and returns the count
// of the constructor's calls.
func (f *fixture) useStock(edit func(cache.SharedIndexInformer) cache.SharedIndexInformer) *atomic.Int32 {
	must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
	calls := new(atomic.Int32)
	f.informer = f.factory.InformerFor(&gardenv1.Cactus{}, func(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
		calls.Add(1)
		return edit(stockCacti(client, resync))
	})
	f.lister, f.registration = f.factory.Garden().V1().Cacti().Lister(), f.handle(f.calls)
	return calls
}

func asItIs(informer cache.SharedIndexInformer) cache.SharedIndexInformer { return informer }

func TestAStockInformerSurvivesARestart(t *testing.T) {
	bubble(t, func(f *fixture) {
		constructed := f.useStock(asItIs)
		f.server.Put("c", 1)
		f.start()
		f.expectCalls("list a=1", "list b=1", "list c=1")
		f.expectState(factory.Watching, true)

		f.stop()
		f.server.Put("a", 2)
		f.server.Delete("b")
		f.start()
		f.expectLister("a=2", "c=1")
		f.expectCalls("update a=1>2", "delete b=1")
		if constructed.Load() != 1 || f.status().Relists != 0 {
			f.Errorf("constructed %d times, with %d relists", constructed.Load(), f.status().Relists)
		}
		f.server.Delete("c")
		f.waitForFresh()
		if indexed, err := f.informer.GetIndexer().IndexKeys(cache.NamespaceIndex, apitest.Namespace); err != nil || len(indexed) != 1 {
			f.Errorf("the index has %v: %v", indexed, err)
		}
		f.expectCalls("delete c=1")
	})
}

func TestAStockInformerFollowsAReload(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
			must(f.T, informer.SetTransform(withTens(1)))
			return informer
		})
		f.sync()
		f.reload(factory.WithNamespaces("east"))
		f.expectRequests()

		f.acceptOnly("new")
		expectError(f.T, f.factory.Reload(f.Context(), externalversions.WithClient(f.clientWith("wrong"))), "credentials")
		f.reload(externalversions.WithClient(f.clientWith("new")))
		f.server.Disconnect()
		f.server.Put("a", 2)
		time.Sleep(time.Minute)
		f.expectCalls("update a=11>12")
		f.reload(externalversions.WithTransform(withTens(2)))
		f.expectLister("a=22", "b=21")
	})
}

func TestAStockInformersOwnHandlerMayStopTheFactory(t *testing.T) {
	bubble(t, func(f *fixture) {
		stopped := make(chan error, 1)
		f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
			_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { stopped <- f.factory.Stop(f.Context()) }})
			must(f.T, err)
			return informer
		})
		f.start()
		f.server.Delete("b")
		must(f.T, <-stopped)
		f.expectState(factory.Stopped, false)
	})
}

func TestAStockInformerSaysWhyItCannotSyncInAWrapperToo(t *testing.T) {
	for _, edit := range []func(cache.SharedIndexInformer) cache.SharedIndexInformer{asItIs, inOwnType} {
		bubble(t, func(f *fixture) {
			f.useStock(edit)
			f.refuse(forbidden)
			f.factory.StartWithContext(f.Context())
			expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.within(time.Second)).Err, "failed to list *v1.Cactus", "no role")
		})
	}
}

func TestAllThatAConstructorSetsCarriesOver(t *testing.T) {
	bubble(t, func(f *fixture) {
		own, failures := &apitest.Recorder{}, new(atomic.Int32)
		f.useStock(func(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
			_, err := informer.AddEventHandlerWithResyncPeriod(own, time.Hour)
			must(f.T, errors.Join(err,
				informer.SetTransform(withTens(1)),
				informer.SetWatchErrorHandler(func(*cache.Reflector, error) { failures.Add(1) }),
				informer.AddIndexers(cache.Indexers{"all": func(any) ([]string, error) { return []string{""}, nil }}),
				informer.GetStore().Add(&gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: apitest.Namespace, Name: "seed"}}),
			))
			return informer
		})
		f.expectLister("seed=0")
		f.refuse(forbidden)
		f.factory.StartWithContext(f.Context())
		synctest.Wait()
		f.server.Intercept(nil)
		f.sync()
		f.stop()
		own.Take()
		f.server.Put("a", 2)
		f.start()
		own.Expect(f.T, "update a=11>12")
		if keys, _ := f.informer.GetIndexer().IndexKeys("all", ""); len(keys) != 2 || failures.Load() == 0 || f.status().RunsOnClientGo != "" {
			f.Errorf("the index has %q, the error handler got %d calls, and the status is %+v", keys, failures.Load(), f.status())
		}
	})
}

// versionGauge is a metrics provider that keeps the version of one informer's store.
type versionGauge struct {
	of      cache.InformerNameAndResource
	version atomic.Int64
}

type unusedMetric struct{}

func (unusedMetric) Set(float64)     {}
func (unusedMetric) Observe(float64) {}

func (g *versionGauge) Set(version float64) { g.version.Store(int64(version)) }

func (*versionGauge) NewQueuedItemMetric(cache.InformerNameAndResource) cache.GaugeMetric {
	return unusedMetric{}
}

func (*versionGauge) NewProcessingLatencyMetric(cache.InformerNameAndResource) cache.HistogramMetric {
	return unusedMetric{}
}

func (g *versionGauge) NewStoreResourceVersionMetric(id cache.InformerNameAndResource) cache.GaugeMetric {
	if id != g.of {
		return unusedMetric{}
	}
	return g
}

func TestAStockInformerKeepsItsNamedMetrics(t *testing.T) {
	name, err := cache.NewInformerName(t.Name())
	must(t, err)
	defer name.Release()
	gauge := &versionGauge{of: name.WithResource(cactiResource)}
	bubble(t, func(f *fixture) {
		f.useStock(func(cache.SharedIndexInformer) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformerWithOptions(apitest.ListWatch(f.server.Clientset()), &gardenv1.Cactus{},
				cache.SharedIndexInformerOptions{Identifier: gauge.of, InformerMetricsProvider: gauge})
		})
		f.sync()
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
		if _, version := f.server.Snapshot(); gauge.version.Load() != int64(version) || f.status().RunsOnClientGo != "" {
			f.Errorf("the gauge has version %d, want %d, and the status is %+v", gauge.version.Load(), version, f.status())
		}
	})
}

func TestAStockInformerIsNotReadyInAnOutage(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(asItIs)
		f.sync()
		f.server.Intercept(func(apitest.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED })
		f.server.Disconnect()
		time.Sleep(time.Minute)
		f.expectState(factory.Retrying, false)
	})
}

func TestABookmarkReachesAStockInformersStore(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.SetHabits(apitest.Habits{BookmarkEvery: time.Minute})
		f.useStock(asItIs)
		f.sync()
		f.server.WriteElsewhere()
		time.Sleep(2 * time.Minute)
		_, version := f.server.Snapshot()
		apitest.Equal(f.T, "version", []string{f.informer.GetStore().LastStoreSyncResourceVersion()}, strconv.Itoa(version))
	})
}

func TestAStockInformerTakesAFilter(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("a", 5)
		f.useStock(asItIs)
		f.sync()
		f.expectLister("a=5")
	}, factory.WithFilter(func(obj metav1.Object) bool { return obj.GetName() == "a" }))
}

func stockCacti(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
	return cache.NewSharedIndexInformer(apitest.ListWatch(client), &gardenv1.Cactus{}, resync, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
}
