package factory_test

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

func TestALiveKeyThatReloadsTookOutStaysOutOfScope(t *testing.T) {
	drop, addBack, narrow := factory.WithNamespaces("east"), factory.WithNamespaces("desert"), selecting("water=odd")
	for name, reloads := range map[string][]factory.Option{
		"narrowed, dropped and added back": {narrow, drop, addBack},
		"dropped, narrowed and added back": {drop, narrow, addBack},
		"narrowed, and listed again":       {narrow, factory.Relist(), selecting("water=odd,!x"), narrow},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.server.Put("b", 2)
				f.sync()
				for _, option := range reloads {
					f.reload(option)
				}
				f.expectScope(map[string]bool{"desert/a": true, "desert/b": false, "desert/none": true})
			}, addBack)
		})
	}
}

func TestAKeyThatWasDeletedUnseenIsInScopeOnceAListWouldHaveHadIt(t *testing.T) {
	everything := externalversions.WithTweakListOptions(nil)
	for name, c := range map[string]struct{ first, narrow, widen factory.Option }{
		"the selector is removed":  {everything, selecting("water=odd"), everything},
		"the selector is put back": {selecting("water"), selecting("water=odd"), selecting("water")},
		"the namespace is back":    {everything, factory.WithNamespaces("east"), factory.WithNamespaces("desert")},
		"the shard is removed":     {everything, inShard(shardA), factory.WithShard(0, 1, factory.ByUID)},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.server.Put("b", 2)
				f.sync()
				f.reload(c.narrow)
				f.server.Delete("b")
				f.expectScope(map[string]bool{"desert/b": false})
				f.reload(c.widen)
				f.expectScope(map[string]bool{"desert/b": true})
			}, c.first)
		})
	}
}

func TestAFilteredKeyThatWasDeletedUnseenIsInScopeAfterARelist(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Allow(0)
		f.server.Delete("a")
		f.server.Compact()
		f.server.Allow(-1)
		time.Sleep(time.Minute)
		f.expectScope(map[string]bool{"desert/a": true, "desert/b": false})
	}, factory.WithFilter(isEven))
}

// The filter is to see a write as it sees the event: without the fields that are left out.
func TestAWaitForAWriteAgreesWithTheStoreOnWhatIsOutOfScope(t *testing.T) {
	hasLabels := factory.WithFilter(func(obj metav1.Object) bool { return len(obj.GetLabels()) > 0 })
	bubble(t, func(f *fixture) {
		f.sync()
		for _, name := range []string{"c", "east/c"} {
			if err := informer.WaitForWrite(f.within(time.Minute), f.informer, f.write(name, 1)); !errors.Is(err, informer.ErrOutOfScope) {
				f.Errorf("the wait for %s gave %v", name, err)
			}
		}
		f.expectScope(map[string]bool{"desert/c": false, "east/c": false})
	}, hasLabels, factory.KeepFields("spec"), factory.WithNamespaces("desert"))
}
