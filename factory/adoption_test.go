package factory_test

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	gardeninformers "github.com/safeinformer/safeinformer/generate/example/informers/externalversions/garden/v1"
)

// adoptRunning replaces the fixture's informer with one that has a selector, and is
// running by the time its constructor returns.
func (f *fixture) adoptRunning(selector string) {
	must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
	build := func(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
		return gardeninformers.NewFilteredCactusInformer(client, metav1.NamespaceAll, resync, cache.Indexers{},
			func(options *metav1.ListOptions) { options.LabelSelector = selector })
	}
	first := true
	f.informer = f.factory.InformerFor(&gardenv1.Cactus{}, func(client versioned.Interface, resync time.Duration) cache.SharedIndexInformer {
		informer := build(client, resync)
		if first {
			first = false
			go informer.RunWithContext(f.Context())
			synctest.Wait()
		}
		return informer
	})
	f.lister, f.registration = f.factory.Garden().V1().Cacti().Lister(), f.handle(f.calls)
}

// client-go's own relist reports this as one update.
func TestANewUIDInAStockInformersRelistIsADeleteAndAnAdd(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(asItIs)
		f.sync()
		f.server.Mute("")
		f.server.Delete("a")
		f.server.Put("a", 2)
		f.server.Compact()
		time.Sleep(time.Minute)
		f.expectCalls("tombstone a=1", "add a=2")
	})
}

// A 404 from before the wait says nothing of what the server holds now.
func TestAWaitForAStockInformerFindsAKindThatWasJustInstalled(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(asItIs)
		f.server.Uninstall()
		f.sync()
		f.server.Install()
		must(f.T, f.factory.WaitForFresh(f.within(time.Hour)))
		f.expectLister("a=1", "b=1")
	}, factory.Optional())
}

func TestAFailedReloadKeepsTheSelectorOfAnInformerThatWasAdoptedRunning(t *testing.T) {
	for want, option := range map[string]func(*fixture) factory.Option{
		"negative":    func(*fixture) factory.Option { return factory.WithResync(-1) },
		"credentials": func(f *fixture) factory.Option { return externalversions.WithClient(f.clientWith("wrong")) },
	} {
		t.Run(want, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.server.Put("b", 2)
				f.adoptRunning("water=odd")
				f.sync()
				f.expectLister("a=1")

				f.acceptOnly("right")
				expectError(f.T, f.factory.Reload(f.within(time.Minute), option(f)), want)
				f.server.Intercept(nil)

				// Only a new request shows which selector is in force.
				f.server.Mute("")
				f.server.Put("a", 3)
				f.server.Compact()
				time.Sleep(time.Second)
				f.expectCalls("update a=1>3")
				f.expectLister("a=3")
			})
		})
	}
}
