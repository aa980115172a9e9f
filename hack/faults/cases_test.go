//go:build unix

package faults

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// testSlow wants an informer to sync, and to resume, while every reply is late.
func testSlow(t *testing.T, s *site, setup setup) {
	delay := 4 * time.Second
	if soak {
		delay = 12 * time.Second // Longer than a streamed list is given.
	}
	r, start := newRig(t, s, setup), time.Now()
	r.change()
	r.proxy.Slow(proxy.All, delay)
	r.start()
	r.eventually(func() error { return errors.Join(r.shows(factory.Syncing, false, ""), r.syncWaitSays("still listing")) })
	r.awaitHealth()
	// A watch whose headers are this late is presumed open. Only an event shows that they have come.
	r.change()
	r.awaitHealth()

	r.proxy.Disconnect()
	r.eventually(func() error { return r.shows(factory.Retrying, false, "connection lost") })
	r.change()
	r.awaitHealth()
	r.checkPace(start, fault{name: "slow"})
	r.expectResumed()
}

func testStalledList(t *testing.T, s *site) {
	r, start := newRig(t, s, usual(cacti)), time.Now()
	r.change()
	r.proxy.Stall(proxy.StreamingLists, 1)
	r.start()
	r.eventually(func() error { return r.syncWaitSays("still listing") })
	r.awaitHealth()
	r.checkPace(start, fault{name: "stalled list"})
	r.expectLogged("streamed list")
}

// testBookmark waits for the bookmark that the server sends each minute, and wants
// the next watch to resume from it.
func testBookmark(t *testing.T, s *site) {
	r := newRig(t, s, usual(configMaps)).warm()
	start := time.Now()
	for time.Since(start) < 30*time.Second { // An extra one may closely follow the list.
		r.awaitBookmark()
	}
	if requests := r.tap.since(start); len(requests) > 0 {
		t.Fatalf("the version may have come from one of these, and not from a bookmark:\n%v", requests)
	}
	bookmark := r.status().Version
	t.Logf("a bookmark at version %s came after %v", bookmark, time.Since(start).Round(time.Second))

	r.proxy.Disconnect()
	r.eventually(func() error {
		watches := r.proxy.Requests(proxy.Watches)
		if last := watches[len(watches)-1]; proxy.StreamingLists(last) || last.Query.Get("resourceVersion") != bookmark {
			return fmt.Errorf("want a watch from version %s; the last was %v", bookmark, last.Query)
		}
		return nil
	})
	r.change()
	r.awaitHealth()
}

func (r *rig) logged(text string) bool { return strings.Contains(r.said.String(), text) }

// expectResumed allows a relist only if the server had dropped its history.
func (r *rig) expectResumed() {
	r.Helper()
	if relists := r.status().Relists; relists != 0 && !r.logged("too old resource version") {
		r.Errorf("%d relists", relists)
	}
}

// verbose matches a line that is not logged by default. An error has no level.
var verbose = regexp.MustCompile(`"level"=[1-9]`)

// expectLogged looks only at verbosity 0.
func (r *rig) expectLogged(text string) {
	r.Helper()
	for line := range strings.Lines(r.said.String()) {
		if !verbose.MatchString(line) && strings.Contains(line, text) {
			return
		}
	}
	r.Errorf("%s did not log %q", r.namespace, text)
}

// testLongOutage reports how soon a change is seen after 15 seconds of refusals.
// The bound on that delay is asserted on a fake clock, in package factory.
func testLongOutage(t *testing.T, s *site) {
	r := newRig(t, s, setup{kind: cacti}).warm()
	endure(timed(refused), 15*time.Second, r)
	r.expectResumed()
}

// timed returns f, changed to log how soon after its end each rig sees a new change.
func timed(f fault) fault {
	strike := f.strike
	f.strike = func(rigs []*rig) func() {
		heal := strike(rigs)
		return func() {
			heal()
			start, versions := time.Now(), map[*rig]string{}
			for _, r := range rigs {
				r.awaitServed()
				versions[r] = r.update("updated")
			}
			rigs[0].eventually(func() error {
				maps.DeleteFunc(versions, func(r *rig, version string) bool {
					seen := r.inStore()["updated"].Version == version
					if seen {
						r.Logf("%s: a change to %s was seen after %v (direct: %t)", f.name, r.kind.resource.Resource, time.Since(start).Round(10*time.Millisecond), r.direct)
					}
					return seen
				})
				if len(versions) > 0 {
					return fmt.Errorf("%d rigs have not seen the change", len(versions))
				}
				return nil
			})
		}
	}
	return f
}

func testCRD(t *testing.T, s *site) {
	lenient := usual(forecasts)
	lenient.options = []factory.Option{factory.Optional()}
	required, optional := newRig(t, s, usual(forecasts)), newRig(t, s, lenient)
	absent := func() {
		optional.eventually(func() error {
			return errors.Join(optional.shows(factory.NotInstalled, true, ""), optional.holds(map[string]gist{}))
		})
		must(t, optional.factory.WaitForCacheSyncWithContext(optional.ctx).AsError())
	}
	f := uninstalled
	f.strike = func([]*rig) func() {
		heal := uninstalled.strike([]*rig{required, optional})
		optional.start()
		return func() {
			absent()
			heal()
		}
	}
	// The first time, the CRD has never been there.
	for range 2 {
		start := time.Now()
		endure(f, 0, required)
		optional.change()
		optional.awaitHealth()
		optional.checkPace(start, f)
	}
}

func testUndecodable(t *testing.T, s *site) {
	const says = `rig-\d+/updated.*spec\.water`
	spoil := func(r *rig) { r.patch("updated", fmt.Sprintf(`{"spec":{"water":[%q]}}`, secret)) }
	repair := func(r *rig) { r.patch("updated", `{"spec":{"water":1}}`) }

	g := &together{t: t}
	g.run("by default", func(t *testing.T) {
		f := fault{name: "undecodable", state: factory.Retrying, says: says, meets: errorReplies, strike: each(func(r *rig) func() {
			spoil(r)
			return func() { repair(r) }
		})}
		r := newRig(t, s, usual(cacti))
		r.change()
		endure(f, 0, r)
		endure(f, hold(), r)
	})
	g.run("set aside", func(t *testing.T) {
		setup := usual(cacti)
		setup.options = []factory.Option{factory.SetAsideBadObjects(true)}
		r, start := newRig(t, s, setup), time.Now()
		r.change()
		// The first time, there is no good version to keep.
		for range 2 {
			kept := r.inStore()
			spoil(r)
			r.start()
			r.change()
			want := r.onServer()
			if want["updated"] = kept["updated"]; len(kept) == 0 {
				delete(want, "updated")
			}
			r.eventually(func() error { return errors.Join(r.holds(want), r.shows(factory.Watching, true, "^$")) })
			aside := r.status().SetAside
			if len(aside) != 1 || !strings.Contains(aside[r.namespace+"/updated"], "spec.water") {
				t.Errorf("set aside: %v", aside)
			}
			t.Log(aside)
			repair(r)
			r.awaitHealth()
			if aside := r.status().SetAside; len(aside) > 0 {
				t.Errorf("still set aside: %v", aside)
			}
		}
		r.checkPace(start, fault{name: "set aside"})
	})
	g.Wait()
}

// testRestore also has a client that comes back only when the restored server has
// passed its version. That one cannot tell, and needs Relist.
func testRestore(t *testing.T, s *site, rigs []*rig) {
	late := newRig(t, s, usual(configMaps)).warm()
	f := restored
	f.strike = func(rigs []*rig) func() {
		defer late.proxy.Refuse()
		return restoring(append(rigs, late))
	}
	endure(f, hold(), rigs...)
	for _, r := range rigs {
		r.expectLogged("the server has gone back")
	}

	for order := -1; order <= 0; {
		var err error
		order, err = resourceversion.CompareResourceVersion(late.update("updated"), late.status().Version)
		must(t, err)
	}
	late.proxy.Heal()
	late.eventually(func() error { return late.shows(factory.Watching, true, "^$") })
	t.Log("the late client is right before Relist:", maps.Equal(late.inStore(), late.onServer()))
	must(t, late.factory.Reload(late.ctx, factory.Relist()))
	late.awaitHealth()
}
