package factory_test

import (
	"fmt"
	"maps"
	"slices"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// waitForFresh checks that the store is current, and stays so while a lagging
// watch brings its old news.
func (w *world) waitForFresh(t *rapid.T) {
	w.start(t)
	w.answerRequests()
	wait := func() {
		if err := withTimeout(10*time.Minute, w.all.WaitForFresh)(); err != nil {
			t.Fatal(err)
		}
	}
	if flip(t, "after the reload") {
		<-w.reloaded
	}
	besideAReload := !isClosed(w.reloaded)
	wait()
	if besideAReload && !w.oneWait {
		<-w.reloaded
		wait()
	}
	if w.uninstalled {
		return // The lister keeps whatever it had.
	}
	w.expectCurrentStore(t)
	if flip(t, "one more event") {
		w.server.Allow(1)
		synctest.Wait()
		w.expectCurrentStore(t)
	}
}

func (w *world) stored() []*gardenv1.Cactus { return storedIn(w.cacti.Informer()) }

func storedIn(i cache.SharedInformer) (cacti []*gardenv1.Cactus) {
	for _, obj := range i.GetStore().List() {
		cacti = append(cacti, obj.(*gardenv1.Cactus))
	}
	return cacti
}

func isBad(c *gardenv1.Cactus) bool { return c.Spec.Water == badWater }

// standsInFor reports whether stored is a good, earlier version of a bad object.
func standsInFor(stored, bad *gardenv1.Cactus) bool {
	return isBad(bad) && !isBad(stored) && stored.UID == bad.UID && apitest.Version(stored) < apitest.Version(bad)
}

// selectFrom returns the cacti that are in the scope.
func (s scope) selectFrom(cacti []*gardenv1.Cactus) []*gardenv1.Cactus {
	return slices.DeleteFunc(slices.Clone(cacti), func(c *gardenv1.Cactus) bool { return !s.has(c) })
}

// isCurrent reports whether the store has what the server does. For a bad object it may
// have an earlier version or nothing, since the informer need not have seen a good one.
func isCurrent(stored, held []*gardenv1.Cactus) bool {
	stored = slices.DeleteFunc(slices.Clone(stored), func(c *gardenv1.Cactus) bool {
		return slices.ContainsFunc(held, func(bad *gardenv1.Cactus) bool { return standsInFor(c, bad) })
	})
	return slices.Equal(apitest.Summarize(stored), apitest.Summarize(slices.DeleteFunc(slices.Clone(held), isBad)))
}

// expectCurrentStore waits for a reload in progress. It rules out the scopes that the
// store does not show, and fails if none is left.
func (w *world) expectCurrentStore(t *rapid.T) {
	<-w.reloaded
	stored, held := w.stored(), w.server.Cacti()
	possible := slices.DeleteFunc(slices.Clone(w.scopes), func(s scope) bool {
		shows := func(stored []*gardenv1.Cactus) bool {
			return isCurrent(w.granted(s, stored), w.granted(s, s.selectFrom(held)))
		}
		return !shows(stored) || (w.grouped && !shows(storedIn(w.twin.Garden().V1().Cacti().Informer())))
	})
	if len(possible) == 0 {
		t.Fatalf("the store has %v, the server %v, and the scope is one of %v", apitest.Summarize(stored), apitest.Summarize(held), w.scopes)
	}
	w.scopes = possible
	if w.unlabelled {
		w.expectNoLiveObjectToLookDeleted(t)
	}
	for _, c := range stored {
		if factory.LeftScope(c) {
			t.Fatalf("LeftScope is true for %s, which is in the store", c.UID)
		}
	}
}

// checkAtLeast fails if the store is behind what the server held at a version. Others
// may be writing meanwhile, but not reloading.
func (w *world) checkAtLeast(held []*gardenv1.Cactus, version int) error {
	isRevoked := func(c *gardenv1.Cactus) bool { return slices.Contains(w.revoked, c.Namespace) }
	stored := slices.DeleteFunc(w.stored(), isRevoked)
	for _, c := range stored {
		wasHeld := slices.ContainsFunc(held, func(h *gardenv1.Cactus) bool {
			return h.ResourceVersion == c.ResourceVersion || standsInFor(c, h)
		})
		if !wasHeld && apitest.Version(c) <= version {
			return fmt.Errorf("after a wait from version %d the store has %v, and the server had %v", version, apitest.Summarize(stored), apitest.Summarize(held))
		}
	}
	for _, c := range w.server.Cacti() {
		due := apitest.Version(c) <= version && !isBad(c) && !isRevoked(c) && !slices.ContainsFunc(w.scopes, func(s scope) bool { return !s.has(c) })
		if due && !slices.ContainsFunc(stored, func(s *gardenv1.Cactus) bool { return s.ResourceVersion == c.ResourceVersion }) {
			return fmt.Errorf("after a wait from version %d the store lacks %s@%s: %v", version, c.UID, c.ResourceVersion, apitest.Summarize(stored))
		}
	}
	return nil
}

// finish does not call WaitForFresh, which could repair what the watch had lost.
func (w *world) finish(t *rapid.T) {
	w.revoked = nil
	w.settle(t)
	if w.badObjects {
		for _, c := range w.server.Cacti() {
			if isBad(c) {
				w.server.Put(apitest.NameOf(c), 1)
			}
		}
		w.expectToSettle(t)
	}
	for _, h := range w.removed {
		if !isClosed(shutdownChan(h.registration)) {
			t.Fatal("a removed handler was not released")
		}
	}
	for _, h := range slices.Concat(w.handlers, w.removed) {
		if faults := h.Faults(); len(faults) > 0 {
			t.Fatal(faults)
		}
	}
}

func (w *world) settle(t *rapid.T) {
	w.install(t)
	w.heal(t)
	w.start(t)
	w.expectToSettle(t)
}

// expectToSettle lets every back-off and backlog run out, and then compares the store
// with the server, and the handlers and the status with the store.
func (w *world) expectToSettle(t *rapid.T) {
	time.Sleep(30 * time.Minute)
	synctest.Wait()
	w.expectCurrentStore(t)
	w.expectInScopeToBeTrue(t)
	stored := apitest.Summarize(w.stored())
	for _, h := range w.handlers {
		if got := apitest.Summarize(h.Cacti()); !slices.Equal(got, stored) || !h.registration.HasSynced() {
			t.Fatalf("a handler has %v, the store %v; synced=%v", got, stored, h.registration.HasSynced())
		}
	}

	status := w.all.InformerStatus()
	setAside := slices.Sorted(maps.Keys(status.Informers[0].SetAside))
	namesTheBad := func(s scope) bool {
		var keys []string
		for _, c := range s.selectFrom(w.server.Cacti()) {
			if isBad(c) {
				keys = append(keys, cache.MetaObjectToName(c).String())
			}
		}
		slices.Sort(keys)
		return slices.Equal(keys, setAside)
	}
	if !status.Ready || status.Informers[0].Objects != len(stored) || !slices.ContainsFunc(w.scopes, namesTheBad) {
		t.Fatalf("the store has %v, the server %v, and the status is\n%v", stored, apitest.Summarize(w.server.Cacti()), status)
	}
}
