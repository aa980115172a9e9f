package controllerruntime_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestALaterRoundReadsOnlyFreshCaches(t *testing.T) {
	for name, readerOf := range map[string]func(g *garden, outer controllerruntime.Manager) func(manager.Manager) client.Reader{
		"its own client": func(*garden, controllerruntime.Manager) func(manager.Manager) client.Reader {
			return func(round manager.Manager) client.Reader { return round.GetClient() }
		},
		"the outer client": func(_ *garden, outer controllerruntime.Manager) func(manager.Manager) client.Reader {
			return func(manager.Manager) client.Reader { return outer.GetClient() }
		},
		"another cluster": func(g *garden, outer controllerruntime.Manager) func(manager.Manager) client.Reader {
			other := g.cluster(controllerruntime.NewCache)
			must(g.T, outer.Add(other))
			return func(manager.Manager) client.Reader { return other.GetClient() }
		},
	} {
		// On standby the kind is proved at the first request, long before the rival's last write.
		for _, readOnStandby := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", readOnStandby), func(t *testing.T) {
				inGarden(t, func(g *garden) {
					m, lock := g.elected()
					reader := readerOf(g, m)
					var seen journal
					g.everyTerm(m, func(_ context.Context, round manager.Manager) {
						read := func(ctx context.Context) error {
							return reader(round).Get(ctx, client.ObjectKey{Namespace: "a", Name: "one"}, &gardenv1.Cactus{})
						}
						if readOnStandby {
							must(g.T, round.Add(onAnyReplica{read}))
						}
						g.add(round, func(ctx context.Context) error {
							seen.add(fmt.Sprint("gone: ", apierrors.IsNotFound(read(ctx))))
							return nil
						})
					})
					running := g.start(m)
					settle(time.Second)
					seen.expect(g, "gone: false")
					lock.giveToRival()
					g.server.Mute("")
					g.server.Delete("a/one")
					settle(time.Minute) // The rival's lease runs out.
					seen.expect(g, "gone: true")
					g.expectRunning(running)
				})
			})
		}
	}
}

func TestAKindThatIsGoneOrForbiddenInALaterRoundHoldsUpOnlyItsReaders(t *testing.T) {
	for name, tc := range map[string]struct {
		reply  *http.Response
		within time.Duration
		is     func(error) bool
	}{
		"uninstalled": {nil, 5 * time.Second, func(err error) bool { return meta.IsNoMatchError(err) && client.IgnoreNotFound(err) != nil }},
		"forbidden":   {&http.Response{}, 2 * time.Minute, apierrors.IsForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				m, lock := g.elected()
				var seen journal
				results := make(chan error, 2)
				g.everyTerm(m, func(_ context.Context, round manager.Manager) {
					g.control(round, seen.inA(round))
					g.add(round, func(ctx context.Context) error {
						results <- round.GetClient().List(ctx, &gardenv1.GreenhouseList{})
						return nil
					})
				})
				running := g.start(m)
				must(g.T, <-results)
				settle(time.Second)
				seen.expect(g, "one", "two")
				lock.lose()
				if g.forbid(forGreenhouses); tc.reply == nil {
					g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
						return map[bool]*http.Response{true: apitest.NotFound()}[forGreenhouses(r)], nil
					})
				}
				lock.regain()
				seen.expect(g, "one", "two")
				if settle(tc.within); len(results) == 0 {
					g.Fatal("the read hangs")
				}
				if err := <-results; !tc.is(err) {
					g.Errorf("got %v", err)
				}
				g.expectRunning(running)
			})
		})
	}
}

// A new process would find the kind at once, however long the old one had been backing off.
func TestAKindThatIsInstalledAgainIsReadInTheNextRound(t *testing.T) {
	for name, c := range map[string]struct {
		latency time.Duration
		planted bool
	}{"on a slow server": {latency: 2 * time.Second}, "with a new object": {planted: true}} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				m, lock := g.elected()
				results := make(chan error, 3)
				g.everyTerm(m, func(_ context.Context, round manager.Manager) {
					g.add(round, func(ctx context.Context) error {
						results <- round.GetClient().List(ctx, &gardenv1.CactusList{})
						return nil
					})
				})
				g.start(m)
				must(g.T, <-results)
				var gone atomic.Bool
				gone.Store(true)
				g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
					switch {
					case !strings.HasSuffix(r.URL.Path, "/cacti"):
					case gone.Load():
						return apitest.NotFound(), nil
					default:
						time.Sleep(c.latency)
					}
					return nil, nil
				})
				g.server.Disconnect()
				lock.lose()
				lock.regain()
				if err := <-results; !meta.IsNoMatchError(err) {
					g.Errorf("while the kind is gone, a read gives %v", err)
				}
				settle(5 * time.Minute)
				lock.lose()
				// The loop has now just begun a back-off of 30 seconds or more.
				for g.server.TakeRequests(); !slices.ContainsFunc(g.server.TakeRequests(), func(r apitest.Request) bool {
					return strings.HasSuffix(r.URL.Path, "/cacti")
				}); {
					settle(100 * time.Millisecond)
				}
				settle(time.Second)
				if gone.Store(false); c.planted {
					g.server.Put("a/new", 1)
				}
				began := time.Now()
				lock.regain()
				if err := <-results; err != nil || time.Since(began) > 25*time.Second {
					g.Errorf("after %v the read gives %v", time.Since(began), err)
				}
			})
		})
	}
}
