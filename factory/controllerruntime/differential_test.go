package controllerruntime_test

import (
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func marking(mark string) toolscache.TransformFunc {
	return func(obj any) (any, error) {
		obj.(client.Object).SetAnnotations(map[string]string{"by": mark})
		return obj, nil
	}
}

func drawConfig(t *rapid.T, name string) (c cache.Config) {
	flag := rapid.SampledFrom([]*bool{nil, nil, new(true), new(false)})
	c.LabelSelector = rapid.SampledFrom([]labels.Selector{nil, nil, odd, even, labels.Everything()}).Draw(t, name+" labels")
	c.FieldSelector = rapid.SampledFrom([]fields.Selector{
		nil, nil, nil, fields.OneTermNotEqualSelector("metadata.name", name), fields.OneTermEqualSelector("metadata.namespace", "c"),
	}).Draw(t, name+" fields")
	if rapid.Bool().Draw(t, name+" transforms") {
		c.Transform = marking(name)
	}
	c.UnsafeDisableDeepCopy, c.EnableWatchBookmarks = flag.Draw(t, name+" uncopied"), flag.Draw(t, name+" bookmarks")
	return c
}

func drawNamespaces(t *rapid.T, name string) map[string]cache.Config {
	if rapid.IntRange(0, 2).Draw(t, name+" is nil") == 0 {
		return nil
	}
	namespaces := map[string]cache.Config{}
	for _, namespace := range []string{"", "a", "b"} {
		if rapid.Bool().Draw(t, name+" has "+namespace) {
			namespaces[namespace] = drawConfig(t, name+"-"+namespace)
		}
	}
	return namespaces
}

func drawOptions(t *rapid.T) cache.Options {
	all := drawConfig(t, "default")
	options := cache.Options{
		DefaultLabelSelector: all.LabelSelector, DefaultFieldSelector: all.FieldSelector, DefaultTransform: all.Transform,
		DefaultUnsafeDisableDeepCopy: all.UnsafeDisableDeepCopy, DefaultEnableWatchBookmarks: all.EnableWatchBookmarks,
		DefaultNamespaces: drawNamespaces(t, "common"), ByObject: map[client.Object]cache.ByObject{},
	}
	for _, obj := range []client.Object{&gardenv1.Cactus{}, &gardenv1.Greenhouse{}} {
		name := reflect.TypeOf(obj).Elem().Name()
		if !rapid.Bool().Draw(t, name) {
			continue
		}
		c := drawConfig(t, name)
		settings := cache.ByObject{
			Label: c.LabelSelector, Field: c.FieldSelector, Transform: c.Transform,
			UnsafeDisableDeepCopy: c.UnsafeDisableDeepCopy, EnableWatchBookmarks: c.EnableWatchBookmarks,
		}
		if name == "Cactus" {
			settings.Namespaces = drawNamespaces(t, "own")
		}
		options.ByObject[obj] = settings
	}
	return options
}

// observe returns what a cache watches, and what it gives for each read.
func (g *garden) observe(build cache.NewCacheFunc, options cache.Options) map[string]string {
	g.server.TakeRequests()
	c, seen := g.newCache(build, options), map[string]string{}
	must(g.T, c.IndexField(g.Context(), &gardenv1.Cactus{}, "name", func(obj client.Object) []string { return []string{obj.GetName()} }))
	must(g.T, c.IndexField(g.Context(), &gardenv1.Cactus{}, "water", func(obj client.Object) []string { return []string{obj.GetLabels()["water"]} }))
	running := g.start(c)
	g.keys(c, &gardenv1.GreenhouseList{})

	for _, namespace := range []string{"", "a", "b", "c"} {
		for name, option := range map[string]client.ListOption{
			"all": client.Limit(0), "by label": client.MatchingLabels{"water": "odd"}, "by field": client.MatchingFields{"name": "one"},
			"by fields": client.MatchingFields{"name": "two", "water": "even"}, "uncopied": client.UnsafeDisableDeepCopy,
			"by selector": client.MatchingLabelsSelector{Selector: even}, "by no selector": client.MatchingLabelsSelector{}, "with a label": client.HasLabels{"water"},
		} {
			var list gardenv1.CactusList
			err := c.List(g.Context(), &list, client.InNamespace(namespace), option)
			slices.SortFunc(list.Items, func(a, b gardenv1.Cactus) int { return strings.Compare(string(a.UID), string(b.UID)) })
			seen[fmt.Sprintf("list %q %s", namespace, name)] = fmt.Sprint(err != nil, list.Continue, list.Items)
		}
		for _, name := range []string{"one", "two", "absent"} {
			var cactus gardenv1.Cactus
			err := c.Get(g.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &cactus)
			if err != nil && !apierrors.IsNotFound(err) {
				err = controllerruntime.ErrOutOfScope
			}
			var again gardenv1.Cactus
			shared := c.Get(g.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &again) == nil &&
				reflect.ValueOf(again.Labels).Pointer() == reflect.ValueOf(cactus.Labels).Pointer()
			seen["get "+namespace+"/"+name] = fmt.Sprint(err, shared, cactus)
		}
	}
	synctest.Wait()
	for _, r := range g.server.TakeRequests() {
		if r.Verb() == apitest.Watch {
			terms := slices.Sorted(strings.SplitSeq(r.Param("fieldSelector"), ","))
			seen[fmt.Sprint("watch ", r.URL.Path, " ", r.Param("labelSelector"), " ", terms, " ", r.Param("allowWatchBookmarks"))] = ""
		}
	}
	must(g.T, running.stop())
	return seen
}

func TestRandomOptionsMeanWhatTheyDoInControllerRuntime(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		options := drawOptions(r)
		var diff string
		inGarden(t, func(g *garden) {
			// Without bookmarks client-go would wait for the end of a streamed list for ever.
			g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
				if r.Verb() == apitest.StreamedList {
					return apitest.Failure(apierrors.NewBadRequest("no streamed lists")), nil
				}
				return nil, nil
			})
			diff = cmp.Diff(g.observe(cache.New, options), g.observe(controllerruntime.NewCache, options))
		})
		if diff != "" {
			r.Fatalf("-controller-runtime +ours:\n%s", diff)
		}
	})
}

func TestEachRepresentationEqualsControllerRuntimes(t *testing.T) {
	inGarden(t, func(g *garden) {
		read := func(build cache.NewCacheFunc) map[string]runtime.Object {
			c, seen := g.newCache(build, cache.Options{}), map[string]runtime.Object{}
			g.start(c)
			objects, lists := representations()
			for _, list := range lists[:2] { // The in-memory server sends client-go's metadata watch no metadata objects.
				must(g.T, c.List(g.Context(), list))
				must(g.T, meta.EachListItem(list, func(obj runtime.Object) error {
					seen[fmt.Sprintf("%T %s", obj, obj.(client.Object).GetUID())] = obj
					return nil
				}))
			}
			for _, obj := range objects[:2] {
				must(g.T, c.Get(g.Context(), client.ObjectKey{Namespace: "a", Name: "one"}, obj))
				seen[fmt.Sprintf("%T", obj)] = obj
			}
			return seen
		}
		theirs, ours := read(cache.New), read(controllerruntime.NewCache)
		if diff := cmp.Diff(theirs, ours); diff != "" || len(ours) != 14 {
			g.Errorf("%q: -controller-runtime +ours:\n%s", slices.Collect(maps.Keys(ours)), diff)
		}
	})
}

func TestReadErrorsAreControllerRuntimes(t *testing.T) {
	inGarden(t, func(g *garden) {
		read := func(build cache.NewCacheFunc) (seen []string) {
			note := func(err error) { seen = append(seen, fmt.Sprintf("%T: %v", err, err)) }
			c := g.newCache(build, cache.Options{ReaderFailOnMissingInformer: true})
			note(g.get(c, "a/one"))
			must(g.T, c.IndexField(g.Context(), &gardenv1.Cactus{}, "name", func(obj client.Object) []string { return []string{obj.GetName()} }))
			note(g.get(c, "a/one"))
			g.start(c)
			note(c.Start(g.Context()))
			note(g.get(c, "a/absent"))
			for _, option := range []client.ListOption{
				client.Continue("x"), client.MatchingFields{"other": "x"},
				client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("name", "x")},
				client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie("name=one,other=x")},
			} {
				note(c.List(g.Context(), &gardenv1.CactusList{}, option))
			}
			return append(seen, fmt.Sprint(len(g.keys(c, &gardenv1.CactusList{}, client.Limit(2), client.MatchingLabels{"water": "odd"}))))
		}
		if diff := cmp.Diff(read(cache.New), read(controllerruntime.NewCache)); diff != "" {
			g.Errorf("-controller-runtime +ours:\n%s", diff)
		}
	})
}
