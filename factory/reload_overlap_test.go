package factory_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// The reload's list is older than what the first sync then shows, and its watch is late.
func TestAReloadThatOverlapsTheFirstSyncTakesNothingBack(t *testing.T) {
	for name, c := range map[string]struct {
		first factory.Option
		// slow is the namespace whose list holds up the first sync.
		slow string
		next factory.Option
	}{
		"the first list has the writes":    {externalversions.WithNamespace(""), "", factory.WithNamespaces("desert")},
		"they came while it was not shown": {factory.WithNamespaces("desert", "east"), "east", externalversions.WithNamespace("")},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				late := map[string]string{"": "desert", "east": ""}[c.slow]
				f.server.SetHabits(apitest.Habits{NoStreamedLists: true})
				f.server.Mute(late)
				f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
					if r.Namespace() == c.slow && r.Verb() == apitest.List {
						time.Sleep(time.Second)
					} else if r.Namespace() == late && r.Verb() == apitest.Watch {
						time.Sleep(2 * time.Second)
					}
					return nil, nil
				})
				f.factory.StartWithContext(f.Context())
				reloaded := background(func() { f.reload(c.next) })
				synctest.Wait()
				f.server.Put("a", 2)
				f.server.Put("c", 1)
				time.Sleep(3 * time.Second)
				f.server.Mute()
				<-reloaded
				f.expectCalls("list a=2", "list b=1", "list c=1")
			}, c.first)
		})
	}
}
