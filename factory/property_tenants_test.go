package factory_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var tenantNames = []string{"desert", "east", "west"}

func drawTenants(t *rapid.T, label string) []string {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(tenantNames), 0, len(tenantNames), rapid.ID).Draw(t, label)
}

// revoke grants the namespaces that it does not draw. As on a real server, open watches go on.
func (w *world) revoke(t *rapid.T) {
	w.revoked = drawTenants(t, "revoked")
	w.everRevoked = append(w.everRevoked, w.revoked...)
	w.answerRequests()
}

// granted leaves out the cacti of the scope's namespaces that are refused, since a store keeps
// whatever it had of those.
func (w *world) granted(s scope, cacti []*gardenv1.Cactus) []*gardenv1.Cactus {
	return slices.DeleteFunc(slices.Clone(cacti), func(c *gardenv1.Cactus) bool {
		return slices.Contains(s.namespaces, c.Namespace) && slices.Contains(w.revoked, c.Namespace)
	})
}

func (w *world) follow(t *rapid.T) {
	w.namespaces = newNamespaces(t)
	w.relabel(t)
	w.namespaces.run(t)
	follow(t, w.namespaces, w.all)
}

func (w *world) relabel(t *rapid.T) {
	labelled := drawTenants(t, "labelled")
	for _, name := range tenantNames {
		w.namespaces.label(name, slices.Contains(labelled, name))
	}
	w.scopes[0].namespaces = append([]string{}, labelled...) // Nil would stand for all.
}

func (w *world) watchForFalseDeletes(i cache.SharedInformer) {
	if !w.unlabelled {
		return
	}
	_, err := i.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		deleted := obj.(*gardenv1.Cactus)
		if live := w.server.Get(apitest.NameOf(deleted)); live != nil && live.UID == deleted.UID && !factory.LeftScope(obj) {
			w.falseDelete.Store(&live.UID)
		}
	}})
	check(err)
}

// expectNoLiveObjectToLookDeleted is for a store that is current, to a handler or to a worker.
func (w *world) expectNoLiveObjectToLookDeleted(t *rapid.T) {
	if uid := w.falseDelete.Load(); uid != nil {
		t.Fatalf("a handler was told of the deletion of %s, which exists", *uid)
	}
	for _, c := range w.server.Cacti() {
		// A deletion is vouched for even if another shard has a new object of that name.
		elsewhere := slices.ContainsFunc(w.scopes, func(s scope) bool { return s.shardBy == factory.ByUID && !s.inShard(c) })
		// A proof that a peer has made says nothing of a watch that has yet to find itself refused.
		key, revoked := cache.MetaObjectToName(c).String(), slices.Contains(w.revoked, c.Namespace)
		if _, stored, _ := w.cacti.Informer().GetStore().GetByKey(key); !stored && !elsewhere && !revoked && informer.InScope(w.cacti.Informer(), key) {
			t.Fatalf("%s exists, is not stored, and is in scope; the scope is one of %v", key, w.scopes)
		}
	}
}

// writeAndWait checks that a wait ends, and that no read after it is stale.
func (w *world) writeAndWait(t *rapid.T) {
	w.install(t)
	w.heal(t)
	w.start(t)
	if flip(t, "after the reload") {
		<-w.reloaded
	}
	besideAReload := !isClosed(w.reloaded)
	name := rapid.SampledFrom([]string{"a", "east/c"}).Draw(t, "name")
	w.server.Put(name, rapid.Int32Range(1, 2).Draw(t, "water"))
	written, wait, deletes := w.server.Get(name), informer.WaitForWrite, flip(t, "delete it")
	if deletes {
		w.server.Delete(name)
		wait = informer.WaitForDelete
	}
	err := withTimeout(10*time.Minute, func(ctx context.Context) error { return wait(ctx, w.cacti.Informer(), written) })()
	if err != nil && !errors.Is(err, informer.ErrOutOfScope) {
		t.Fatal(err)
	}
	if besideAReload || slices.ContainsFunc(w.scopes, func(s scope) bool { return !s.has(written) }) {
		return
	}
	stored, missing := w.cacti.Lister().Cacti(written.Namespace).Get(written.Name)
	switch shown := missing == nil && stored.ResourceVersion == written.ResourceVersion; {
	case slices.Contains(w.everRevoked, written.Namespace) && (err != nil || deletes):
	case err != nil, deletes && missing == nil, !deletes && !shown:
		t.Fatalf("the wait for %v gave %v, and the store has %v", apitest.Summarize([]*gardenv1.Cactus{written}), err, apitest.Summarize(w.stored()))
	}
}
