package controllerruntime_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/randfill"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// randomObject returns one that can be sent in JSON and in protobuf.
func randomObject(goType reflect.Type, seed int, name string) client.Object {
	obj := reflect.New(goType).Interface().(client.Object)
	randfill.NewWithSeed(int64(seed)).NilChance(float64(seed%3)/4).NumElements(seed%2, 1).MaxDepth(12).Funcs(
		func(s *string, c randfill.Continue) { *s = c.String(4) },
		func(f *metav1.FieldsV1, c randfill.Continue) { f.SetRawString(fmt.Sprintf(`{"f:%x":{}}`, c.Uint32())) },
		func(raw *runtime.RawExtension, c randfill.Continue) {
			raw.Raw = fmt.Appendf(nil, `{"a":%d}`, c.Uint32())
		},
		func(v *intstr.IntOrString, c randfill.Continue) {
			*v = intstr.Parse([]string{"0", "80", "5%"}[c.Intn(3)])
		},
		func(q *resource.Quantity, c randfill.Continue) {
			*q = resource.MustParse([]string{"0", "100m", "1.5Gi", "123456789012345678901234567890"}[c.Intn(4)])
		},
	).Fill(obj)
	obj.SetNamespace("a")
	obj.SetName(name)
	obj.SetGenerateName("family-")
	return obj
}

// witness notes all that one cache's handler and reads give, by occasion.
type witness struct {
	cache.Cache
	seen map[string][]any
}

func (w *witness) note(occasion string, objects ...any) {
	occasion += " " + objects[0].(client.Object).GetName()
	w.seen[occasion] = append(w.seen[occasion], objects...)
}

func (w *witness) OnAdd(obj any, _ bool) { w.note("add", obj) }
func (w *witness) OnDelete(obj any)      { w.note("delete", obj) }
func (w *witness) OnUpdate(old, obj any) {
	w.note(fmt.Sprint("update, of one pointer: ", old == obj), old, obj)
}

var _ toolscache.ResourceEventHandler = (*witness)(nil)

// compareCaches takes random objects of a kind through both caches, and returns how many ours holds encoded.
func compareCaches(g *garden, kind apitest.Kind, goType reflect.Type, example client.Object, list client.ObjectList) (encoded int) {
	g.scheme = clientscheme.Scheme
	resource := kind.GroupVersion().WithResource(kind.Resource)
	g.mapper.AddSpecific(kind.GroupVersionKind, resource, resource, meta.RESTScopeNamespace)
	g.server.Serve(kind)
	g.server.Store(kind, randomObject(goType, 0, "listed"))
	g.server.Store(kind, randomObject(goType, 1, "updated"))

	var both []*witness
	for _, build := range []cache.NewCacheFunc{cache.New, controllerruntime.NewCache} {
		w := &witness{g.newCache(build, cache.Options{SyncPeriod: new(time.Hour)}), map[string][]any{}}
		i, err := w.GetInformer(g.Context(), example)
		must(g.T, err)
		_, err = i.AddEventHandler(w)
		must(g.T, err)
		g.start(w)
		both = append(both, w)
	}
	time.Sleep(time.Second)
	g.server.Store(kind, randomObject(goType, 2, "updated"))
	g.server.Store(kind, randomObject(goType, 3, "deleted"))
	g.server.Remove(kind, "a/deleted")
	g.server.Store(kind, randomObject(goType, 2, "sibling"))
	time.Sleep(90 * time.Minute) // That is one resync.
	synctest.Wait()

	for _, w := range both {
		for _, name := range []string{"listed", "updated", "sibling"} {
			into := example.DeepCopyObject().(client.Object)
			into.SetFinalizers([]string{"left over"})
			must(g.T, w.Get(g.Context(), client.ObjectKey{Namespace: "a", Name: name}, into))
			w.note("get", into)
		}
		into := list.DeepCopyObject().(client.ObjectList)
		must(g.T, w.List(g.Context(), into))
		must(g.T, meta.EachListItem(into, func(obj runtime.Object) error {
			w.note("list", obj)
			return nil
		}))
	}
	if theirs, ours := both[0].seen, both[1].seen; !reflect.DeepEqual(theirs, ours) || len(ours) != 15 {
		g.Errorf("on %d occasions, -controller-runtime +ours:\n%s", len(ours), cmp.Diff(theirs, ours, cmp.Exporter(func(reflect.Type) bool { return true })))
	}
	return informersOf(both[1].Cache).InformerStatus().Informers[0].EncodedObjects
}

func TestEveryBuiltInKindEqualsControllerRuntimesForReadersAndHandlers(t *testing.T) {
	known, compared := clientscheme.Scheme.AllKnownTypes(), 0
	for gvk, goType := range known {
		example, hasMetadata := reflect.New(goType).Interface().(client.Object)
		listType := known[gvk.GroupVersion().WithKind(gvk.Kind+"List")]
		if !hasMetadata || listType == nil {
			continue
		}
		compared++
		kind := apitest.Kind{GroupVersionKind: gvk, Resource: "things", Protobuf: true}
		t.Run(strings.ReplaceAll(gvk.String(), "/", "."), func(t *testing.T) {
			t.Parallel()
			inGarden(t, func(g *garden) {
				encoded := compareCaches(g, kind, goType, example, reflect.New(listType).Interface().(client.ObjectList))
				if decoded := slices.Contains([]schema.GroupKind{{Kind: "Secret"}, {Kind: "ConfigMap"}, {Kind: "Node"}}, gvk.GroupKind()); decoded != (encoded == 0) {
					g.Errorf("%d objects are encoded", encoded)
				}
			})
			if gvk.Group != "" {
				return
			}
			inGarden(t, func(g *garden) {
				example, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
				example.SetGroupVersionKind(gvk)
				list.SetGroupVersionKind(gvk)
				kind.Protobuf = false
				if encoded := compareCaches(g, kind, goType, example, list); (encoded == 0) != (gvk.Kind == "Secret") {
					g.Errorf("%d unstructured objects are encoded", encoded)
				}
			})
		})
	}
	if compared < 100 {
		t.Errorf("found only %d kinds", compared)
	}
}
