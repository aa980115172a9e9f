package dynamic_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientdynamic "k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/metadata/metadatainformer"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

var (
	must        = apitest.Must
	cacti       = gardenv1.SchemeGroupVersion.WithResource("cacti")
	greenhouses = gardenv1.SchemeGroupVersion.WithResource("greenhouses")
)

func newServer() *apitest.Server {
	server := apitest.New()
	server.Put("a", 1)
	server.Put("east/b", 2)
	return server
}

func start(t *testing.T, f dynamic.Factory) {
	t.Helper()
	t.Cleanup(f.Shutdown)
	f.StartWithContext(t.Context())
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	must(t, f.WaitForCacheSyncWithContext(ctx))
}

func expectNames(t *testing.T, informer informers.GenericInformer, want ...string) {
	t.Helper()
	objects, err := informer.Lister().List(labels.Everything())
	must(t, err)
	var names []string
	for _, obj := range objects {
		metadata, err := meta.Accessor(obj)
		must(t, err)
		names = append(names, apitest.NameOf(metadata))
	}
	slices.Sort(names)
	apitest.Equal(t, "names", names, want...)
}

func TestObjectsAndRequestsAreClientGos(t *testing.T) {
	type upstream interface {
		ForResource(schema.GroupVersionResource) informers.GenericInformer
		Start(<-chan struct{})
		WaitForCacheSync(<-chan struct{}) map[schema.GroupVersionResource]bool
		Shutdown()
	}
	type observed struct {
		Object       runtime.Object
		Path, Accept string
	}
	tweak := func(o *metav1.ListOptions) { o.LabelSelector = "water" }
	for name, pair := range map[string]func(*apitest.Server) [2]upstream{
		"dynamic": func(s *apitest.Server) [2]upstream {
			client := clientdynamic.NewForConfigOrDie(s.Config())
			return [2]upstream{
				dynamicinformer.NewFilteredDynamicSharedInformerFactory(client, 0, "east", tweak),
				dynamic.NewFilteredDynamicSharedInformerFactory(client, 0, "east", tweak),
			}
		},
		"metadata": func(s *apitest.Server) [2]upstream {
			s.Rewrite(func(body []byte) []byte {
				return []byte(strings.NewReplacer("Cactus", "PartialObjectMetadata", "garden.example.com", "meta.k8s.io").Replace(string(body)))
			})
			client := metadata.NewForConfigOrDie(s.Config())
			return [2]upstream{
				metadatainformer.NewFilteredSharedInformerFactory(client, 0, "east", tweak),
				dynamic.NewFilteredMetadataSharedInformerFactory(client, 0, "east", tweak),
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := newServer()
				server.Host += "/prefix"
				var seen [2]observed
				for n, f := range pair(server) {
					t.Cleanup(f.Shutdown)
					lister := f.ForResource(cacti).Lister()
					f.Start(t.Context().Done())
					synced, requests := f.WaitForCacheSync(t.Context().Done()), server.TakeRequests()
					obj, err := lister.ByNamespace("east").Get("b")
					if err != nil || !synced[cacti] || len(requests) != 1 {
						t.Fatalf("%T: %v, %v after %d requests", f, err, synced, len(requests))
					}
					seen[n] = observed{obj, requests[0].URL.Path + "?" + requests[0].Param("labelSelector"), requests[0].Header.Get("Accept")}
				}
				if diff := cmp.Diff(seen[0], seen[1]); diff != "" {
					t.Errorf("(-client-go +ours):\n%s", diff)
				}
			})
		})
	}
}

func TestLifecycle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newServer()
		f, err := dynamic.NewDynamicForConfig(server.Config(), 0, factory.For(factory.Resource(cacti), dynamic.WithNamespace("east")))
		must(t, err)
		start(t, f)
		informer := f.ForResource(cacti)
		start(t, f)
		expectNames(t, informer, "east/b")

		must(t, f.Stop(t.Context()))
		server.Put("east/c", 1)
		server.TakeRequests()
		start(t, f)
		expectNames(t, informer, "east/b", "east/c")
		must(t, f.Reload(t.Context(), dynamic.WithClient(clientdynamic.NewForConfigOrDie(server.Config()))))
		if verbs := apitest.Verbs(server.TakeRequests()); slices.Contains(verbs, apitest.StreamedList) || slices.Contains(verbs, apitest.List) {
			t.Errorf("a restart and a new client took %v", verbs)
		}

		must(t, f.Reload(t.Context(), factory.For(factory.Resource(cacti), factory.WithNamespaces("desert"))))
		expectNames(t, informer, "a")
		must(t, f.Remove(t.Context(), factory.Resource(cacti)))
		if server.OpenWatches() != 0 || f.ForResource(cacti).Informer() == informer.Informer() {
			t.Error("the informer was not removed")
		}
	})
}

func TestAClusterScopedResourceIgnoresNamespaces(t *testing.T) {
	for _, initial := range []factory.Option{dynamic.WithNamespace(""), factory.WithNamespaces("east", "west")} {
		synctest.Test(t, func(t *testing.T) {
			server := newServer()
			f, err := dynamic.NewDynamicForConfig(server.Config(), 0, initial)
			must(t, err)
			f.ForResource(greenhouses)
			began := time.Now()
			start(t, f)
			must(t, f.Reload(t.Context(), factory.WithNamespaces("north")))
			synctest.Wait()
			status := f.InformerStatus()
			if streams := status.Informers[0].Streams; !status.Ready || len(streams) != 1 || streams[0].Namespace != "" || server.OpenWatches() != 1 || time.Since(began) != 0 {
				t.Errorf("after %v, with %d watches:\n%v", time.Since(began), server.OpenWatches(), status)
			}

			// It might come back with namespaces, and must not then be read in all of them.
			server.Intercept(func(apitest.Request) (*http.Response, error) { return apitest.NotFound(), nil })
			server.Disconnect()
			time.Sleep(time.Minute)
			if status := f.InformerStatus(); status.Informers[0].Streams[0].Namespace != "north" {
				t.Errorf("got\n%v", status)
			}
			server.Intercept(nil)
			must(t, f.WaitForFresh(t.Context()))
		})
	}
}

func TestFakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(gardenv1.SchemeGroupVersion.WithKind("Cactus"))
		object.SetNamespace("east")
		object.SetName("a")
		whole := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{cacti: "CactusList"})
		must(t, whole.Tracker().Create(cacti, object, "east"))
		partial := metadatafake.NewSimpleMetadataClient(metadatafake.NewTestScheme())
		must(t, partial.Tracker().Create(cacti, meta.AsPartialObjectMetadata(object), "east"))

		for _, f := range []dynamic.Factory{dynamic.NewDynamicSharedInformerFactory(whole, 0), dynamic.NewMetadataSharedInformerFactory(partial, 0)} {
			informer := f.ForResource(cacti)
			start(t, f)
			expectNames(t, informer, "east/a")
			must(t, f.Reload(t.Context(), factory.WithNamespaces("west")))
			expectNames(t, informer)
		}
	})
}

func TestBadInputIsNamed(t *testing.T) {
	config := apitest.New().Config()
	f, err := dynamic.NewMetadataForConfig(config, 0)
	must(t, err)
	t.Cleanup(f.Shutdown)
	f.ForResource(schema.GroupVersionResource{Resource: "cacti"})
	f.StartWithContext(t.Context())
	_, nilConfig := dynamic.NewDynamicForConfig(nil, 0)
	for want, err := range map[string]error{
		"lacks a version":             f.WaitForCacheSyncWithContext(t.Context()),
		"use factory.Resource":        f.Remove(t.Context(), &gardenv1.Cactus{}),
		"which is metadata.Interface": f.Reload(t.Context(), dynamic.WithClient(clientdynamic.NewForConfigOrDie(config))),
		"the *rest.Config is nil":     nilConfig,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
