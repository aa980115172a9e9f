package factory_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	gardeninformers "github.com/safeinformer/safeinformer/generate/example/informers/externalversions/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestAProofThatKeepsFailingShowsInTheStatus(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.refuseIf(forbidden, in("east")) // Its watch stays open.
		f.server.WriteElsewhere()
		done := background(f.waitForFresh)
		time.Sleep(time.Second)
		f.expectState(factory.Retrying, true)
		time.Sleep(time.Minute)
		f.expectState(factory.Retrying, false)
		streams := f.status().Streams
		if streams[0].LastError != "" || !strings.Contains(streams[1].LastError, `grant the verbs "list" and "watch"`) {
			t.Errorf("got %+v, want the cure for east alone", streams)
		}
		f.server.Intercept(nil)
		<-done
		f.expectState(factory.Watching, true)
	}, factory.WithNamespaces("desert", "east"))
}

func TestOneFailedProofDoesNotTurnReadinessBadLater(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.refuse(apierrors.NewServiceUnavailable("restarting"), apitest.Metadata)
		expectError(t, f.factory.WaitForFresh(f.within(100*time.Millisecond)), "restarting")
		f.server.Intercept(nil)
		time.Sleep(time.Minute)
		if !f.status().Ready {
			t.Errorf("a minute after one failed request:\n%v", f.factory.InformerStatus())
		}
	})
}

func TestTheStatusShowsTheSelectors(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		stream, table := f.status().Streams[0], f.factory.InformerStatus().String()
		if stream.LabelSelector != "water=odd" || stream.FieldSelector != "metadata.name=a" || !strings.Contains(table, "selects water=odd metadata.name=a") {
			t.Errorf("got %+v and\n%s", stream, table)
		}
	}, externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector, o.FieldSelector = "water=odd", "metadata.name=a" }))
}

func TestTheDefaultErrorHandlerLogsTheCure(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){"ours": func(*fixture) {}, "foreign": func(f *fixture) { f.useStock(asItIs) }} {
		t.Run(name, func(t *testing.T) {
			defer func() { utilruntime.ErrorHandlers = nil }()
			bubble(t, func(f *fixture) {
				errs := make(chan error, 10)
				utilruntime.ErrorHandlers = []utilruntime.ErrorHandler{func(_ context.Context, err error, _ string, _ ...any) { errs <- err }}
				prepare(f)
				f.refuse(forbidden)
				f.factory.StartWithContext(f.Context())
				expectError(f.T, <-errs, "no role", `grant the verbs "list" and "watch"`)
			})
		})
	}
}

// expectLog checks that each part, in order, is in one line, and that there is no other.
func expectLog(t *testing.T, lines chan string, parts ...string) {
	t.Helper()
	synctest.Wait()
	var got []string
	for len(lines) > 0 {
		got = append(got, <-lines)
	}
	if !slices.EqualFunc(got, parts, strings.Contains) {
		t.Errorf("logged %q, want %q", got, parts)
	}
}

func TestAnInformerWithItsOwnScopeTakesOnlyOptionsThatNameItsKind(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
		cacti := gardeninformers.New(f.factory, "", func(o *metav1.ListOptions) { o.LabelSelector = "water=odd" }).Cacti()
		f.informer, f.lister = cacti.Informer(), cacti.Lister()
		f.sync()

		ctx, lines := logged(f.Context())
		must(f.T, f.factory.Reload(ctx, factory.WithNamespaces("east")))
		expectLog(t, lines, "do not apply to an informer that was built with its own")
		f.expectLister("a=1", "b=1", "east/c=1")

		f.server.Put("east/d", 2)
		must(f.T, f.factory.Reload(ctx, factory.For(&gardenv1.Cactus{}, factory.WithNamespaces("east"))))
		expectLog(t, lines)
		f.expectLister("east/c=1")
		must(f.T, f.factory.Reload(ctx, factory.For(&gardenv1.Cactus{}, selecting("water=even"))))
		f.expectLister("east/d=2")
	})
}

func TestAForThatCannotApplyIsLogged(t *testing.T) {
	for want, c := range map[string]struct {
		prepare func(*fixture)
		option  factory.Option
	}{
		"not that of a list":             {func(*fixture) {}, factory.For(&gardenv1.CactusList{}, factory.Optional())},
		"no informer has been requested": {func(*fixture) {}, factory.For(&gardenv1.Greenhouse{}, factory.Optional())},
		"the kind is cluster-scoped": {
			func(f *fixture) { f.factory.Garden().V1().Greenhouses().Informer() },
			factory.For(&gardenv1.Greenhouse{}, factory.WithNamespaces("east")),
		},
		"own ListerWatcher decides": {
			func(f *fixture) {
				must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
				f.factory.InformerFor(&gardenv1.Cactus{}, func(client versioned.Interface, _ time.Duration) cache.SharedIndexInformer {
					source := cache.NewListWatchFromClient(client.GardenV1().RESTClient(), "cacti", metav1.NamespaceAll, fields.Everything())
					return informer.New(source, &gardenv1.Cactus{}, 0, nil)
				})
			},
			factory.For(&gardenv1.Cactus{}, factory.WithNamespaces("east")),
		},
	} {
		t.Run(want+", at the start", func(t *testing.T) {
			bubble(t, func(f *fixture) {
				c.prepare(f)
				ctx, lines := logged(f.Context())
				f.factory.StartWithContext(ctx)
				f.factory.StartWithContext(ctx)
				expectLog(t, lines, want)
			}, c.option)
		})
		t.Run(want+", in a reload", func(t *testing.T) {
			bubble(t, func(f *fixture) {
				c.prepare(f)
				f.sync()
				ctx, lines := logged(f.Context())
				must(f.T, f.factory.Reload(ctx, c.option))
				must(f.T, f.factory.Reload(ctx, factory.WithResync(0)))
				expectLog(t, lines, want)
				apitest.Equal(t, "requests", apitest.Verbs(f.server.TakeRequests()))
			})
		})
	}
}
