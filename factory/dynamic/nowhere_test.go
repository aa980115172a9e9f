package dynamic_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// withNoNamespaces runs test on a factory of greenhouses, which are cluster-scoped, and an empty
// list of namespaces.
func withNoNamespaces(t *testing.T, test func(*testing.T, *apitest.Server, dynamic.Factory)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := newServer()
		f, err := dynamic.NewDynamicForConfig(server.Config(), 0, factory.WithOptionalNamespaces())
		must(t, err)
		t.Cleanup(f.Shutdown)
		f.ForResource(greenhouses)
		test(t, server, f)
	})
}

func expectWatches(t *testing.T, server *apitest.Server, want int) {
	t.Helper()
	synctest.Wait()
	if got := server.OpenWatches(); got != want {
		t.Errorf("%d watches are open, want %d", got, want)
	}
}

func failWith(server *apitest.Server, err *apierrors.StatusError) {
	server.Intercept(func(apitest.Request) (*http.Response, error) { return apitest.Failure(err), nil })
}

func TestWithNoNamespacesOnlyClusterScopedResourcesAreRead(t *testing.T) {
	withNoNamespaces(t, func(t *testing.T, server *apitest.Server, f dynamic.Factory) {
		f.ForResource(cacti)
		start(t, f)
		time.Sleep(time.Minute)
		expectWatches(t, server, 1)
		var paths []string
		for _, r := range server.TakeRequests() {
			paths = append(paths, r.URL.Path)
		}
		const discovery = "/apis/garden.example.com/v1"
		apitest.Equal(t, "requests", slices.Sorted(slices.Values(paths)), discovery, discovery, discovery+"/greenhouses")
		expectNames(t, f.ForResource(cacti))
	})
}

func TestWithNoNamespacesTheFirstSyncWaitsForDiscovery(t *testing.T) {
	withNoNamespaces(t, func(t *testing.T, server *apitest.Server, f dynamic.Factory) {
		failWith(server, apierrors.NewInternalError(errors.New("oops")))
		f.StartWithContext(t.Context())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		const why = "failed to discover greenhouses.v1.garden.example.com: Internal error occurred: oops"
		if err := f.WaitForCacheSyncWithContext(ctx); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("the wait gave %v", err)
		}
		if status := f.InformerStatus(); status.Ready || status.Informers[0].LastError != why {
			t.Errorf("the status is\n%v", status)
		}

		server.Intercept(nil)
		start(t, f)
		expectWatches(t, server, 1)
	})
}

func TestWithNoNamespacesAClusterScopedResourceAttachesOnceInstalled(t *testing.T) {
	withNoNamespaces(t, func(t *testing.T, server *apitest.Server, f dynamic.Factory) {
		server.Intercept(func(apitest.Request) (*http.Response, error) {
			return apitest.Reply(http.StatusOK, "application/json", []byte(`{"resources":[{"name":"cacti","namespaced":true}]}`)), nil
		})
		start(t, f)
		time.Sleep(time.Minute)
		expectWatches(t, server, 0)
		server.Intercept(nil)
		time.Sleep(10 * time.Second)
		expectWatches(t, server, 1)
	})
}

func TestTheLastNamespaceIsDroppedDuringAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newServer()
		f, err := dynamic.NewDynamicForConfig(server.Config(), 0, factory.WithOptionalNamespaces("east"))
		must(t, err)
		informer := f.ForResource(cacti)
		start(t, f)
		failWith(server, apierrors.NewInternalError(errors.New("oops")))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		must(t, f.Reload(ctx, factory.WithOptionalNamespaces()))
		expectNames(t, informer)
	})
}
