package factory_test

import (
	"testing"

	"pgregory.net/rapid"
)

// The property tests take random steps on a server and a factory, and then compare the
// store and every handler with the server. property_world_test.go has the steps,
// property_callers_test.go the one that makes calls at once, property_tenants_test.go those
// for tenants and for waits on writes, property_network_test.go those that make answers late or old, and
// property_checks_test.go what is demanded.

// traits say what a world has besides writes, faults, restarts and handlers.
type traits struct {
	// scoped begins with some namespaces and a label selector.
	scoped  bool
	reloads bool
	// optional lets the kind be uninstalled and installed.
	optional bool
	// badObjects writes objects that cannot be decoded, and has them set aside.
	badObjects bool
	// foreign makes the informer one of client-go's. Its constructor sets its scope.
	foreign bool
	// concurrent makes calls from several goroutines at once.
	concurrent bool
	// oneWait holds a wait that ran beside a reload to the scope of that reload. Without
	// it there is a second wait, since the first may end before the swap, and then says
	// nothing of a namespace that the reload adds.
	oneWait bool
	// tenants makes the namespaces optional, and has the server refuse some for a while.
	tenants bool
	// narrowed adds a filter and a shard. With refilters, each reload passes another filter.
	narrowed, refilters bool
	// unlabelled never has a label selector, so a delete must mean that the object is gone.
	unlabelled bool
	// grouped puts a second factory in a group with the first.
	grouped bool
	// follows leaves the namespaces to FollowNamespaces.
	follows bool
	// lagging adds a replica that is behind, late lists and watches, and reloads at the worst moments.
	lagging bool
}

func TestStoreAndHandlersEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(*rapid.T) traits { return traits{} })
}

func TestReloadedStoreAndHandlersEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(*rapid.T) traits { return traits{reloads: true, oneWait: true} })
}

func TestSelectedObjectsEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(t *rapid.T) traits { return traits{scoped: true, reloads: flip(t, "reloads")} })
}

func TestOptionalKindsEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(t *rapid.T) traits {
		return traits{optional: true, scoped: flip(t, "scoped"), reloads: flip(t, "reloads")}
	})
}

func TestObjectsThatWereSetAsideEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(t *rapid.T) traits {
		return traits{badObjects: true, scoped: flip(t, "scoped"), reloads: flip(t, "reloads"), optional: flip(t, "optional")}
	})
}

func TestStockInformersEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(t *rapid.T) traits {
		return traits{foreign: true, scoped: flip(t, "scoped"), reloads: flip(t, "reloads"), optional: flip(t, "optional"), concurrent: flip(t, "concurrent")}
	})
}

func TestStoresUnderConcurrentCallersEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(t *rapid.T) traits {
		return traits{concurrent: true, scoped: flip(t, "scoped"), reloads: flip(t, "reloads"), optional: flip(t, "optional"), badObjects: flip(t, "bad objects")}
	})
}

func TestTenantsEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(t *rapid.T) traits {
		return traits{
			tenants: true, scoped: true, reloads: true, unlabelled: flip(t, "unlabelled"), narrowed: flip(t, "narrowed"),
			grouped: flip(t, "grouped"), optional: flip(t, "optional"), concurrent: flip(t, "concurrent"),
		}
	})
}

func TestFiltersAndShardsEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(t *rapid.T) traits {
		return traits{
			narrowed: true, scoped: true, reloads: flip(t, "reloads"), refilters: flip(t, "refilters"), unlabelled: flip(t, "unlabelled"),
			grouped: flip(t, "grouped"), optional: flip(t, "optional"), concurrent: flip(t, "concurrent"),
		}
	})
}

func TestFollowedNamespacesEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(t *rapid.T) traits {
		return traits{follows: true, tenants: true, scoped: true, unlabelled: true, narrowed: flip(t, "narrowed"), grouped: flip(t, "grouped")}
	})
}

func TestReloadsBehindALaggingServerEndEqualToTheServer(t *testing.T) {
	checkRandomSteps(t, func(t *rapid.T) traits {
		return traits{
			lagging: true, scoped: true, reloads: true, unlabelled: flip(t, "unlabelled"), tenants: flip(t, "tenants"),
			narrowed: flip(t, "narrowed"), refilters: flip(t, "refilters"), grouped: flip(t, "grouped"),
		}
	})
}

func flip(t *rapid.T, label string) bool { return rapid.Bool().Draw(t, label) }

func checkRandomSteps(t *testing.T, draw func(*rapid.T) traits) {
	t.Helper()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t, draw(t))
			defer func() {
				<-w.reloaded
				w.stop(t)
			}()
			w.heal(t)
			w.addHandler(t)
			if w.lagging {
				w.reloadBeside(w.write, w.freezeReplica, w.write, w.slowDown, w.start)(t)
			}
			w.start(t)
			if w.follows {
				w.follow(t)
			}
			steps := w.steps()
			for range 3 {
				t.Repeat(steps)
			}
			w.finish(t)
		})
	})
}

// steps has a step under several names to make it more likely.
func (w *world) steps() map[string]func(*rapid.T) {
	steps := map[string]func(*rapid.T){
		"write": w.write, "write more": w.write, "write yet more": w.write,
		"write elsewhere": func(*rapid.T) { w.server.WriteElsewhere() },
		"compact":         func(*rapid.T) { w.server.Compact() },
		"disconnect":      func(*rapid.T) { w.server.Disconnect() },
		"lag":             func(t *rapid.T) { w.server.Allow(rapid.IntRange(0, 3).Draw(t, "events")) },
		"fail":            w.fail,
		"heal":            w.heal,
		"start":           w.start,
		"stop":            w.stop,
		"close":           w.closeStopCh,
		"add handler":     w.addHandler,
		"remove handler":  w.removeHandler,
		"wait for fresh":  w.waitForFresh,
		"let time pass":   w.letTimePass,
	}
	if w.reloads {
		steps["reload"], steps["reload again"], steps["reload yet again"], steps["remove"] = w.reload, w.reload, w.reload, w.remove
	}
	if w.optional {
		steps["uninstall"], steps["install"], steps["install again"] = w.uninstall, w.install, w.install
	}
	if w.concurrent {
		steps["call at once"], steps["call at once again"] = w.callAtOnce, w.callAtOnce
	}
	if w.tenants {
		steps["revoke"], steps["revoke again"], steps["settle"] = w.revoke, w.revoke, w.settle
	}
	if w.tenants || w.narrowed {
		steps["write and wait"] = w.writeAndWait
	}
	if w.lagging {
		steps["freeze a replica"], steps["slow down"] = w.freezeReplica, w.slowDown
		steps["reload during a first sync"] = w.reloadBeside(w.remove, w.slowDown, w.start)
		steps["reload during a restart"] = w.reloadBeside(w.stop, w.write, w.slowDown, w.start)
	}
	if w.lagging && w.tenants {
		steps["reload during a refusal"] = w.reloadBeside(w.revoke, func(*rapid.T) { w.server.Disconnect() })
	}
	if w.follows {
		// These need to know the scope, and only time tells which one the follower has reached.
		delete(steps, "wait for fresh")
		delete(steps, "write and wait")
		steps["relabel"], steps["relabel again"] = w.relabel, w.relabel
	}
	return steps
}
