package informer_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/listers"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

type apiObject interface {
	comparable
	runtime.Object
	metav1.Object
}

// inverted matches the opposite of what its requirements say.
type inverted struct{ labels.Selector }

func (s inverted) Matches(l labels.Labels) bool { return !s.Selector.Matches(l) }

var (
	labelNames  = rapid.SampledFrom([]string{"app", "tier", "zone"})
	labelValues = rapid.SampledFrom([]string{"", "1", "2", "web"})
	labelSets   = rapid.MapOf(labelNames, labelValues)
)

func drawRequirement(t *rapid.T) labels.Requirement {
	operator := rapid.SampledFrom([]selection.Operator{
		selection.Equals, selection.DoubleEquals, selection.In, selection.Exists, selection.GreaterThan,
		selection.LessThan, selection.NotEquals, selection.NotIn, selection.DoesNotExist,
	}).Draw(t, "operator")
	var values []string
	switch operator {
	case selection.Exists, selection.DoesNotExist:
	case selection.In, selection.NotIn:
		values = rapid.SliceOfN(labelValues, 1, 3).Draw(t, "values")
	case selection.GreaterThan, selection.LessThan:
		values = []string{strconv.Itoa(rapid.IntRange(0, 3).Draw(t, "bound"))}
	default:
		values = []string{labelValues.Draw(t, "value")}
	}
	requirement, err := labels.NewRequirement(labelNames.Draw(t, "label"), operator, values)
	if err != nil {
		t.Fatal(err)
	}
	return *requirement
}

func drawSelector(t *rapid.T) labels.Selector {
	terms := labels.NewSelector().Add(rapid.SliceOfN(rapid.Custom(drawRequirement), 1, 3).Draw(t, "terms")...)
	return rapid.SampledFrom([]labels.Selector{
		terms, terms, terms, labels.ValidatedSetSelector(labelSets.Draw(t, "set")), inverted{terms}, labels.Everything(), labels.Nothing(),
	}).Draw(t, "selector")
}

func describe[T metav1.Object](objects []T, err error) string {
	names := make([]string, len(objects))
	for n, obj := range objects {
		names[n] = fmt.Sprintf("%s at %p", cache.MetaObjectToName(obj), any(obj))
	}
	slices.Sort(names)
	return fmt.Sprint(names, objects == nil, err)
}

func selectsAsALister[T apiObject](example T) func(*testing.T) {
	return rapid.MakeCheck(func(t *rapid.T) {
		indexers := rapid.SampledFrom([]cache.Indexers{nil, {cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}}).Draw(t, "indexers")
		i := informer.New(nil, example, 0, indexers)
		namespaces := rapid.SampledFrom([]string{"a", "b", ""})
		objects := rapid.Custom(func(t *rapid.T) T {
			obj := example.DeepCopyObject().(T)
			obj.SetNamespace(namespaces.Draw(t, "namespace"))
			obj.SetName(rapid.SampledFrom([]string{"x", "y", "z", "a/w"}).Draw(t, "name"))
			obj.SetLabels(labelSets.Draw(t, "labels"))
			return obj
		})
		write := func(call func(any) error) func(*rapid.T) {
			return func(t *rapid.T) {
				for _, obj := range rapid.SliceOfN(objects, 1, 4).Draw(t, "objects") {
					if err := call(obj); err != nil {
						t.Fatal(err)
					}
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"put":    write(i.GetStore().Update),
			"delete": write(i.GetStore().Delete),
			"select": func(t *rapid.T) {
				namespace, selector := namespaces.Draw(t, "namespace"), drawSelector(t)
				got := describe(informer.Select[T](i, namespace, selector))
				want := describe(listers.NewNamespaced(listers.New[T](i.GetIndexer(), schema.GroupResource{}), namespace).List(selector))
				if got != want {
					t.Fatalf("got %s, and a lister gives %s", got, want)
				}
			},
		})
	})
}

func TestSelectGivesWhatAListerDoes(t *testing.T) {
	t.Run("typed", selectsAsALister(&gardenv1.Cactus{}))
	t.Run("unstructured", selectsAsALister(&unstructured.Unstructured{}))
	t.Run("metadata", selectsAsALister(&metav1.PartialObjectMetadata{}))
}

func expectSelected(t *testing.T, i cache.SharedIndexInformer, selector labels.Set, want ...string) {
	t.Helper()
	selected, err := informer.Select[metav1.Object](i, "", selector.AsSelector())
	must(t, err)
	var got []string
	for _, obj := range selected {
		got = append(got, cache.MetaObjectToName(obj).String())
	}
	slices.Sort(got)
	apitest.Equal(t, selector.String(), got, want...)
}

func TestSelectFollowsEventsRelistsAndReloads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, odd := apitest.New(), labels.Set{"water": "odd"}
		server.Put("a/x", 1)
		server.Put("a/y", 2)
		server.Put("b/z", 3)
		f := externalversions.NewSharedInformerFactory(server.Clientset(), 0)
		cacti := f.Garden().V1().Cacti().Informer()
		expectSelected(t, cacti, odd)
		f.StartWithContext(t.Context())
		defer func() { must(t, f.Stop(t.Context())) }()
		synctest.Wait()
		expectSelected(t, cacti, odd, "a/x", "b/z")

		server.Put("a/x", 2)
		server.Put("a/y", 1)
		synctest.Wait()
		expectSelected(t, cacti, odd, "a/y", "b/z")

		must(t, f.Stop(t.Context()))
		server.Delete("a/y")
		server.Put("a/x", 3)
		server.Compact()
		f.StartWithContext(t.Context())
		must(t, f.WaitForFresh(t.Context()))
		expectSelected(t, cacti, odd, "a/x", "b/z")

		must(t, f.Reload(t.Context(), factory.WithNamespaces("b")))
		expectSelected(t, cacti, odd, "b/z")

		must(t, f.Reload(t.Context(), externalversions.WithTransform(func(obj any) (any, error) {
			obj.(metav1.Object).SetLabels(labels.Set{"water": "none"})
			return obj, nil
		})))
		expectSelected(t, cacti, odd)
		expectSelected(t, cacti, labels.Set{"water": "none"}, "b/z")
	})
}

func TestSelectReturnsNoObjectThatWasEditedNotToMatch(t *testing.T) {
	on(t, informer.New, func(s *subject) {
		s.server.Put("b", 2)
		s.run()
		odd, key := labels.Set{"water": "odd"}, apitest.Namespace+"/a"
		expectSelected(s.T, s.SharedIndexInformer, odd, key)
		cached, _, _ := s.GetStore().GetByKey(key)
		cached.(metav1.Object).GetLabels()["water"] = "edited"
		expectSelected(s.T, s.SharedIndexInformer, odd)
		s.server.Put("a", 3)
		synctest.Wait()
		expectSelected(s.T, s.SharedIndexInformer, odd, key)
	})
}

func TestSelectBuildsIndexesBesideWritesAndOtherSelects(t *testing.T) {
	on(t, informer.New, func(s *subject) {
		s.run()
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				for n := range 50 {
					selector, _ := labels.Parse(fmt.Sprintf("water=odd,!never,label-%d", n))
					none, _ := informer.Select[*gardenv1.Cactus](s.SharedIndexInformer, "", selector)
					one, err := informer.Select[*gardenv1.Cactus](s.SharedIndexInformer, "", labels.ValidatedSetSelector{"water": "odd"})
					s.expect("while a is updated", len(none) == 0, len(one) == 1, err == nil)
				}
			})
		}
		for n := range int32(50) {
			s.server.Put("a", 2*n+1)
		}
		readers.Wait()
	})
}

func TestSelectRefusesBadArguments(t *testing.T) {
	ours, all := informer.New(nil, &gardenv1.Cactus{}, 0, nil), labels.Everything()
	for want, c := range map[string]struct {
		informer cache.SharedIndexInformer
		selector labels.Selector
	}{
		"the selector is nil":                     {ours, nil},
		"the selector is nil: pass":               {ours, (*inverted)(nil)},
		"is a <nil>, and not one of":              {nil, all},
		"a *cache.sharedIndexInformer, and not":   {cache.NewSharedIndexInformer(nil, &gardenv1.Cactus{}, 0, nil), all},
		"is *v1.Cactus, and the informer holds *": {informer.New(nil, &gardenv1.Greenhouse{}, 0, nil), all},
	} {
		_, err := informer.Select[*gardenv1.Cactus](c.informer, "", c.selector)
		expectError(t, err, want)
	}
	must(t, ours.GetStore().Add(cactus("a", 1)))
	_, err := informer.Select[gardenv1.Cactus](ours, "", all)
	expectError(t, err, "the type argument is v1.Cactus, and the informer holds *v1.Cactus")
}

func TestSelectTakesTheTypeThatATransformReturns(t *testing.T) {
	on(t, informer.New, func(s *subject) {
		must(s.T, s.SetTransform(func(obj any) (any, error) { return obj.(*gardenv1.Cactus).ObjectMeta.DeepCopy(), nil }))
		selector := labels.ValidatedSetSelector{"water": "odd"}
		before, err := informer.Select[*metav1.ObjectMeta](s.SharedIndexInformer, "", selector)
		must(s.T, err)
		s.run()
		after, err := informer.Select[*metav1.ObjectMeta](s.SharedIndexInformer, "", selector)
		s.expect("with the transform's type", len(before) == 0, len(after) == 1, err == nil)
		_, err = informer.Select[*gardenv1.Cactus](s.SharedIndexInformer, "", selector)
		expectError(s.T, err, "the informer holds *v1.ObjectMeta")
	})
}
