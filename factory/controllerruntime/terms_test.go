package controllerruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/internal/apitest"
	"github.com/safeinformer/safeinformer/factory/leader"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// lease is a lock in memory, which a test can cut off.
type lease struct {
	down   atomic.Bool
	record atomic.Pointer[resourcelock.LeaderElectionRecord]
}

var errDown = errors.New("the lease's server is down")

func (l *lease) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if l.down.Load() {
		return nil, nil, errDown
	}
	record := *l.record.Load()
	raw, err := json.Marshal(record)
	return &record, raw, err
}

func (l *lease) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.down.Load() {
		return errDown
	}
	l.record.Store(&record)
	return nil
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.Update(ctx, record)
}
func (*lease) RecordEvent(string) {}
func (*lease) Identity() string   { return "us" }
func (*lease) Describe() string   { return "default/gardener" }

// lose and regain return once the manager has noticed.
func (l *lease) lose()   { l.down.Store(true); settle(20 * time.Second) }
func (l *lease) regain() { l.down.Store(false); settle(10 * time.Second) }

func settle(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (g *garden) elected(edits ...func(*manager.Options)) (controllerruntime.Manager, *lease) {
	lock := &lease{}
	lock.record.Store(&resourcelock.LeaderElectionRecord{})
	options := g.options()
	options.LeaderElection, options.LeaderElectionResourceLockInterface = true, lock
	for _, edit := range edits {
		edit(&options)
	}
	g.server.Intercept(acceptWrites)
	return g.manager(options), lock
}

// journal is a list of what has happened, in no order.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) expect(g *garden, want ...string) {
	g.Helper()
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	slices.Sort(j.lines)
	apitest.Equal(g.T, "what happened", j.lines, want...)
	j.lines = nil
}

// inA returns a reconciler that notes the cacti of one namespace, and whether they exist.
func (j *journal) inA(m manager.Manager) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		if request.Namespace == "a" {
			err := m.GetClient().Get(ctx, request.NamespacedName, &gardenv1.Cactus{})
			j.add(request.Name + map[bool]string{true: " is gone"}[err != nil])
		}
		return reconcile.Result{}, nil
	}
}

func isElected(m manager.Manager) bool {
	select {
	case <-m.Elected():
		return true
	default:
		return false
	}
}

func TestALostLeaseEndsATermAndLosesNoWork(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected(func(o *manager.Options) { o.Controller.ReconciliationTimeout = time.Second })
		var seen journal
		g.control(m, seen.inA(m))
		lock.down.Store(true)
		running := g.start(m)
		if settle(time.Minute); isElected(m) || len(g.server.TakeRequests()) > 0 {
			g.Error("a standby has started its controller")
		}
		lock.regain()
		seen.expect(g, "one", "two")
		leading := func(want float64) {
			g.Helper()
			if got := g.gauges("leader_election_master_status")["gardener"]; got != want || !isElected(m) {
				g.Errorf("the leader metric is %v, and elected is %t", got, isElected(m))
			}
		}

		for round := range 3 {
			leading(1)
			lock.lose()
			leading(0)
			g.server.TakeRequests()
			g.server.Put("a/one", int32(round))
			g.server.Put("a/brief", 1)
			g.server.Delete("a/brief")
			settle(time.Minute)
			seen.expect(g)
			lock.regain()
			seen.expect(g, "brief is gone", "one")
			if verbs := apitest.Verbs(g.server.TakeRequests()); slices.Contains(verbs, apitest.List) || slices.Contains(verbs, apitest.StreamedList) {
				g.Errorf("the requests were %q", verbs)
			}
		}
		lock.lose()
		g.server.Put("a/one", 9)
		settle(time.Second)
		if running.cancel(); !running.returned() || running.err != nil {
			g.Errorf("between terms, returned: %t, with %v", running.returned(), running.err)
		}
	})
}

func TestAnInterruptedReconcileRunsAgain(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		var seen journal
		var calls atomic.Int32
		g.control(m, func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if request.String() != "a/one" {
				return reconcile.Result{}, nil
			}
			if calls.Add(1) == 1 {
				if <-ctx.Done(); errors.Is(context.Cause(ctx), leader.ErrLeaseLost) {
					seen.add("cancelled")
				}
			}
			if write(context.Background(), m) == nil {
				seen.add("written")
			}
			return reconcile.Result{}, nil // It hides the failure.
		})
		g.start(m)
		settle(time.Second)
		lock.lose()
		seen.expect(g, "cancelled")
		lock.regain()
		seen.expect(g, "written")
	})
}

func TestAReconcilersContextOutlivesItsCall(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		contexts := make(chan context.Context, 6)
		g.control(m, func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			contexts <- ctx
			return reconcile.Result{}, nil
		})
		g.start(m)
		ctx := <-contexts
		settle(time.Minute)
		must(g.T, ctx.Err())
		if lock.lose(); ctx.Err() == nil {
			g.Error("it outlives its term")
		}
	})
}

func TestATermBeginsOnFreshCaches(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		var seen journal
		g.control(m, seen.inA(m))
		g.start(m)
		settle(time.Second)
		seen.expect(g, "one", "two")
		lock.lose()
		g.server.Put("a/one", 5)
		settle(time.Second)
		g.server.Mute("a", "")
		g.server.Delete("a/one") // The last leader's work is late in coming.
		lock.regain()
		g.server.Mute()
		settle(time.Second)
		seen.expect(g, "one is gone")
	})
}

func TestAKindThatCannotBeProvedFreshHoldsUpOnlyItsReaders(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		var seen journal
		g.control(m, seen.inA(m))
		must(g.T, m.Add(controllerruntime.EveryTerm(manager.RunnableFunc(func(ctx context.Context) error {
			err := m.GetClient().List(ctx, &gardenv1.GreenhouseList{})
			seen.add("greenhouses")
			return err
		}))))
		g.start(m)
		settle(time.Second)
		seen.expect(g, "greenhouses", "one", "two")
		lock.lose()
		g.forbid(func(r apitest.Request) bool { return strings.HasSuffix(r.URL.Path, "/greenhouses") })
		g.server.Put("a/one", 5)
		lock.regain()
		seen.expect(g)
		settle(time.Minute)
		seen.expect(g, "one")
		g.keys(m.GetClient(), &gardenv1.GreenhouseList{}) // A webhook's read does not wait.
		g.server.Intercept(nil)
		settle(2 * time.Minute)
		seen.expect(g, "greenhouses")
	})
}

type onAnyReplica struct{ manager.RunnableFunc }

func (onAnyReplica) NeedLeaderElection() bool { return false }

func TestWhoMayWriteOnAStandby(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected()
		contexts := make(chan context.Context, 1)
		must(g.T, m.Add(onAnyReplica{func(ctx context.Context) error {
			contexts <- ctx
			return nil
		}}))
		must(g.T, write(g.Context(), m))
		lock.down.Store(true)
		running := g.start(m)
		unelected := <-contexts
		must(g.T, errors.Join(write(g.Context(), m), write(unelected, m))) // No leader-only code has run yet.
		lock.regain()
		must(g.T, write(g.Context(), m))
		lock.lose()
		g.expectError(write(g.Context(), m), "not leading")
		g.expectError(m.GetClient().Status().Update(g.Context(), g.server.Cacti()[0].DeepCopy()), "not leading")
		must(g.T, write(unelected, m))
		must(g.T, running.stop())
		must(g.T, write(g.Context(), m))
	})
}

func sweep(ctx context.Context) error {
	<-ctx.Done()
	time.Sleep(time.Minute)
	return nil
}

type shelf string

func controlShelves(g *garden, m manager.Manager, reconciler reconcile.TypedReconciler[shelf]) {
	toShelf := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []shelf { return []shelf{shelf(obj.GetNamespace())} })
	must(g.T, builder.TypedControllerManagedBy[shelf](m).Named("shelves").Watches(&gardenv1.Cactus{}, toShelf).Complete(reconciler))
}

func TestWhatCannotBePausedEndsTheManagerAndIsNamed(t *testing.T) {
	for name, add := range map[string]func(*garden, manager.Manager){
		"controllerruntime_test.sweep": func(g *garden, m manager.Manager) { must(g.T, m.Add(manager.RunnableFunc(sweep))) },
		`the controller "shelves"`: func(g *garden, m manager.Manager) {
			controlShelves(g, m, reconcile.TypedFunc[shelf](func(context.Context, shelf) (reconcile.Result, error) { return reconcile.Result{}, nil }))
		},
		`the controller "cactus" is still running`: func(g *garden, m manager.Manager) {
			g.control(m, func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
				return reconcile.Result{}, sweep(ctx)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				m, lock := g.elected()
				add(g, m)
				running := g.start(m)
				settle(time.Second)
				lock.down.Store(true)
				if settle(14 * time.Second); !running.returned() || !errors.Is(running.err, leader.ErrLeaseLost) {
					g.Errorf("when another replica may lead, returned: %t, with %v", running.returned(), running.err)
				}
				g.expectError(running.err, "leader election lost", name)
				g.expectError(write(g.Context(), m), "not leading")
				settle(time.Hour)
			})
		})
	}
}

func TestWrappedWorkOutlivesALostLease(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected(func(o *manager.Options) { o.Cache.DefaultLabelSelector = odd })
		var seen journal
		controlShelves(g, m, controllerruntime.Pausable(reconcile.TypedFunc[shelf](func(_ context.Context, s shelf) (reconcile.Result, error) {
			seen.add(string(s))
			return reconcile.Result{}, nil
		})))
		must(g.T, m.Add(controllerruntime.EveryTerm(manager.RunnableFunc(func(ctx context.Context) error {
			seen.add("started")
			<-ctx.Done()
			seen.add("stopped")
			return ctx.Err()
		}))))
		running := g.start(m)
		settle(time.Second)
		seen.expect(g, "a", "b", "c", "started")
		lock.lose()
		g.server.Put("b/one", 3)
		seen.expect(g, "stopped")
		lock.regain()
		seen.expect(g, "b", "started")
		must(g.T, running.stop())
		seen.expect(g, "stopped")
	})
}

func TestTheLeaseOutlastsAGracefulStop(t *testing.T) {
	for release, holder := range map[bool]string{false: "us", true: ""} {
		inGarden(t, func(g *garden) {
			m, lock := g.elected(func(o *manager.Options) { o.LeaderElectionReleaseOnCancel = release })
			var seen journal
			must(g.T, m.Add(manager.RunnableFunc(func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(20 * time.Second)
				if write(context.Background(), m) == nil && time.Since(lock.record.Load().RenewTime.Time) < 3*time.Second {
					seen.add("cleaned up as the leader")
				}
				return nil
			})))
			running := g.start(m)
			settle(time.Second)
			must(g.T, running.stop())
			seen.expect(g, "cleaned up as the leader")
			if got := lock.record.Load().HolderIdentity; got != holder {
				g.Errorf("with ReleaseOnCancel %t, the holder is %q", release, got)
			}
		})
	}
}

func TestAStandbyWarmsUp(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected(func(o *manager.Options) { o.Controller.EnableWarmup = new(true) })
		var seen journal
		g.control(m, seen.inA(m))
		lock.down.Store(true)
		g.start(m)
		settle(time.Minute)
		seen.expect(g)
		if g.server.OpenWatches() != 1 {
			g.Errorf("%d watches are open", g.server.OpenWatches())
		}
		lock.regain()
		seen.expect(g, "one", "two")
	})
}

func TestBadElectionOptionsAreRefused(t *testing.T) {
	inGarden(t, func(g *garden) {
		options := g.options()
		options.LeaderElection, options.LeaderElectionNamespace = true, "default"
		_, err := controllerruntime.NewManager(g.config(), options)
		g.expectError(err, "LeaderElectionID must be configured")
		options.LeaderElectionID, options.LeaseDuration = "gardener", new(5*time.Second)
		_, err = controllerruntime.NewManager(g.config(), options)
		g.expectError(err, "LeaseDuration")
		if slices.ContainsFunc(g.server.TakeRequests(), func(r apitest.Request) bool { return r.Method != http.MethodGet }) {
			g.Error("something was written")
		}
	})
}

func TestAReconcilesTimeoutKeepsItsCause(t *testing.T) {
	inGarden(t, func(g *garden) {
		m, lock := g.elected(func(o *manager.Options) { o.Controller.ReconciliationTimeout = time.Minute })
		causes := make(chan error, 6)
		g.control(m, func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return reconcile.Result{}, nil
		})
		g.start(m)
		g.expectError(<-causes, "reconciliation timeout")
		lock.lose()
		if cause := <-causes; !errors.Is(cause, leader.ErrLeaseLost) {
			g.Errorf("got %v", cause)
		}
	})
}
