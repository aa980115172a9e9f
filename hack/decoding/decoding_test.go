// Package decoding checks that generated factories, and the controller-runtime cache, decode the
// types of real API modules as the stock ones do.
package decoding

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	gatewayclient "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned"
	gatewayscheme "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/scheme"
	gatewaystock "sigs.k8s.io/gateway-api/pkg/client/informers/externalversions"
	"sigs.k8s.io/randfill"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/hack/internal/gatewayinformers"
	nfdclient "github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned"
	nfdscheme "github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned/scheme"
	nfdsafe "github.com/safeinformer/safeinformer/hack/internal/nfd/safe"
	nfdstock "github.com/safeinformer/safeinformer/hack/internal/nfd/stock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Of a kind's objects, the first half is in the list and the rest come as events.
const objects = 12

func TestGatewayAPI(t *testing.T) {
	compareKinds(t, gatewayscheme.Scheme,
		func(c *rest.Config) gatewaystock.SharedInformerFactory {
			return gatewaystock.NewSharedInformerFactory(gatewayclient.NewForConfigOrDie(c), 0)
		},
		func(c *rest.Config, option factory.Option) gatewayinformers.SharedInformerFactory {
			return gatewayinformers.NewSharedInformerFactoryWithOptions(gatewayclient.NewForConfigOrDie(c), 0, option)
		})
}

func TestNodeFeatureDiscovery(t *testing.T) {
	compareKinds(t, nfdscheme.Scheme,
		func(c *rest.Config) nfdstock.SharedInformerFactory {
			return nfdstock.NewSharedInformerFactory(nfdclient.NewForConfigOrDie(c), 0)
		},
		func(c *rest.Config, option factory.Option) nfdsafe.SharedInformerFactory {
			return nfdsafe.NewSharedInformerFactoryWithOptions(nfdclient.NewForConfigOrDie(c), 0, option)
		})
}

type genericInformer interface {
	Informer() cache.SharedIndexInformer
}

type informerFactory[G genericInformer] interface {
	ForResource(schema.GroupVersionResource) (G, error)
	Start(<-chan struct{})
	Shutdown()
}

func compareKinds[SG, OG genericInformer, S informerFactory[SG], O informerFactory[OG]](
	t *testing.T, known *runtime.Scheme, stock func(*rest.Config) S, ours func(*rest.Config, factory.Option) O,
) {
	compared := 0
	for kind, goType := range known.AllKnownTypes() {
		if _, ok := reflect.New(goType).Interface().(metav1.Object); !ok {
			continue
		}
		compared++
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		resource.Resource = strings.NewReplacer("gatewaies", "gateways", "xmeshs", "xmeshes").Replace(resource.Resource)
		for _, streams := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/%s/streams=%t", kind.Version, kind.Kind, streams), func(t *testing.T) {
				t.Parallel()
				server := httptest.NewServer(serve(t, kind, randomObjects(kind, goType), streams))
				defer server.Close()
				config := &rest.Config{Host: server.URL}
				want := contents(t, stock(config), resource)
				for _, share := range []bool{false, true} {
					if got := contents(t, ours(config, factory.ShareEqualParts(share)), resource); !reflect.DeepEqual(want, got) {
						t.Errorf("sharing %t, -client-go +ours:\n%s", share, cmp.Diff(want, got, cmp.Exporter(func(reflect.Type) bool { return true })))
					}
				}
			})
		}
	}
	if compared == 0 {
		t.Error("found no kinds")
	}
}

// contents runs an informer until it has every object.
func contents[G genericInformer](t *testing.T, f informerFactory[G], resource schema.GroupVersionResource) map[string]any {
	generic, err := f.ForResource(resource)
	if err != nil {
		t.Fatal(err)
	}
	store := generic.Informer().GetStore()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer f.Shutdown()
	defer cancel()
	f.Start(ctx.Done())
	if err := wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		return len(store.ListKeys()) == objects, nil
	}); err != nil {
		t.Fatalf("%T has %d of %d objects: %v", f, len(store.ListKeys()), objects, err)
	}
	byName := map[string]any{}
	for _, obj := range store.List() {
		byName[obj.(metav1.Object).GetName()] = obj
	}
	return byName
}

func randomObjects(kind schema.GroupVersionKind, goType reflect.Type) (made []runtime.Object) {
	for n := range objects {
		obj := reflect.New(goType).Interface().(runtime.Object)
		seed := n % 9 // The last three have the parts of the first.
		randfill.NewWithSeed(int64(seed)).NilChance(float64(seed%3)/4).NumElements(seed%2, 2).Funcs(
			func(f *metav1.FieldsV1, c randfill.Continue) { f.SetRawString(fmt.Sprintf(`{"f:%x":{}}`, c.Uint32())) },
		).Fill(obj)
		obj.GetObjectKind().SetGroupVersionKind(kind)
		obj.(metav1.Object).SetName("object-" + strconv.Itoa(n))
		obj.(metav1.Object).SetResourceVersion(strconv.Itoa(n + 1))
		made = append(made, obj)
	}
	return made
}

func serve(t *testing.T, kind schema.GroupVersionKind, all []runtime.Object, streams bool) http.HandlerFunc {
	listed, later, version := all[:objects/2], all[objects/2:], strconv.Itoa(objects/2)
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		send := func(value map[string]any) {
			if err := json.NewEncoder(w).Encode(value); err != nil && r.Context().Err() == nil {
				t.Error(err)
			}
		}
		add := func(added []runtime.Object) {
			for _, obj := range added {
				send(map[string]any{"type": watch.Added, "object": obj})
			}
		}
		query, apiVersion := r.URL.Query(), kind.GroupVersion().String()
		watching, initial := query.Has("watch"), query.Has("sendInitialEvents")
		switch {
		case initial && !streams, !watching && streams:
			w.WriteHeader(http.StatusUnprocessableEntity)
			return
		case !watching:
			send(map[string]any{"apiVersion": apiVersion, "kind": kind.Kind + "List", "metadata": metav1.ListMeta{ResourceVersion: version}, "items": listed})
			return
		case initial:
			add(listed)
			end := metav1.ObjectMeta{ResourceVersion: version, Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
			send(map[string]any{"type": watch.Bookmark, "object": map[string]any{"apiVersion": apiVersion, "kind": kind.Kind, "metadata": end}})
		}
		add(later)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
}
