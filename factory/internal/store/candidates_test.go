package store

import (
	"fmt"
	"reflect"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// hundredLabelled returns a store of 100 objects in 20 namespaces.
func hundredLabelled(t *testing.T) *Store {
	s := New(cache.SharedIndexInformerOptions{Indexers: cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}}, nil)
	for n := range 100 {
		set := labels.Set{"half": strconv.Itoa(n % 2), "tenth": strconv.Itoa(n % 10)}
		if n < 3 {
			set["rare"] = strconv.Itoa(n)
		}
		apitest.Must(t, s.Indexer().Add(&metav1.ObjectMeta{Namespace: strconv.Itoa(n % 20), Name: strconv.Itoa(n), Labels: set}))
	}
	return s
}

func TestCandidatesComeFromTheNarrowestIndex(t *testing.T) {
	for _, c := range []struct {
		namespace, selector string
		candidates, indexes int
	}{
		{"", "", 100, 0},
		{"", "half!=0,!rare,tenth notin (1)", 100, 0},
		{"", "half=0", 50, 1},
		{"", "half=0,tenth==2", 10, 2},
		{"", "tenth in (1,2)", 20, 1},
		{"", "rare", 3, 1},
		{"", "rare>1", 3, 1},
		{"", "unused=1", 0, 1},
		{"2", "", 5, 0},
		{"2", "half=0", 5, 1},
		{"2", "half=0,rare", 1, 2},
	} {
		s := hundredLabelled(t)
		selector, err := labels.Parse(c.selector)
		apitest.Must(t, err)
		if found := s.Candidates(c.namespace, selector); len(found) != c.candidates || len(s.table.labels) != c.indexes {
			t.Errorf("%+v: got %d candidates and %d indexes", c, len(found), len(s.table.labels))
		}
	}
}

func TestLabelsPastTheBoundAreScanned(t *testing.T) {
	s := hundredLabelled(t)
	s.Candidates("", labels.ValidatedSetSelector{"half": "0"})
	for n := range 2 * maxLabelIndexes {
		s.Candidates("", labels.ValidatedSetSelector{strconv.Itoa(n): ""})
	}
	late := s.Candidates("", labels.ValidatedSetSelector{"tenth": "2"})
	both := s.Candidates("", labels.ValidatedSetSelector{"tenth": "2", "half": "0"})
	if len(s.table.labels) != maxLabelIndexes || len(late) != 100 || len(both) != 50 {
		t.Errorf("%d indexes gave %d candidates for a late label, and %d with an early one", len(s.table.labels), len(late), len(both))
	}
}

func TestALabelIndexHoldsExactlyWhatWasStored(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := New(cache.SharedIndexInformerOptions{}, nil)
		stream := staged(s, watchset.Key{})
		s.CutOver([]*Stream{stream})
		s.Candidates("", labels.ValidatedSetSelector{"app": "web"})

		sets := rapid.MapOf(rapid.Just("app"), rapid.SampledFrom([]string{"", "web", "db"}))
		version, storedWith := 0, map[any]map[string]string{}
		next := func(t *rapid.T) object.Record {
			version++
			next := item(fmt.Sprint(rapid.SampledFrom([]string{"a/x", "a/y", "b/x"}).Draw(t, "key"), "@", version))
			storedWith[next.Object] = sets.Draw(t, "labels")
			next.Object.(metav1.Object).SetLabels(storedWith[next.Object])
			return next
		}
		list := func(t *rapid.T) *listwatch.List {
			list := listOf()
			for range rapid.IntRange(0, 3).Draw(t, "length") {
				list.Put(next(t))
			}
			return list
		}
		must := func(t *rapid.T, err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"event": func(t *rapid.T) {
				kind := rapid.SampledFrom([]watch.EventType{watch.Modified, watch.Deleted}).Draw(t, "type")
				s.Apply(stream, listwatch.Event{Type: kind, Item: next(t)}, nil)
			},
			"relist": func(t *rapid.T) { s.Replace(stream, list(t)) },
			"reload": func(t *rapid.T) {
				stream = NewStream(watchset.Key{Epoch: watchset.Epoch{Server: stream.key.Epoch.Server + 1}}, nil)
				s.Replace(stream, list(t))
				s.CutOver([]*Stream{stream})
			},
			"program adds":     func(t *rapid.T) { must(t, s.Indexer().Add(next(t).Object)) },
			"program deletes":  func(t *rapid.T) { must(t, s.Indexer().Delete(next(t).Object)) },
			"program replaces": func(t *rapid.T) { must(t, s.Indexer().Replace([]any{next(t).Object}, "")) },
			"program edits": func(t *rapid.T) {
				stored := s.table.objects[next(t).Key]
				if obj, found := stored.(metav1.Object); found {
					obj.SetLabels(sets.Draw(t, "edited"))
					if rapid.Bool().Draw(t, "stores it again") {
						storedWith[obj] = obj.GetLabels()
						must(t, s.Indexer().Update(obj))
					}
				}
			},
			"": func(t *rapid.T) {
				want := newFiling()
				for key, obj := range s.table.objects {
					if value, found := storedWith[obj]["app"]; found {
						want.put(key, value)
					}
				}
				if got := s.table.labels["app"]; !reflect.DeepEqual(got, want) {
					t.Fatalf("got %v, want %v", got, want)
				}
			},
		})
	})
}
