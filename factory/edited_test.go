package factory_test

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// A worker edits the cached object and sends it. Some clients then write the reply into it.
func TestAnIndexIsRightAfterAWorkerHasEditedACachedObject(t *testing.T) {
	for name, c := range map[string]struct{ takesReply, relists bool }{
		"an event follows":                {},
		"a relist follows":                {relists: true},
		"it takes the reply, an event":    {takesReply: true},
		"it takes the reply, and relists": {takesReply: true, relists: true},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				must(f.T, f.informer.AddIndexers(byWater))
				f.sync()
				f.server.Allow(0)
				cached := f.get("a")
				cached.Spec.Water = 2
				if f.server.Put("a", 2); c.takesReply {
					*cached = *f.server.Get("a")
				}
				if informer.WaitForWrite(f.within(time.Millisecond), f.informer, f.server.Get("a")) == nil {
					f.Error("the edit passed for the write's event")
				}
				if c.relists {
					f.server.Compact()
				}
				f.server.Allow(-1)
				time.Sleep(time.Minute)
				f.expectCalls("update a=2>2")
				f.expectIndex("1", "desert/b")
				f.expectIndex("2", "desert/a")
			})
		})
	}
}

func TestAnEditedObjectLeavesNothingBehindWhenItIsDeleted(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.informer.AddIndexers(byWater))
		f.sync()
		cached := f.get("a")
		cached.Spec.Water, cached.Namespace = 2, "east"
		f.server.Delete("a")
		synctest.Wait()
		f.expectIndex("1", "desert/b")
		keys, err := f.informer.GetIndexer().IndexKeys(cache.NamespaceIndex, apitest.Namespace)
		must(f.T, err)
		apitest.Equal(f.T, "the namespace's keys", keys, "desert/b")
	})
}

func TestAnEditedUIDIsNoDeletion(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.get("a").UID = "that of a copy which the worker has created"
		f.reload(factory.Relist())
		f.expectCalls("update a=1>1")
	})
}
