package factory_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func (f *fixture) expectSetAside(keys ...string) {
	f.Helper()
	apitest.Equal(f.T, "set aside", slices.Sorted(maps.Keys(f.status().SetAside)), keys...)
}

// withEachKindOfList runs test with bad objects set aside. It passes a function that
// makes the fixture's server give that kind of list, with a water of 13 undecodable.
func withEachKindOfList(t *testing.T, test func(f *fixture, prepareServer func())) {
	t.Helper()
	for name, streams := range map[string]bool{"streamed": true, "paged": false} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				test(f, func() {
					f.spoil()
					if !streams {
						f.refuse(apierrors.NewBadRequest("no streamed lists"), apitest.StreamedList)
					}
				})
			}, factory.SetAsideBadObjects(true))
		})
	}
}

// Both objects go bad in the gap, and only b keeps its UID.
func TestAnObjectThatIsRecreatedBadInAGapIsDeleted(t *testing.T) {
	withEachKindOfList(t, func(f *fixture, prepareServer func()) {
		prepareServer()
		f.sync()
		f.server.Mute("")
		f.server.Delete("a")
		f.server.Put("a", 13)
		f.server.Put("b", 13)
		f.server.Compact()
		time.Sleep(time.Second)
		f.expectCalls("tombstone a=1")
		f.expectLister("b=1")
		f.expectSetAside("desert/a", "desert/b")

		f.server.Mute()
		f.server.Put("a", 2)
		f.server.Put("b", 2)
		f.expectCalls("add a=2", "update b=1>2")
		f.expectSetAside()
	})
}

func TestAnObjectWhoseNamesakeOnANewServerIsBadLeavesTheScope(t *testing.T) {
	withEachKindOfList(t, func(f *fixture, prepareServer func()) {
		f.sync()
		f.server = apitest.New()
		f.server.Host = "http://localhost/clusters/other"
		prepareServer()
		f.server.Put("c", 1)
		f.server.Put("a", 13) // Its UID differs, since that is made from the version.
		f.reload(externalversions.WithClient(f.server.Clientset()))
		f.expectLister("c=1")
		f.expectCalls("left a=1", "left b=1", "add c=1")
		f.expectSetAside("desert/a")

		f.server.Put("a", 2)
		f.expectCalls("add a=2")
		f.expectSetAside()
	})
}
