package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	weatherv1 "github.com/safeinformer/safeinformer/generate/example/apis/weather/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

func TestAReloadThatChangesNoSourceMakesNoRequest(t *testing.T) {
	onKube(t, func(n *tenant) {
		n.reload(factory.WithNamespaces(n.ns("b"), n.ns("a")), factory.WithResync(time.Hour), selecting(""))
		expect(t, "calls", n.takeCalls("a"), nil)
		expect(t, "requests", n.takeRequests(), nil)
	})
}

func TestAReloadTouchesOnlyTheNewNamespace(t *testing.T) {
	onKube(t, func(n *tenant) {
		n.reload(factory.WithNamespaces(n.ns("b"), n.ns("c")))
		expect(t, "calls", n.takeCalls("b"), []string{"left a/x", "add c/x"})
		requests := n.takeRequests()
		for _, r := range requests {
			if !strings.Contains(r.Path, n.ns("c")) {
				t.Errorf("it asked for %s", r.Path)
			}
		}
		if len(requests) == 0 {
			t.Error("it made no request")
		}
		n.expectCurrent("b", "c")
	})
}

func TestAReaderFindsWhatIsInBothScopesThroughoutReloads(t *testing.T) {
	reloads := 40
	if os.Getenv("SOAK") != "" {
		reloads = 1000
	}
	onKubeWithin(t, time.Duration(reloads)*time.Second+patience, func(n *tenant) {
		ctx, stop := context.WithCancel(n.ctx)
		var others sync.WaitGroup
		defer others.Wait()
		defer stop()
		reads, writes := 0, 0
		others.Go(func() {
			for seen := "1"; ctx.Err() == nil; time.Sleep(100 * time.Microsecond) {
				x, err := n.lister.Cacti(n.ns("b")).Get("x")
				if err != nil {
					t.Error(err)
					return
				}
				if order, err := resourceversion.CompareResourceVersion(x.ResourceVersion, seen); err != nil || order < 0 {
					t.Errorf("the store went from version %s to %s: %v", seen, x.ResourceVersion, err)
				}
				seen, reads = x.ResourceVersion, reads+1
			}
		})
		others.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				writes++
				if err := n.water([]string{"a", "b", "c", "b"}[writes%4], writes); err != nil {
					t.Error(err)
				}
			}
		})

		// Every other change is of the selector, which replaces b's stream too.
		scopes := [][]string{{"a", "b"}, {"b", "c"}}
		began := time.Now()
		for i := 1; i <= reloads; i++ {
			n.reload(factory.WithNamespaces(n.ns(scopes[i%2][0]), n.ns(scopes[i%2][1])), selecting([]string{"", "!hidden"}[i/2%2]))
		}
		stop()
		others.Wait()
		t.Logf("%d reloads in %v, with %d reads and %d writes", reloads, time.Since(began), reads, writes)

		must(t, n.factory.WaitForFresh(n.ctx))
		n.expectCurrent("a", "b")
		if calls := n.takeCalls("b"); slices.ContainsFunc(calls, func(call string) bool { return strings.HasSuffix(call, " b/x") && call != "update b/x" }) {
			t.Errorf("b/x came or went: %v", calls)
		}
	})
}

func TestRotatingATokenMovesNoObjects(t *testing.T) {
	onKube(t, func(n *tenant) {
		rotated, err := n.User(n.ctx, n.namespace, "controller")
		must(t, err)
		if rotated.Token == n.user.Token {
			t.Fatal("the token is the same")
		}
		n.reload(externalversions.WithClient(n.clientWith(rotated.Token)))
		must(t, n.water("a", 1))
		expect(t, "calls", n.takeCalls("a"), []string{"update a/x"})
		for _, r := range n.takeRequests() {
			onlyAVersion := r.Query.Get("limit") == "1" && strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList")
			resumes := proxy.Watches(r) && !proxy.StreamingLists(r) && r.Query.Get("resourceVersion") != ""
			if (!onlyAVersion && !resumes) || r.Header.Get("Authorization") != "Bearer "+rotated.Token {
				t.Errorf("it asked for %s?%s, or with the old token", r.Path, r.Query.Encode())
			}
		}

		// This comes last, since a request that it calls off may still reach the proxy.
		if err := n.factory.Reload(n.ctx, externalversions.WithClient(n.clientWith("forged"))); !apierrors.IsUnauthorized(err) {
			t.Errorf("a bad token gave %v", err)
		}
	})
}

func TestMovingToAServerWhoseVersionsCollide(t *testing.T) {
	// Both servers are new, so that either can be brought level with the other.
	first, second := newKube(t), newKube(t)
	var gardens [2]*garden
	for i, b := range []*backend{first, second} {
		on(t, b, func(c *cluster) {
			c.ctx, c.namespace = t.Context(), metav1.NamespaceDefault
			must(t, c.EnsureNamespaces(c.ctx, c.namespace))
			gardens[i] = newGarden(c)
			gardens[i].create("both", fmt.Sprint("only-", i))
		})
	}
	from, to := gardens[0], gardens[1]
	var versions [2]string
	for water := 1; water == 1 || versions[0] != versions[1]; water++ {
		behind := 0
		if order, _ := resourceversion.CompareResourceVersion(versions[0], versions[1]); order > 0 || water == 2 {
			behind = 1
		}
		gardens[behind].patch("both", fmt.Sprintf(`{"spec":{"water":%d}}`, water))
		cactus, err := gardens[behind].admin.GardenV1().Cacti(from.namespace).Get(t.Context(), "both", metav1.GetOptions{})
		must(t, err)
		versions[behind] = cactus.ResourceVersion
	}

	from.sync()
	must(t, from.factory.Reload(t.Context(), externalversions.WithClient(versioned.NewForConfigOrDie(to.Config())), factory.LeftScopeAsDelete(true)))
	from.admin = to.admin
	from.expectCurrent("")
	calls := from.takeCalls()
	slices.Sort(calls)
	expect(t, "calls", calls, []string{"add both", "add only-1", "tombstone barrier-1", "tombstone both", "tombstone only-0"})
}

func TestAReloadThatFailsForOneKindChangesNone(t *testing.T) {
	onKube(t, func(n *tenant) {
		n.grant("a", weatherv1.Resource("forecasts"))
		n.grant("b", weatherv1.Resource("forecasts"))
		n.grant("", gardenv1.Resource("greenhouses"))
		forecasts, greenhouses := n.factory.Weather().V1().Forecasts().Lister(), n.factory.Garden().V1().Greenhouses().Lister()
		n.start()

		err := n.factory.Reload(n.ctx, factory.WithNamespaces(n.ns("b"), n.ns("c")), selecting("!shown"))
		want := fmt.Sprintf(`on resource "forecasts" in API group "weather.example.com" in namespace %q`, n.ns("c"))
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want a 403 with %s", err, want)
		}

		object := metav1.ObjectMeta{Name: n.namespace, Labels: map[string]string{"shown": "yes"}}
		_, errForecast := n.admin.WeatherV1().Forecasts(n.ns("a")).Create(n.ctx, &weatherv1.Forecast{ObjectMeta: object}, metav1.CreateOptions{})
		_, errGreenhouse := n.admin.GardenV1().Greenhouses().Create(n.ctx, &gardenv1.Greenhouse{ObjectMeta: object}, metav1.CreateOptions{})
		must(t, errors.Join(errForecast, errGreenhouse, n.water("a", 1)))
		expect(t, "calls", n.takeCalls("a"), []string{"update a/x"})
		n.eventually("the other two kinds have updated", func() bool {
			_, errForecast := forecasts.Forecasts(n.ns("a")).Get(object.Name)
			_, errGreenhouse := greenhouses.Get(object.Name)
			return errForecast == nil && errGreenhouse == nil
		})
		n.expectCurrent("a", "b")

		err = n.factory.Reload(n.ctx, externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = "spec.unknown=1" }))
		if !apierrors.IsBadRequest(err) {
			t.Errorf("a field that the server cannot select by gave %v", err)
		}
	})
}

func TestDynamicFactoriesTellScopesApart(t *testing.T) {
	onKube(t, func(n *tenant) {
		n.grant("", gardenv1.Resource("greenhouses"))
		_, err := n.admin.GardenV1().Greenhouses().Create(n.ctx, &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}, metav1.CreateOptions{})
		must(t, err)
		whole, errWhole := dynamic.NewDynamicForConfig(n.user.Config(), 0, factory.WithNamespaces(n.ns("a"), n.ns("b")))
		partial, errPartial := dynamic.NewMetadataForConfig(n.user.Config(), 0, factory.WithNamespaces(n.ns("a"), n.ns("b")))
		must(t, errors.Join(errWhole, errPartial))
		for _, f := range []dynamic.Factory{whole, partial} {
			t.Cleanup(f.Shutdown)
			cacti := f.ForResource(gardenv1.SchemeGroupVersion.WithResource("cacti")).Lister()
			greenhouses := f.ForResource(gardenv1.SchemeGroupVersion.WithResource("greenhouses")).Lister()
			f.StartWithContext(n.ctx)
			must(t, f.WaitForCacheSyncWithContext(n.ctx))
			must(t, f.Reload(n.ctx, factory.WithNamespaces(n.ns("c"))))
			must(t, f.WaitForFresh(n.ctx))

			_, errGreenhouse := greenhouses.Get(n.namespace)
			_, errCactus := cacti.ByNamespace(n.ns("c")).Get("x")
			all, errList := cacti.List(labels.Everything())
			must(t, errors.Join(errGreenhouse, errCactus, errList))
			expect(t, "cacti", len(all), 1)
		}
	})
}
