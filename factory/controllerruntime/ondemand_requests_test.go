package controllerruntime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestFirstReadsInARowShareTheServersLatestVersion(t *testing.T) {
	inGarden(t, func(g *garden) {
		var versions []string
		read := func(c client.Reader, key string) {
			g.server.TakeRequests()
			must(g.T, client.IgnoreNotFound(g.get(c, key)))
			versions = append(versions, g.server.TakeRequests()[0].Param("resourceVersion"))
		}
		c, informers := g.onDemand(cache.Options{})
		read(c, "a/one")
		read(c, "b/one")
		must(g.T, informers.WaitForFresh(g.Context()))
		read(c, "c/one")
		read(c, "a/two")
		settle(time.Second)
		read(c, "b/two")
		apitest.Equal(g.T, "the versions asked for", versions, "", "7", "", "7", "")

		// Under a selector, no watch stays to correct a NotFound.
		c, _ = g.onDemand(cache.Options{DefaultLabelSelector: odd})
		must(g.T, g.get(c, "a/one"))
		versions = nil
		read(c, "a/two")
		read(c, "a/absent")
		apitest.Equal(g.T, "the versions asked for", versions, "", "")
	})
}

func TestAProofOnDemandAsksForTheLatestVersionOnce(t *testing.T) {
	for streams, want := range map[bool][]string{true: {"", "8", "8"}, false: {"", "", ""}} {
		inGarden(t, func(g *garden) {
			g.server.SetHabits(apitest.Habits{StreamedListsFail: !streams}) // Such a server's cache may never reach the version.
			c, informers := g.onDemand(cache.Options{})
			g.expectWater(c, "a/one", 1)
			g.expectWater(c, "b/one", 1)
			synctest.Wait()
			g.server.WriteElsewhere()
			g.server.TakeRequests()
			must(g.T, informers.WaitForFresh(g.Context()))
			var versions []string
			for _, r := range g.server.TakeRequests() {
				versions = append(versions, r.Param("resourceVersion"))
			}
			apitest.Equal(g.T, "the versions asked for", versions, want...)
		})
	}
}

func TestOnDemandReadersOfOneNameShareARequest(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.onDemand(cache.Options{})
		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() { g.expectWater(c, "a/two", 2) })
		}
		readers.Wait()
		g.expectRequests("stream a metadata.name=two")
	})
}

func TestOnDemandMakesNoRequestForWhatCannotBeRead(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.onDemand(cache.Options{})
		for _, key := range []string{"/one", "a/", "a/x/y", "a/..", "../one"} {
			g.expectNotFound(g.get(c, key))
		}
		for _, r := range g.server.TakeRequests() {
			if forCacti(r) {
				g.Errorf("there was a request for %v", r.URL)
			}
		}
		g.expectNotFound(g.get(c, "a/x,metadata.namespace!=b"))
		g.expectRequests(`stream a metadata.name=x\,metadata.namespace!\=b`)

		c, _ = g.onDemand(cache.Options{DefaultNamespaces: inNamespaces("a", "b")})
		err := g.get(c, "c/one")
		g.expectRetried(err)
		g.expectError(err, "because of unknown namespace for the cache")
		g.expectRequests()
	})
}

func TestOnDemandReturnsARefusalAndHoldsUpNoOtherName(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, informers := g.onDemand(cache.Options{})
		calls := g.record(c)
		g.forbid(named("two"))
		began := time.Now()
		for range 2 {
			if err := g.get(c, "a/two"); !apierrors.IsForbidden(err) || time.Since(began) > 0 {
				g.Errorf("got %v after %v, want the 403 at once", err, time.Since(began))
			} else {
				g.expectError(err, "no role", `grant the verbs "list" and "watch" on a/two`, "resourceNames")
			}
		}
		g.expectWater(c, "a/one", 1)
		settle(time.Hour)
		must(g.T, informers.WaitForFresh(g.Context()))
		status := informers.InformerStatus()
		if !status.Ready || !strings.Contains(status.Informers[0].LastError, "a/two") || strings.Contains(status.Informers[0].LastError, "ClusterRoleBinding") {
			g.Errorf("the status is\n%v", status)
		}
		calls.Take()

		g.server.Intercept(nil)
		g.expectWater(c, "a/two", 2) // It does not wait for the back-off.
		calls.Expect(g.T, "add a/two=2")

		// What may no longer be read is not served, and its deletion is noticed afterwards.
		g.forbid(named("two"))
		g.server.Disconnect()
		settle(time.Minute)
		if err := g.get(c, "a/two"); !apierrors.IsForbidden(err) {
			g.Errorf("after a revocation, got %v", err)
		}
		g.server.Delete("a/two")
		calls.Expect(g.T)
		g.server.Intercept(nil)
		settle(2 * time.Minute)
		calls.Expect(g.T, "delete a/two=2")
		g.expectNotFound(g.get(c, "a/two"))
	})
}

func TestOnDemandNamesAMissingCRDAndABadObject(t *testing.T) {
	failOnTwo := func(obj any) (any, error) {
		if obj.(*gardenv1.Cactus).Spec.Water == 2 {
			return nil, errors.New("too wet")
		}
		return obj, nil
	}
	inGarden(t, func(g *garden) {
		c, informers := g.onDemand(cache.Options{DefaultTransform: failOnTwo})
		g.expectError(g.get(c, "a/two"), "a/two", "too wet")
		must(g.T, informers.WaitForFresh(g.Context()))
		g.server.Put("a/two", 3)
		settle(time.Minute)
		g.expectWater(c, "a/two", 3)

		aside, _ := g.onDemand(cache.Options{DefaultTransform: failOnTwo}, factory.SetAsideBadObjects(true))
		err := g.get(aside, "b/two")
		g.expectRetried(err)
		g.expectError(err, "set aside", "too wet")

		g.server.Uninstall()
		if err := g.get(c, "a/one"); !meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
			g.Errorf("with no CRD, got %v", err)
		}
		optional, _ := g.onDemand(cache.Options{}, factory.Optional())
		g.expectNotFound(g.get(optional, "a/one"))
		g.server.Install()
		g.expectWater(optional, "a/one", 1)
	})
}

func TestOnDemandWaitsOutAnOutage(t *testing.T) {
	inGarden(t, func(g *garden) {
		var reports atomic.Int32
		c, informers := g.onDemand(cache.Options{DefaultWatchErrorHandler: func(context.Context, *toolscache.Reflector, error) { reports.Add(1) }})
		calls := g.record(c)
		g.expectWater(c, "a/one", 1)
		for n := range 100 {
			g.expectNotFound(g.get(c, fmt.Sprint("a/absent-", n)))
		}
		settle(time.Minute)
		calls.Take()

		g.unreachable()
		g.server.Put("a/one", 11)
		ctx, cancel := context.WithTimeout(g.Context(), time.Minute)
		defer cancel()
		err := c.Get(ctx, client.ObjectKey{Namespace: "a", Name: "two"}, &gardenv1.Cactus{})
		if g.expectError(err, "a/two", "connection refused"); !apierrors.IsTimeout(err) {
			g.Errorf("got %v, want a timeout", err)
		}
		g.expectWater(c, "a/one", 1)
		if status := informers.InformerStatus(); status.Ready || status.Informers[0].State != factory.Retrying {
			g.Errorf("in an outage, the status is\n%v", status)
		}

		g.server.Intercept(func(apitest.Request) (*http.Response, error) {
			return apitest.Failure(apierrors.NewInternalError(errors.New("no storage"))), nil
		})
		reports.Store(0)
		if settle(20 * time.Second); reports.Load() == 0 || reports.Load() > 21 {
			g.Errorf("the error handler was called %d times in 20 seconds", reports.Load())
		}
		g.server.Intercept(nil)
		g.expectWater(c, "a/two", 2)
		settle(2 * time.Minute)
		if got := calls.Take(); !slices.Contains(got, "update a/one=1>11") || !informers.InformerStatus().Ready {
			g.Errorf("afterwards the handler has had %q, and the status is\n%v", got, informers.InformerStatus())
		}
	})
}

func TestOnDemandTakesNothingFromTheRateLimiter(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.server.SetHabits(apitest.Habits{NoStreamedLists: true})
		var waiting, most atomic.Int32
		g.server.Intercept(func(apitest.Request) (*http.Response, error) {
			most.Store(max(most.Load(), waiting.Add(1)))
			time.Sleep(time.Millisecond)
			waiting.Add(-1)
			return nil, nil
		})
		config := g.config()
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(0.001, 1)
		c, err := controllerruntime.NewCache(config, cache.Options{Scheme: g.scheme, Mapper: g.mapper})
		must(g.T, err)
		must(g.T, informersOf(c).Reload(g.Context(), controllerruntime.OnDemand(&gardenv1.Cactus{})))
		g.start(c)
		var readers sync.WaitGroup
		for n := range 200 {
			readers.Go(func() { g.expectNotFound(g.get(c, fmt.Sprint("a/absent-", n))) })
		}
		readers.Wait()
		settle(time.Minute)
		g.server.TakeRequests()
		g.server.Disconnect()
		settle(time.Second)
		g.expectWatches(200)
		if requests := len(g.server.TakeRequests()); requests > 205 || most.Load() > 16 || !config.RateLimiter.TryAccept() {
			g.Errorf("a dropped connection cost %d requests, %d waited at once, or the limiter's token is gone", requests, most.Load())
		}
	})
}
