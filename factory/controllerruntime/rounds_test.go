package controllerruntime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	goruntime "runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/leader"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// everyTerm returns the managers of the rounds so far, the latest last.
func (g *garden) everyTerm(m controllerruntime.Manager, setup func(context.Context, manager.Manager)) (rounds func() []manager.Manager) {
	g.Helper()
	var all atomic.Pointer[[]manager.Manager]
	all.Store(new([]manager.Manager))
	must(g.T, m.SetupEveryTerm(func(ctx context.Context, round manager.Manager) error {
		all.Store(new(append(slices.Clone(*all.Load()), round)))
		setup(ctx, round)
		return nil
	}))
	return func() []manager.Manager { return *all.Load() }
}

func (g *garden) expectRunning(r *run) {
	g.Helper()
	if r.returned() {
		g.Fatalf("Start has returned: %v", r.err)
	}
}

func (g *garden) add(m manager.Manager, start manager.RunnableFunc) { must(g.T, m.Add(start)) }

// cluster returns another one on the same server.
func (g *garden) cluster(newCache cache.NewCacheFunc) cluster.Cluster {
	made, err := cluster.New(g.config(), func(o *cluster.Options) {
		o.Scheme, o.MapperProvider, o.NewCache = g.scheme, g.options().MapperProvider, newCache
	})
	must(g.T, err)
	return made
}

func TestTenRoundsMakeNoListAndLeakNothing(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected(func(o *manager.Options) { o.Controller.SkipNameValidation = nil })
		var seen journal
		name := fmt.Sprint("cactus", namesTaken.Add(1))
		rounds := g.everyTerm(m, func(_ context.Context, round manager.Manager) {
			g.index(round)
			must(g.T, builder.ControllerManagedBy(round).Named(name).For(&gardenv1.Cactus{}).Complete(seen.inA(round)))
		})
		running := g.start(m)
		settle(time.Second)
		seen.expect(g, "one", "two")
		apitest.Equal(g.T, "the first round's requests", apitest.Verbs(g.server.TakeRequests()), apitest.StreamedList)
		before := goroutinesInBubble()

		for n := range 10 {
			lock.lose()
			if _, frozen := g.gauges("workqueue_depth")[name]; frozen || len(rounds()) != n+1 || g.gauges("leader_election_master_status")["gardener"] != 0 {
				g.Errorf("between terms there have been %d rounds, and the queue has a depth: %t", len(rounds()), frozen)
			}
			g.server.WriteElsewhere()
			lock.regain()
			seen.expect(g, "one", "two")
			if _, has := g.gauges("workqueue_depth")[name]; !has {
				g.Error("the queue has no metrics")
			}
		}
		g.expectRunning(running)
		if verbs := apitest.Verbs(g.server.TakeRequests()); slices.Contains(verbs, apitest.List) || slices.Contains(verbs, apitest.StreamedList) {
			g.Errorf("the requests were %q", verbs)
		}
		after := goroutinesInBubble()
		if handlers := m.GetInformers().InformerStatus().Informers[0].Handlers; len(handlers) != 1 || len(after) > len(before) {
			g.Errorf("there are %d handlers, and %d goroutines after %d:\n%s", len(handlers), len(after), len(before), strings.Join(after, "\n\n"))
		}
		lock.lose()
		must(g.T, running.stop())
	})
}

// goroutinesInBubble returns their stacks, once all are blocked. runtime.NumGoroutine would also
// count one that is exiting, or running a finalizer.
func goroutinesInBubble() []string {
	synctest.Wait()
	dump := make([]byte, 1<<20)
	stacks := strings.Split(string(dump[:goruntime.Stack(dump, true)]), "\n\n")
	return slices.DeleteFunc(stacks, func(stack string) bool { return !strings.Contains(stack, "synctest bubble") })
}

// namesTaken keeps controllers' names apart, which controller-runtime remembers for the life of the process.
var namesTaken atomic.Int32

func TestARoundWritesOnStandbyAndInItsTermAndNeverAfter(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		rounds := g.everyTerm(m, func(context.Context, manager.Manager) {})
		writes := func(round manager.Manager) []error {
			cactus := g.server.Cacti()[0].DeepCopy()
			_, byConfig := versioned.NewForConfigOrDie(round.GetConfig()).GardenV1().Cacti("a").Update(g.Context(), cactus, metav1.UpdateOptions{})
			overHTTP, err := versioned.NewForConfigAndClient(g.config(), round.GetHTTPClient())
			must(g.T, err)
			_, byHTTP := overHTTP.GardenV1().Cacti("a").Update(g.Context(), cactus, metav1.UpdateOptions{})
			return []error{write(g.Context(), round), round.GetClient().Status().Update(g.Context(), cactus), byConfig, byHTTP}
		}
		refused := func(round manager.Manager) {
			g.Helper()
			for _, err := range writes(round) {
				g.expectError(err, "the write was not sent")
			}
			g.expectError(g.get(round.GetClient(), "a/one"), "round of SetupEveryTerm is over")
			g.keys(round.GetAPIReader(), &gardenv1.CactusList{})
			must(g.T, write(g.Context(), m))
		}
		lock.down.Store(true)
		running := g.start(m)
		must(g.T, errors.Join(writes(rounds()[0])...))
		lock.regain()
		must(g.T, errors.Join(writes(rounds()[0])...))
		lock.lose()
		refused(rounds()[0])
		lock.regain()
		refused(rounds()[0])
		must(g.T, errors.Join(writes(rounds()[1])...))
		must(g.T, running.stop())
		refused(rounds()[1])
	})
}

func TestARoundsWriteInFlightEndsWithTheLease(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		result := make(chan error, 1)
		g.everyTerm(m, func(_ context.Context, round manager.Manager) {
			g.add(round, func(context.Context) error {
				result <- write(context.Background(), round)
				return errors.New("this is the lost lease's doing")
			})
		})
		g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		})
		running := g.start(m)
		settle(time.Second)
		if lock.lose(); !errors.Is(<-result, leader.ErrLeaseLost) {
			g.Error("the write was not cancelled")
		}
		g.expectRunning(running)
	})
}

func TestTheOrderInWhichARoundEndsAndTheNextBegins(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		var seen journal
		until := func(what string, linger time.Duration) manager.RunnableFunc {
			return func(ctx context.Context) error {
				seen.add(what + " started")
				<-ctx.Done()
				time.Sleep(linger)
				seen.add(fmt.Sprintf("%s stopped, lost: %t", what, errors.Is(context.Cause(ctx), leader.ErrLeaseLost)))
				return ctx.Err()
			}
		}
		rounds := g.everyTerm(m, func(ctx context.Context, round manager.Manager) {
			seen.add("set up")
			context.AfterFunc(ctx, func() { seen.add("context ended") })
			g.add(round, until("leader", 0))
			must(g.T, round.Add(onAnyReplica{until("other", 25*time.Second)}))
		})
		seen.expect(g, "set up")
		running := g.start(m)
		seen.expect(g, "leader started", "other started")

		lock.down.Store(true)
		settle(13 * time.Second)
		seen.expect(g, "context ended", "leader stopped, lost: true")
		lock.regain() // Only leader-only work has to be gone before a rival may lead, but the next round waits for all.
		seen.expect(g)
		if time.Since(lock.record.Load().RenewTime.Time) < 20*time.Second {
			g.Error("it holds the lease with nothing to run")
		}
		settle(20 * time.Second)
		seen.expect(g, "leader started", "other started", "other stopped, lost: true", "set up")
		if !isElected(rounds()[1]) {
			g.Error("the round was not elected")
		}

		running.cancel()
		seen.expect(g, "context ended")
		must(g.T, write(context.Background(), rounds()[1])) // A graceful stop may clean up.
		must(g.T, running.stop())
		seen.expect(g, "leader stopped, lost: false", "other stopped, lost: false")
	})
}

func TestWhatIsAddedToAFormerLeaderWaitsForItsNextTerm(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		g.everyTerm(m, func(context.Context, manager.Manager) {})
		running := g.start(m)
		settle(time.Second)
		lock.lose()
		var seen journal
		g.control(m, seen.inA(m))
		if settle(time.Minute); isElected(m) {
			g.Error("a standby says that it is elected")
		}
		seen.expect(g)
		if lock.regain(); !isElected(m) {
			g.Error("it was not elected")
		}
		seen.expect(g, "one", "two")
		if lock.lose(); !running.returned() {
			g.Error("it has outlived the lease with a controller outside the rounds")
		}
	})
}

func TestEveryTermIsARound(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		var seen journal
		add := func(name string) {
			must(g.T, m.Add(controllerruntime.EveryTerm(manager.RunnableFunc(func(ctx context.Context) error {
				seen.add(name + " started")
				<-ctx.Done()
				seen.add(name + " stopped")
				return ctx.Err()
			}))))
		}
		add("early")
		running := g.start(m)
		seen.expect(g, "early started")
		add("late")
		seen.expect(g, "late started")
		lock.lose()
		seen.expect(g, "early stopped", "late stopped")
		lock.regain()
		seen.expect(g, "early started", "late started")
		must(g.T, running.stop())
		seen.expect(g, "early stopped", "late stopped")
	})
}

func TestWithNoElectionThereIsOneRound(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.server.Intercept(acceptWrites)
		m := g.manager(g.options())
		var seen journal
		rounds := g.everyTerm(m, func(_ context.Context, round manager.Manager) { g.control(round, seen.inA(round)) })
		running := g.start(m)
		settle(time.Second)
		seen.expect(g, "one", "two")
		must(g.T, write(g.Context(), rounds()[0]))
		must(g.T, running.stop())
		g.expectError(m.SetupEveryTerm(func(context.Context, manager.Manager) error { return nil }), "stop procedure")
	})
}

func TestWhatBelongsOutsideARoundIsRefused(t *testing.T) {
	for want, call := range map[string]func(manager.Manager){
		"a webhook": func(m manager.Manager) {
			_ = builder.WebhookManagedBy(m, &gardenv1.Cactus{}).WithDefaulter(watering{}).Complete()
		},
		"a webhook server":             func(m manager.Manager) { _ = m.Add(&portlessWebhooks{}) },
		"AddHealthzCheck":              func(m manager.Manager) { _ = m.AddHealthzCheck("x", healthz.Ping) },
		"AddReadyzCheck":               func(m manager.Manager) { _ = m.AddReadyzCheck("x", healthz.Ping) },
		"AddMetricsServerExtraHandler": func(m manager.Manager) { _ = m.AddMetricsServerExtraHandler("/x", nil) },
		"Start":                        func(m manager.Manager) { _ = m.Start(context.Background()) },
	} {
		inGarden(t, func(g *garden) {
			m, _ := g.elected()
			g.expectError(m.SetupEveryTerm(func(_ context.Context, round manager.Manager) error {
				call(round)
				return nil
			}), want+" belongs outside SetupEveryTerm")

			rounds := g.everyTerm(m, func(context.Context, manager.Manager) {})
			running := g.start(m)
			if call(rounds()[0]); !running.returned() {
				g.Fatal("a later call is ignored")
			}
			g.expectError(running.err, want+" belongs outside SetupEveryTerm")
		})
	}
}

func TestEachRoundBuildsACacheThatIsNotOurs(t *testing.T) {
	for _, usedOutside := range []bool{false, true} {
		inGarden(t, func(g *garden) {
			m, lock := g.elected(func(o *manager.Options) { o.Cache.NewInformer = toolscache.NewSharedIndexInformer })
			var seen journal
			g.everyTerm(m, func(_ context.Context, round manager.Manager) { g.control(round, seen.inA(round)) })
			if usedOutside {
				m.GetClient()
			}
			running := g.start(m)
			settle(time.Second)
			seen.expect(g, "one", "two")
			lock.lose()
			if usedOutside {
				<-running.done
				g.expectError(running.err, "the manager's cache is the program's own")
				return
			}
			g.server.Mute("")
			g.server.Delete("a/one")
			lock.regain()
			seen.expect(g, "two")
		})
	}
}

func TestARoundsIndexesAndHandlersAreItsOwn(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		var number atomic.Int32
		rounds := g.everyTerm(m, func(ctx context.Context, round manager.Manager) {
			value := fmt.Sprint(number.Add(1))
			must(g.T, round.GetFieldIndexer().IndexField(ctx, &gardenv1.Cactus{}, "round", func(client.Object) []string { return []string{value} }))
		})
		g.start(m)
		for n := range 3 {
			settle(time.Second)
			round := rounds()[n]
			apitest.Equal(g.T, "the index", g.keys(round.GetClient(), &gardenv1.CactusList{}, client.InNamespace("a"), client.MatchingFields{"round": fmt.Sprint(n + 1)}), "a/one", "a/two")
			removed := g.handle(round.GetCache(), &gardenv1.Greenhouse{}, toolscache.ResourceEventHandlerFuncs{})
			must(g.T, round.GetCache().RemoveInformer(g.Context(), &gardenv1.Greenhouse{}))
			if synctest.Wait(); !removed.IsStopped() || !round.GetCache().WaitForCacheSync(g.Context()) {
				g.Error("an informer that was removed runs on, or holds up the others")
			}
			lock.lose()
			lock.regain()
		}
	})
}

// The race detector is the judge.
func TestALaterRoundsBuilderDoesNotReadTheProgramsScheme(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		var seen journal
		g.everyTerm(m, func(_ context.Context, round manager.Manager) { g.control(round, seen.inA(round)) })
		g.start(m)
		settle(time.Second)
		seen.expect(g, "one", "two")
		lock.lose()
		lock.down.Store(false)
		for range 100 {
			must(g.T, gardenv1.AddToScheme(g.scheme))
			time.Sleep(100 * time.Millisecond)
		}
		seen.expect(g, "one", "two")
	})
}
