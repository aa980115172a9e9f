package controllerruntime_test

import (
	"context"
	"errors"
	"net/http"
	goruntime "runtime"
	"strings"
	"testing"
	"time"
	"weak"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/leader"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestByDefaultALostLeaseEndsTheManager(t *testing.T) {
	inGarden(t, func(g *garden) {
		var logged, seen journal
		m, lock := g.elected(logged.logger)
		g.index(m)
		g.control(m, seen.inA(m))
		contexts := make(chan context.Context, 2)
		keep := func(ctx context.Context) error {
			contexts <- ctx
			return sweep(ctx)
		}
		must(g.T, errors.Join(m.Add(manager.RunnableFunc(keep)), m.Add(onAnyReplica{keep})))
		running := g.start(m)
		settle(time.Second)
		seen.expect(g, "one", "two")
		apitest.Equal(g.T, "requests", apitest.Verbs(g.server.TakeRequests()), apitest.StreamedList)

		lock.down.Store(true)
		if settle(12 * time.Second); !running.returned() || !errors.Is(running.err, leader.ErrLeaseLost) || !strings.HasPrefix(running.err.Error(), "leader election lost") {
			g.Errorf("returned: %t, with %v", running.returned(), running.err)
		}
		g.expectError(running.err, "SetupEveryTerm")
		if first, second := <-contexts, <-contexts; first.Err() == nil || second.Err() == nil || g.server.OpenWatches() > 0 || !logged.has("SetupEveryTerm") {
			g.Error("something waits for the slow runnables, or the log did not say what would happen")
		}
		must(g.T, write(g.Context(), m)) // No write is gated.
		settle(time.Hour)
	})
}

func TestNoRunnableStartsOnACacheThatHasNotSynced(t *testing.T) {
	for name, end := range map[string]func(*run){
		"given up":  func(r *run) { <-r.done },
		"cancelled": func(r *run) { _ = r.stop() }, // Another test looks at the error.
	} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				g.forbid(forCacti)
				m := g.manager(g.options())
				var seen journal
				g.noteStarts(m, &seen)
				g.index(m)
				end(g.start(m))
				settle(time.Hour)
				seen.expect(g)
			})
		})
	}
}

func (g *garden) noteStarts(m manager.Manager, seen *journal) {
	note := func(context.Context) error {
		seen.add("started")
		return nil
	}
	must(g.T, errors.Join(m.Add(manager.RunnableFunc(note)), m.Add(onAnyReplica{note})))
}

// This also pins how a call from that manager is known.
func TestControllerRuntimesOwnManagerWaitsForOurCacheAsForItsOwn(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.forbid(forCacti)
		options := g.options()
		options.NewCache = controllerruntime.NewCache
		m, err := manager.New(g.config(), options)
		must(g.T, err)
		var seen journal
		g.noteStarts(m, &seen)
		g.index(m)
		running := g.start(m)
		settle(time.Hour)
		seen.expect(g)
		g.server.Intercept(nil)
		settle(2 * time.Minute)
		seen.expect(g, "started", "started")
		must(g.T, running.stop())
	})
}

func TestAnUnreachableClusterEndsOnlyAManagerThatIsStarting(t *testing.T) {
	for _, early := range []bool{true, false} {
		inGarden(t, func(g *garden) {
			g.server.Intercept(func(apitest.Request) (*http.Response, error) { return nil, errors.New("no route to the server") })
			m, other := g.manager(g.options()), g.cluster(controllerruntime.NewCache)
			_, err := other.GetCache().GetInformer(g.Context(), &gardenv1.Cactus{})
			if must(g.T, err); early {
				must(g.T, m.Add(other))
			}
			running := g.start(m)
			if !early {
				must(g.T, m.Add(other))
			}
			if settle(time.Hour); running.returned() != early {
				g.Fatalf("added before Start: %t, returned: %t", early, running.returned())
			}
			if g.server.Intercept(nil); early {
				g.expectError(running.err, "no route to the server")
			} else {
				g.expectCacti(other.GetClient(), "a/one", "a/two", "b/one", "b/two", "c/one", "c/two")
			}
		})
	}
}

func TestAReadOfARefusedKindReturnsTheCauseAndHoldsUpNothing(t *testing.T) {
	readARefusedKind(t, nil)
}

func readARefusedKind(t *testing.T, reading *client.CacheOptions) {
	inGarden(t, func(g *garden) {
		g.forbid(forGreenhouses)
		options := g.options()
		options.Controller.CacheSyncTimeout = 30 * time.Second
		options.Client.Cache = reading
		m := g.manager(options)
		running := g.start(m)
		read := func() error {
			return m.GetClient().Get(g.Context(), client.ObjectKey{Name: "x"}, &gardenv1.Greenhouse{})
		}
		result := make(chan error, 1)
		go func() { result <- read() }()

		var seen journal
		settle(time.Second)
		g.control(m, seen.inA(m))
		settle(time.Second)
		seen.expect(g, "one", "two")
		if settle(28 * time.Second); len(result) == 0 {
			g.Fatal("the read hangs")
		}
		began := time.Now()
		for _, err := range []error{<-result, read()} {
			if g.expectError(err, `grant the verbs "list" and "watch" on resource "greenhouses"`); !apierrors.IsForbidden(err) || time.Since(began) > 0 {
				g.Errorf("got %v, after %v more", err, time.Since(began))
			}
		}
		g.server.Intercept(nil)
		settle(2 * time.Minute)
		g.expectNotFound(read())
		g.expectRunning(running)
	})
}

func TestAReadOfAMissingKindIsNoNotFound(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.server.Uninstall()
		m := g.manager(g.options())
		g.start(m)
		if err := g.get(m.GetClient(), "a/one"); !meta.IsNoMatchError(err) || client.IgnoreNotFound(err) == nil {
			g.Errorf("got %v", err)
		}
	})
}

func TestAReadWaitsOutAnOutage(t *testing.T) {
	inGarden(t, func(g *garden) {
		m := g.manager(g.options())
		g.start(m)
		g.server.Intercept(func(apitest.Request) (*http.Response, error) { return nil, errors.New("no route to the server") })
		time.AfterFunc(10*time.Minute, func() { g.server.Intercept(nil) })
		must(g.T, g.get(m.GetClient(), "a/one"))
	})
}

func TestRunnablesStartAndStopInControllerRuntimesOrder(t *testing.T) {
	failure := errors.New("it broke")
	onBothManagers(t, func(t *testing.T, build newManager) {
		inGarden(t, func(g *garden) {
			type valueKey struct{}
			options := g.options()
			options.BaseContext = func() context.Context { return context.WithValue(context.Background(), valueKey{}, "base") }
			m, err := build(g.config(), options)
			must(g.T, err)
			var seen journal
			slow := func(what string) manager.RunnableFunc {
				return func(ctx context.Context) error {
					<-ctx.Done()
					seen.add(what + " cancelled, on " + ctx.Value(valueKey{}).(string))
					time.Sleep(20 * time.Second)
					return nil
				}
			}
			g.index(m)
			must(g.T, errors.Join(m.Add(slow("leader")), m.Add(onAnyReplica{slow("other")})))
			running := g.start(m)
			settle(time.Second)
			g.add(m, func(context.Context) error { return failure })
			seen.expect(g, "other cancelled, on base")
			settle(21 * time.Second)
			seen.expect(g, "leader cancelled, on base")
			must(g.T, g.get(m.GetClient(), "a/one"))
			g.expectError(m.Add(slow("late")), "stop procedure is already engaged")
			g.expectRunning(running)
			if settle(10 * time.Second); !running.returned() || !errors.Is(running.err, failure) {
				g.Errorf("returned: %t, with %v", running.returned(), running.err)
			}
			g.expectError(running.err, "within grace period of 30s")
			settle(time.Hour)
		})
	})
}

type newManager func(*rest.Config, manager.Options) (manager.Manager, error)

func onBothManagers(t *testing.T, test func(*testing.T, newManager)) {
	t.Run("stock", func(t *testing.T) { test(t, manager.New) })
	t.Run("ours", func(t *testing.T) {
		test(t, func(c *rest.Config, o manager.Options) (manager.Manager, error) {
			return controllerruntime.NewManager(c, o)
		})
	})
}

func TestASignalIsNoFailure(t *testing.T) {
	onBothManagers(t, func(t *testing.T, build newManager) {
		failures := 0
		for range 50 {
			inGarden(t, func(g *garden) {
				signal, stop := context.WithCancel(g.Context())
				options := g.options()
				options.BaseContext = func() context.Context { return signal }
				m, err := build(g.config(), options)
				must(g.T, err)
				g.add(m, func(ctx context.Context) error {
					<-ctx.Done()
					return ctx.Err()
				})
				result := make(chan error)
				go func() { result <- m.Start(signal) }()
				settle(time.Second)
				if stop(); <-result != nil {
					failures++
				}
			})
		}
		if failures > 0 {
			t.Errorf("Start returned an error in %d of 50 clean stops", failures)
		}
	})
}

// passingCluster is one that a program adds for a while.
type passingCluster struct {
	cache.Cache
	until context.Context
}

func (c *passingCluster) GetCache() cache.Cache       { return c }
func (c *passingCluster) Start(context.Context) error { return c.Cache.Start(c.until) }

func TestAClusterThatHasStoppedIsLetGo(t *testing.T) {
	onBothManagers(t, func(t *testing.T, build newManager) {
		inGarden(t, func(g *garden) {
			m, err := build(g.config(), g.options())
			must(g.T, err)
			g.start(m)
			settle(time.Second)
			var all []weak.Pointer[passingCluster]
			for range 10 {
				until, remove := context.WithCancel(g.Context())
				c := &passingCluster{g.newCache(cache.New, cache.Options{}), until}
				all = append(all, weak.Make(c))
				must(g.T, m.Add(c))
				settle(time.Second)
				remove()
				settle(time.Second)
			}
			goruntime.GC()
			held := 0
			for _, p := range all {
				if p.Value() != nil {
					held++
				}
			}
			if held > 1 {
				g.Errorf("the manager holds the caches of %d of 10 stopped clusters", held)
			}
		})
	})
}
