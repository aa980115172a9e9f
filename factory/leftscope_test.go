package factory_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// holdNamespaces keeps the requests for each namespace waiting until its channel
// is closed.
func (f *fixture) holdNamespaces(gates map[string]chan struct{}) {
	f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if gate, held := gates[r.Namespace()]; held {
			select {
			case <-gate:
			case <-r.Context().Done():
			}
		}
		return nil, r.Context().Err()
	})
}

// The second reload lists the objects while the store still has them, and the first
// then takes them out.
func TestAnObjectThatLeftAndReturnedCanReallyBeDeleted(t *testing.T) {
	bubble(t, func(f *fixture) {
		deletes := make(chan any, 10)
		f.handle(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) { deletes <- obj }})
		f.sync()
		f.stop()
		east, west := make(chan struct{}), make(chan struct{})
		f.holdNamespaces(map[string]chan struct{}{"east": east, "west": west})
		f.reload(factory.WithNamespaces("east"))
		f.factory.StartWithContext(f.Context())
		done := background(func() { f.reload(factory.WithNamespaces("desert", "east", "west")) })
		synctest.Wait()

		close(east)
		f.expectCalls("left a=1", "left b=1")
		close(west)
		<-done
		f.expectCalls("add a=1", "add b=1")
		if factory.LeftScope(f.get("a")) {
			f.Error("LeftScope is true for an object in the store")
		}

		// A delete that the watch missed carries the stored object.
		f.server.Mute(apitest.Namespace)
		f.server.Delete("a")
		f.server.Compact()
		time.Sleep(time.Second)
		f.expectCalls("tombstone a=1")
		f.server.Mute()
		f.server.Delete("b")
		f.expectCalls("delete b=1")

		// A slow handler asks only now, and gets the same answers.
		for n, want := range []bool{true, true, false, false} {
			if got := factory.LeftScope(<-deletes); got != want {
				f.Errorf("in the end, LeftScope is %t for delete %d", got, n)
			}
		}
	}, factory.WithNamespaces("desert"))
}
