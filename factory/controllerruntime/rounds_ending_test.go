package controllerruntime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/internal/apitest"
	"github.com/safeinformer/safeinformer/factory/leader"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

func TestAWatchedKindThatIsForbiddenInALaterRoundEndsTheManager(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		inGarden(t, func(g *garden) {
			m, lock := g.elected()
			var seen journal
			g.everyTerm(m, func(_ context.Context, round manager.Manager) {
				if g.control(round, seen.inA(round)); indexed {
					g.index(round)
				}
			})
			running := g.start(m)
			settle(time.Second)
			seen.expect(g, "one", "two")
			lock.lose()
			g.forbid(forCacti)
			lock.regain()
			if settle(2 * time.Minute); !running.returned() || !apierrors.IsForbidden(running.err) {
				g.Errorf("indexed: %t, returned: %t, with %v", indexed, running.returned(), running.err)
			}
			seen.expect(g)
		})
	}
}

func TestWhatEndsTheManagerInSpiteOfRoundsIsNamed(t *testing.T) {
	for want, add := range map[string]func(*garden, controllerruntime.Manager){
		"controllerruntime_test.sweep is leader-only": func(g *garden, m controllerruntime.Manager) { g.add(m, sweep) },
		`the controller "cactus" is leader-only`:      func(g *garden, m controllerruntime.Manager) { g.control(m, doNothing) },
		"own Elected has been called":                 func(_ *garden, m controllerruntime.Manager) { m.Elected() },
		"nothing can prove fresh":                     func(g *garden, m controllerruntime.Manager) { must(g.T, m.Add(g.cluster(cache.New))) },
		`the controller "cactus" is still running`: func(g *garden, m controllerruntime.Manager) {
			g.everyTerm(m, func(_ context.Context, round manager.Manager) {
				g.control(round, func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
					return reconcile.Result{}, sweep(ctx)
				})
			})
		},
	} {
		t.Run(want, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				var logged journal
				m, lock := g.elected(logged.logger)
				rounds := g.everyTerm(m, func(context.Context, manager.Manager) {})
				add(g, m)
				running := g.start(m)
				if settle(time.Second); logged.has(want) == strings.Contains(want, "still running") {
					g.Errorf("the log at start-up is %q", logged.lines)
				}
				lock.down.Store(true)
				if settle(14 * time.Second); !running.returned() || !errors.Is(running.err, leader.ErrLeaseLost) {
					g.Errorf("when another replica may lead, returned: %t, with %v", running.returned(), running.err)
				}
				g.expectError(running.err, "leader election lost", want)
				g.expectError(write(g.Context(), rounds()[0]), "not sent")
				settle(time.Hour)
			})
		})
	}
}

func TestASetUpThatFailsAfterALostLease(t *testing.T) {
	for failures, ends := range map[int32]bool{2: false, 3: true} {
		inGarden(t, func(g *garden) {
			m, lock := g.elected()
			var calls atomic.Int32
			var seen journal
			must(g.T, m.SetupEveryTerm(func(_ context.Context, round manager.Manager) error {
				g.index(round)
				g.control(round, seen.inA(round))
				if call := calls.Add(1); call > 1 && call <= 1+failures {
					return errors.New("discovery is not back")
				}
				return nil
			}))
			running := g.start(m)
			settle(time.Second)
			seen.expect(g, "one", "two")
			lock.lose()
			lock.regain()
			if settle(20 * time.Second); running.returned() != ends {
				g.Fatalf("after %d failures, returned: %t", failures, running.returned())
			}
			if ends {
				g.expectError(running.err, "SetupEveryTerm failed after a lost lease", "discovery is not back")
			} else {
				seen.expect(g, "one", "two")
			}
		})
	}
}

func TestARunnableThatOutlastsItsRoundEndsTheManager(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		rounds := g.everyTerm(m, func(_ context.Context, round manager.Manager) { must(g.T, round.Add(onAnyReplica{sweep})) })
		running := g.start(m)
		settle(time.Second)
		lock.lose()
		lock.regain()
		if settle(20 * time.Second); !running.returned() || len(rounds()) != 1 {
			g.Fatalf("returned: %t, after %d rounds", running.returned(), len(rounds()))
		}
		g.expectError(running.err, "onAnyReplica did not stop within the manager's GracefulShutdownTimeout")
		settle(time.Hour)
	})
}

func TestAnIndexThatControllersAndWebhooksBothUse(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		index := func(ctx context.Context, m manager.Manager) error {
			return m.GetFieldIndexer().IndexField(ctx, &gardenv1.Cactus{}, "x", func(client.Object) []string { return nil })
		}
		must(g.T, m.SetupEveryTerm(index))
		must(g.T, index(g.Context(), m))
		running := g.start(m)
		settle(time.Second)
		lock.lose()
		lock.regain()
		settle(time.Minute)
		g.expectRunning(running)
	})
}

func TestNoSetUpBesideAStuckRunnable(t *testing.T) {
	again := 0
	for range 50 {
		inGarden(t, func(g *garden) {
			m, lock := g.elected()
			rounds := g.everyTerm(m, func(_ context.Context, round manager.Manager) { _ = round.Add(onAnyReplica{sweep}) })
			g.start(m)
			settle(time.Second)
			lock.lose()
			lock.regain()
			if settle(time.Hour); len(rounds()) > 1 {
				again++
			}
		})
	}
	if again > 0 {
		t.Errorf("in %d of 50 runs the function was called while a runnable of the last round ran", again)
	}
}

func TestAWarmControllersKindThatIsRefusedAtTheElectionEndsTheManager(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected(func(o *manager.Options) { o.Controller.EnableWarmup = new(true) })
		var seen journal
		g.everyTerm(m, func(_ context.Context, round manager.Manager) { g.control(round, seen.inA(round)) })
		lock.down.Store(true) // A controller's Start waits for its warm-up on a mutex, which would stop the virtual clock.
		running := g.start(m)
		settle(time.Second)
		lock.regain()
		lock.giveToRival()
		g.forbid(forCacti)
		g.server.Disconnect()
		if settle(time.Hour); !running.returned() {
			g.Errorf("after an hour the holder is %q, and its watched kind is refused", lock.record.Load().HolderIdentity)
		}
	})
}

func TestARoundsInformerIsFreshAtTheElection(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		var seen journal
		g.everyTerm(m, func(ctx context.Context, round manager.Manager) {
			i, err := round.GetCache().GetInformer(ctx, &gardenv1.Cactus{})
			must(g.T, err)
			g.add(round, func(context.Context) error {
				_, found, _ := i.(toolscache.SharedIndexInformer).GetStore().GetByKey("a/one")
				seen.add(fmt.Sprint("synced and found: ", i.HasSynced() && found))
				return nil
			})
		})
		g.start(m)
		settle(time.Second)
		seen.expect(g, "synced and found: true")
		lock.giveToRival()
		g.server.Mute("")
		g.server.Delete("a/one")
		settle(time.Minute)
		seen.expect(g, "synced and found: false")
	})
}

func TestAStopEndsALaterSetUpsWait(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		g.everyTerm(m, func(_ context.Context, round manager.Manager) {
			_, _ = round.GetCache().GetInformer(context.TODO(), &gardenv1.Cactus{}) // Only the stop's time is of interest.
			_ = round.GetClient().List(context.TODO(), &gardenv1.CactusList{})
		})
		running := g.start(m)
		settle(time.Second)
		lock.lose()
		g.server.Intercept(func(apitest.Request) (*http.Response, error) {
			return apitest.Failure(apierrors.NewServiceUnavailable("starting")), nil
		})
		lock.regain()
		began := time.Now()
		if err := running.stop(); err != nil || time.Since(began) > time.Second {
			g.Errorf("the stop took %v: %v", time.Since(began), err)
		}
		settle(time.Hour)
	})
}
