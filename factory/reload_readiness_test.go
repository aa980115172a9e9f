package factory_test

import "testing"

func TestAFactoryStaysReadyWhileAReloadCutsOver(t *testing.T) {
	withFamily(t, func(f family) {
		gate, reloaded := f.holdCutOver()
		if status := f.group.InformerStatus(); isClosed(reloaded) || !status.Ready {
			f.Errorf("the reload has returned: %t; want it cutting over, and ready:\n%v", isClosed(reloaded), status)
		}
		close(gate)
		<-reloaded
	})
}
