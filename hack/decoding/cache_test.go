package decoding

import (
	"context"
	"fmt"
	"net/http/httptest"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayscheme "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/scheme"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	nfdscheme "github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned/scheme"
)

func TestTheEncodedCacheEqualsControllerRuntimes(t *testing.T) {
	log.SetLogger(logr.Discard())
	for _, known := range []*runtime.Scheme{gatewayscheme.Scheme, nfdscheme.Scheme} {
		for kind, goType := range known.AllKnownTypes() {
			if _, ok := reflect.New(goType).Interface().(client.Object); !ok {
				continue
			}
			t.Run(fmt.Sprintf("%s/%s", kind.Version, kind.Kind), func(t *testing.T) {
				t.Parallel()
				server := httptest.NewServer(serve(t, kind, randomObjects(kind, goType), true))
				defer server.Close()
				want, _ := handedOut(t, cache.New, server.URL, known, kind)
				got, ours := handedOut(t, controllerruntime.NewCache, server.URL, known, kind)
				if !reflect.DeepEqual(want, got) {
					t.Errorf("-controller-runtime +ours:\n%s", cmp.Diff(want, got, cmp.Exporter(func(reflect.Type) bool { return true })))
				}
				// Some of the objects are too random to gain by it.
				if status := ours.(interface{ GetInformers() factory.Lifecycle }).GetInformers().InformerStatus(); status.Informers[0].EncodedObjects == 0 {
					t.Errorf("no object is encoded:\n%s", status)
				}
			})
		}
	}
}

// handedOut runs a cache, and returns each object as its handler and its Get give it.
func handedOut(t *testing.T, build cache.NewCacheFunc, host string, known *runtime.Scheme, kind schema.GroupVersionKind) (map[string][2]any, cache.Cache) {
	must := func(err error) {
		if err != nil {
			t.Helper()
			t.Fatal(err)
		}
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(kind, meta.RESTScopeNamespace)
	c, err := build(&rest.Config{Host: host}, cache.Options{Scheme: known, Mapper: mapper})
	must(err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	informer, err := c.GetInformerForKind(ctx, kind)
	must(err)
	added := make(chan client.Object, objects)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(obj any) { added <- obj.(client.Object) }})
	must(err)
	running.Go(func() {
		if err := c.Start(ctx); err != nil {
			t.Error(err)
		}
	})
	c.WaitForCacheSync(ctx) // If it fails, so does the loop.
	byName := map[string][2]any{}
	for len(byName) < objects {
		select {
		case obj := <-added:
			read := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
			must(c.Get(ctx, client.ObjectKeyFromObject(obj), read))
			byName[obj.GetName()] = [2]any{obj, read}
		case <-ctx.Done():
			t.Fatalf("the handler has had %d of %d objects", len(byName), objects)
		}
	}
	return byName, c
}
