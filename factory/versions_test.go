package factory_test

import (
	"path"
	"testing"
	"testing/synctest"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// The new watch reports a delete when the object stops matching. The old watch has
// no selector, and goes on delivering updates until the slow kind lets the reload end.
func TestADeleteIsNeverOlderThanTheUpdateBeforeIt(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.factory.Weather().V1().Forecasts().Informer()
		mirror := &apitest.Mirror{Scoped: true}
		f.handle(mirror)
		f.sync()

		release := f.holdBack(func(r apitest.Request) bool { return path.Base(r.URL.Path) == "forecasts" })
		done := background(func() { f.reload(selecting("water=odd")) })
		synctest.Wait()
		for _, water := range []int32{2, 4, 6} {
			f.server.Put("a", water)
		}
		f.expectCalls("update a=1>2", "update a=2>4", "update a=4>6")

		release()
		<-done
		synctest.Wait()
		f.expectLister("b=1")
		apitest.Equal(f.T, "the handler's objects", apitest.Summarize(mirror.Cacti()), "b-3@3=1")
		apitest.Equal(f.T, "faults", mirror.Faults())
	})
}
