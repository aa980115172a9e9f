package controllerruntime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	apitest.Main(m)
}

var (
	must       = apitest.Must
	cactusKind = gardenv1.SchemeGroupVersion.WithKind("Cactus")
	odd, even  = labels.SelectorFromSet(labels.Set{"water": "odd"}), labels.SelectorFromSet(labels.Set{"water": "even"})
)

// garden is a test in virtual time, with a server that has two cacti in each of a, b and c.
type garden struct {
	*testing.T
	server *apitest.Server
	scheme *runtime.Scheme
	mapper *meta.DefaultRESTMapper
}

func inGarden(t *testing.T, test func(*garden)) {
	synctest.Test(t, func(t *testing.T) {
		g := &garden{T: t, server: apitest.New(), scheme: runtime.NewScheme(), mapper: meta.NewDefaultRESTMapper(nil)}
		must(t, gardenv1.AddToScheme(g.scheme))
		version := gardenv1.SchemeGroupVersion
		g.mapper.Add(version.WithKind("CactusList"), meta.RESTScopeNamespace) // Discovery's mapper has lists too.
		g.mapper.Add(version.WithKind("GreenhouseList"), meta.RESTScopeRoot)
		g.mapper.AddSpecific(cactusKind, version.WithResource("cacti"), version.WithResource("cactus"), meta.RESTScopeNamespace)
		g.mapper.Add(version.WithKind("Greenhouse"), meta.RESTScopeRoot)
		for _, namespace := range []string{"a", "b", "c"} {
			g.server.Put(namespace+"/one", 1)
			g.server.Put(namespace+"/two", 2)
		}
		test(g)
		synctest.Wait() // controller-runtime v0.24's queue leaks a goroutine if it is shut down while it hands out an item.
	})
}

func (g *garden) config() *rest.Config { return g.server.Config() }

func (g *garden) newCache(build cache.NewCacheFunc, options cache.Options) cache.Cache {
	g.Helper()
	options.Scheme, options.Mapper = g.scheme, g.mapper
	c, err := build(g.config(), options)
	must(g.T, err)
	return c
}

// run is a call of Start.
type run struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (g *garden) start(r interface{ Start(context.Context) error }) *run {
	ctx, cancel := context.WithCancel(g.Context())
	started := &run{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(started.done)
		started.err = r.Start(ctx)
	}()
	g.Cleanup(func() { _ = started.stop() }) // A test that cares has looked at the result.
	synctest.Wait()
	return started
}

func (r *run) stop() error {
	r.cancel()
	<-r.done
	return r.err
}

func (r *run) returned() bool {
	synctest.Wait()
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// running returns a cache of ours that has started, and its factory.
func (g *garden) running(options cache.Options) (cache.Cache, factory.Lifecycle) {
	c := g.newCache(controllerruntime.NewCache, options)
	g.start(c)
	return c, informersOf(c)
}

func informersOf(c cache.Cache) factory.Lifecycle {
	return c.(interface{ GetInformers() factory.Lifecycle }).GetInformers()
}

func (g *garden) forbid(match func(apitest.Request) bool) {
	g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if match(r) {
			return apitest.Failure(apierrors.NewForbidden(gardenv1.Resource("cacti"), "", errors.New("no role"))), nil
		}
		return nil, nil
	})
}

func forCacti(r apitest.Request) bool { return strings.HasSuffix(r.URL.Path, "/cacti") }

func forGreenhouses(r apitest.Request) bool { return strings.HasSuffix(r.URL.Path, "/greenhouses") }

func inNamespaces(names ...string) map[string]cache.Config {
	namespaces := map[string]cache.Config{}
	for _, name := range names {
		namespaces[name] = cache.Config{}
	}
	return namespaces
}

// representations returns an empty cactus and an empty list in each.
func representations() ([]client.Object, []client.ObjectList) {
	objects := []client.Object{&gardenv1.Cactus{}, &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}}
	lists := []client.ObjectList{&gardenv1.CactusList{}, &unstructured.UnstructuredList{}, &metav1.PartialObjectMetadataList{}}
	for n := 1; n < len(objects); n++ {
		objects[n].GetObjectKind().SetGroupVersionKind(cactusKind)
		lists[n].GetObjectKind().SetGroupVersionKind(gardenv1.SchemeGroupVersion.WithKind("CactusList"))
	}
	return objects, lists
}

func (g *garden) keys(reader client.Reader, list client.ObjectList, options ...client.ListOption) (keys []string) {
	g.Helper()
	must(g.T, reader.List(g.Context(), list, options...))
	must(g.T, meta.EachListItem(list, func(obj runtime.Object) error {
		keys = append(keys, client.ObjectKeyFromObject(obj.(client.Object)).String())
		return nil
	}))
	slices.Sort(keys)
	return keys
}

func (g *garden) expectCacti(reader client.Reader, want ...string) {
	g.Helper()
	apitest.Equal(g.T, "the cached cacti", g.keys(reader, &gardenv1.CactusList{}), want...)
}

func (g *garden) get(reader client.Reader, key string) error {
	namespace, name, _ := strings.Cut(key, "/")
	return reader.Get(g.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &gardenv1.Cactus{})
}

func (g *garden) expectError(err error, parts ...string) {
	g.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(err), part) {
			g.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}
