package factory_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
)

func TestAFactoryStaysReadyWhileAReloadCutsOver(t *testing.T) {
	withFamily(t, func(f family) {
		// Index functions run as a store cuts over, and this one holds up both members.
		gate := make(chan struct{})
		var armed atomic.Bool
		must(f.T, f.children.informer.AddIndexers(cache.Indexers{"slow": func(any) ([]string, error) {
			if armed.Load() {
				<-gate
			}
			return nil, nil
		}}))
		armed.Store(true)
		reloaded := background(func() { must(f.T, f.reloadAll(factory.WithOptionalNamespaces())) })
		synctest.Wait()
		if status := f.group.InformerStatus(); isClosed(reloaded) || !status.Ready {
			f.Errorf("the reload has returned: %t; want it cutting over, and ready:\n%v", isClosed(reloaded), status)
		}
		close(gate)
		<-reloaded
	})
}
