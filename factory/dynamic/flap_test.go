package dynamic_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

const oneGreenhouse = `{"apiVersion":"garden.example.com/v1","kind":"GreenhouseList","metadata":{"resourceVersion":"3"},
	"items":[{"apiVersion":"garden.example.com/v1","kind":"Greenhouse","metadata":{"name":"north","uid":"u","resourceVersion":"2"}}]}`

func TestASpellOf404sDeletesNoClusterScopedObject(t *testing.T) {
	for name, c := range map[string]struct{ before, during []string }{
		"no tenant":              {},
		"a tenant":               {[]string{"a"}, []string{"a"}},
		"the last tenant leaves": {[]string{"a"}, nil},
		"the first tenant comes": {nil, []string{"a"}},
		"the first of two goes":  {[]string{"a", "b"}, []string{"b"}},
		"the second of two goes": {[]string{"a", "b"}, []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var gone atomic.Bool
				server := newServer()
				server.SetHabits(apitest.Habits{NoStreamedLists: true})
				server.Intercept(func(r apitest.Request) (*http.Response, error) {
					if gone.Load() {
						return apitest.NotFound(), nil
					}
					if strings.HasSuffix(r.URL.Path, "/v1/greenhouses") && r.Verb() == apitest.List {
						return apitest.Reply(http.StatusOK, "application/json", []byte(oneGreenhouse)), nil
					}
					return nil, nil
				})
				f, err := dynamic.NewDynamicForConfig(server.Config(), 0,
					factory.WithOptionalNamespaces(c.before...), factory.Optional(), factory.LeftScopeAsDelete(true))
				must(t, err)
				informer := f.ForResource(greenhouses)
				_, err = informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { t.Error("a handler heard of a delete") }})
				must(t, err)
				start(t, f)
				time.Sleep(time.Minute)

				gone.Store(true)
				server.Disconnect()
				time.Sleep(20 * time.Second)
				must(t, f.Reload(t.Context(), factory.WithOptionalNamespaces(c.during...)))
				expectNames(t, informer, "north")
				gone.Store(false)
				time.Sleep(time.Minute)
				expectNames(t, informer, "north")
				expectWatches(t, server, 1)
			})
		})
	}
}

func TestAResourceThatGainsNamespacesUnnoticedIsNotReadInAll(t *testing.T) {
	clusterScoped := apitest.Kind{GroupVersionKind: gardenv1.SchemeGroupVersion.WithKind("Greenhouse"), Resource: "greenhouses", ClusterScoped: true}
	namespaced := apitest.Kind{GroupVersionKind: clusterScoped.GroupVersionKind, Resource: clusterScoped.Resource}
	for name, c := range map[string]struct {
		habits apitest.Habits
		// relists says that the objects come in a list, and not from the watch.
		relists bool
		// narrowsLater has the factory on all namespaces while the CRD is made again.
		narrowsLater bool
	}{
		"in a watch":         {},
		"in a streamed list": {relists: true},
		"in a paged list":    {habits: apitest.Habits{NoStreamedLists: true}, relists: true},
		"before a reload":    {narrowsLater: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := newServer()
				server.SetHabits(c.habits)
				f, err := dynamic.NewDynamicForConfig(server.Config(), 0, factory.WithNamespaces("a"), factory.LeftScopeAsDelete(true))
				must(t, err)
				informer := f.ForResource(greenhouses)
				_, err = informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
					if obj.(metav1.Object).GetNamespace() != "a" && !c.narrowsLater {
						t.Error("a handler heard of an object in another namespace")
					}
				}})
				must(t, err)
				start(t, f)
				if c.narrowsLater {
					must(t, f.Reload(t.Context(), dynamic.WithNamespace(metav1.NamespaceAll)))
				}
				time.Sleep(time.Minute)

				if c.relists {
					must(t, f.Stop(t.Context()))
				}
				if c.narrowsLater { // An informer that wants every namespace needs no discovery to store their objects.
					server.Intercept(func(r apitest.Request) (*http.Response, error) {
						if strings.HasSuffix(r.URL.Path, "/v1") {
							return nil, syscall.ECONNREFUSED
						}
						return nil, nil
					})
				}
				server.Serve(namespaced)
				server.Store(namespaced, &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Namespace: "b", Name: "theirs"}})
				server.Store(namespaced, &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "ours"}})
				if c.relists {
					server.Compact()
					f.StartWithContext(t.Context())
				} else {
					server.Disconnect()
				}
				time.Sleep(time.Minute)
				if c.narrowsLater {
					expectNames(t, informer, "a/ours", "b/theirs")
				}
				must(t, f.Reload(t.Context(), factory.WithNamespaces("a")))
				expectNames(t, informer, "a/ours")
				expectWatches(t, server, 1)
			})
		})
	}
}

func TestAClusterScopedObjectThatHasANamespaceCausesNoHotLoop(t *testing.T) {
	const cause = "discovery says that it still is"
	selected := dynamic.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = "odd" })
	// Only a list with a selector has the object in a namespace.
	open := func(t *testing.T, options ...factory.Option) (dynamic.Factory, *atomic.Int32) {
		server, requests := newServer(), new(atomic.Int32)
		server.SetHabits(apitest.Habits{NoStreamedLists: true})
		server.Intercept(func(r apitest.Request) (*http.Response, error) {
			requests.Add(1)
			time.Sleep(50 * time.Millisecond) // Otherwise a hot loop would stop the clock.
			if !strings.HasSuffix(r.URL.Path, "/v1/greenhouses") || r.Verb() != apitest.List {
				return nil, nil
			}
			list := oneGreenhouse
			if r.Param("labelSelector") != "" {
				list = strings.Replace(list, `"name"`, `"namespace":"b","name"`, 1)
			}
			return apitest.Reply(http.StatusOK, "application/json", []byte(list)), nil
		})
		f, err := dynamic.NewDynamicForConfig(server.Config(), 0, append(options, factory.WithNamespaces("a"))...)
		must(t, err)
		f.ForResource(greenhouses)
		f.StartWithContext(t.Context())
		t.Cleanup(f.Shutdown)
		time.Sleep(time.Minute)
		return f, requests
	}
	t.Run("in a first sync", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f, requests := open(t, selected)
			expectNames(t, f.ForResource(greenhouses))
			if status := f.InformerStatus().String(); requests.Load() > 30 || !strings.Contains(status, cause) {
				t.Errorf("after %d requests the status is\n%s", requests.Load(), status)
			}
		})
	})
	t.Run("in a reload to all namespaces", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f, requests := open(t)
			requests.Store(0)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err := f.Reload(ctx, dynamic.WithNamespace(metav1.NamespaceAll), selected)
			if requests.Load() > 30 || err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("after %d requests the error is %v", requests.Load(), err)
			}
		})
	})
}
