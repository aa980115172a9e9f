package store

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// item parses "namespace/name@version", which may end in "#uid".
func item(text string) object.Record {
	text, uid, _ := strings.Cut(text, "#")
	key, version, _ := strings.Cut(text, "@")
	namespace, name, _ := strings.Cut(key, "/")
	obj := &metav1.ObjectMeta{Namespace: namespace, Name: name, ResourceVersion: version, UID: types.UID(key + uid)}
	return object.Record{Key: key, Object: obj, Stamp: object.StampOf(obj)}
}

func listOf(items ...string) *listwatch.List {
	list := listwatch.NewList(len(items))
	for _, text := range items {
		list.Put(item(text))
	}
	return list
}

func expect(t *testing.T, deltas []Delta, want ...string) {
	t.Helper()
	var got []string
	for _, delta := range deltas {
		name := [...]string{"Added", "Updated", "Deleted", "Unlisted", "LeftScope"}[delta.Type]
		got = append(got, fmt.Sprintf("%s %s@%s", name, delta.Key, object.StampOf(delta.Object).Version))
		if leftscope.Is(delta.Object) != (delta.Type == LeftScope) {
			t.Errorf("%s: the mark of having left the scope does not fit", got[len(got)-1])
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("deltas (-want +got):\n%s", diff)
	}
}

// staged returns a new stream that has listed the items.
func staged(s *Store, key watchset.Key, items ...string) *Stream {
	stream := NewStream(key, nil)
	s.Replace(stream, listOf(items...))
	return stream
}

func selecting(namespace string) watchset.Key {
	selection, _ := config.SelectionOf(metav1.ListOptions{LabelSelector: "app=web"})
	return watchset.Key{Namespace: namespace, Selection: selection}
}

func TestACutOverSaysWhyEachObjectGoes(t *testing.T) {
	deleted := func(text string) listwatch.Event { return listwatch.Event{Type: watch.Deleted, Item: item(text)} }
	for name, c := range map[string]struct {
		key    watchset.Key
		listed []string
		events []listwatch.Event
		want   []string
	}{
		"unchanged":                 {key: watchset.Key{}, listed: []string{"a/x@5"}},
		"another namespace":         {key: watchset.Key{Namespace: "b"}, want: []string{"LeftScope a/x@5"}},
		"a wider scope lacks it":    {key: watchset.Key{}, want: []string{"Unlisted a/x@5"}},
		"another selector lacks it": {key: selecting("a"), want: []string{"LeftScope a/x@5"}},
		"made again":                {key: selecting("a"), listed: []string{"a/x@7#2"}, want: []string{"Unlisted a/x@5", "Added a/x@7"}},
		"the new watch saw it go":   {key: selecting("a"), listed: []string{"a/x@5"}, events: []listwatch.Event{deleted("a/x@6")}, want: []string{"Deleted a/x@6"}},
		"it only stopped matching":  {key: selecting("a"), listed: []string{"a/x@2"}, events: []listwatch.Event{deleted("a/x@3")}, want: []string{"LeftScope a/x@5"}},
		"another server": {
			key: watchset.Key{Namespace: "a", Epoch: watchset.Epoch{Server: 1}}, listed: []string{"a/x@1#2"},
			want: []string{"LeftScope a/x@5", "Added a/x@1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(cache.SharedIndexInformerOptions{}, nil)
			expect(t, s.CutOver([]*Stream{staged(s, watchset.Key{Namespace: "a"}, "a/x@5")}), "Added a/x@5")
			next := staged(s, c.key, c.listed...)
			for _, event := range c.events {
				expect(t, s.Apply(next, event, nil))
			}
			expect(t, s.CutOver([]*Stream{next}), c.want...)
		})
	}
}

func TestAStreamWithNoListKeepsTheObjectsUntilItsFirst(t *testing.T) {
	s := New(cache.SharedIndexInformerOptions{}, nil)
	s.CutOver([]*Stream{staged(s, watchset.Key{}, "a/x@1", "a/y@2", "b/z@3")})
	next := NewStream(selecting("a"), nil)
	expect(t, s.CutOver([]*Stream{next}), "LeftScope b/z@3")
	expect(t, s.Replace(next, listOf("a/y@2")), "LeftScope a/x@1")
	expect(t, s.Replace(next, listOf()), "Unlisted a/y@2")
}

func TestARelistTouchesOnlyItsOwnStreamsObjects(t *testing.T) {
	s := New(cache.SharedIndexInformerOptions{}, nil)
	// A transform has moved one object of stream a to another namespace.
	named, others := staged(s, watchset.Key{Namespace: "a"}, "a/x@1", "b/moved@2"), staged(s, watchset.Key{Except: "a"}, "b/y@3")
	s.CutOver([]*Stream{others, named})
	expect(t, s.Replace(others, listOf()), "Unlisted b/y@3")
	expect(t, s.Replace(named, listOf()), "Unlisted a/x@1", "Unlisted b/moved@2")
}

func TestTheIndexerBehavesAsClientGos(t *testing.T) {
	byParity := func(obj any) ([]string, error) {
		version, _ := strconv.Atoi(object.StampOf(obj).Version)
		return [][]string{nil, {"odd"}, {"even", "two"}, {"odd", "odd"}}[version%4], nil
	}
	rapid.Check(t, func(t *rapid.T) {
		indexers := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
		s := New(cache.SharedIndexInformerOptions{Indexers: indexers}, nil)
		ours, theirs := s.Indexer(), cache.NewIndexer(cache.DeletionHandlingMetaNamespaceKeyFunc, maps.Clone(indexers))
		object := rapid.Custom(func(t *rapid.T) any {
			key := rapid.SampledFrom([]string{"a/x", "a/y", "b/x", "/a/slashed"}).Draw(t, "key")
			return item(fmt.Sprint(key, "@", rapid.IntRange(1, 8).Draw(t, "version"))).Object
		})
		same := func(t *rapid.T, call func(cache.Indexer) string) {
			if got, want := call(ours), call(theirs); got != want {
				t.Fatalf("got %s, and client-go gives %s", got, want)
			}
		}
		write := func(call func(cache.Indexer, any) error) func(*rapid.T) {
			return func(t *rapid.T) {
				obj := object.Draw(t, "object")
				same(t, func(i cache.Indexer) string { return fmt.Sprint(call(i, obj)) })
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add":          write(cache.Indexer.Add),
			"update":       write(cache.Indexer.Update),
			"delete":       write(cache.Indexer.Delete),
			"replace":      write(func(i cache.Indexer, obj any) error { return i.Replace([]any{obj}, "9") }),
			"add no key":   write(func(i cache.Indexer, _ any) error { return i.Add(7) }),
			"add an index": write(func(i cache.Indexer, _ any) error { return i.AddIndexers(cache.Indexers{"parity": byParity}) }),
			"": func(t *rapid.T) {
				like := object.Draw(t, "like")
				same(t, func(i cache.Indexer) string { return sorted(i.List(), nil) + i.LastStoreSyncResourceVersion() })
				same(t, func(i cache.Indexer) string { return sorted(i.ByIndex(cache.NamespaceIndex, "a")) })
				same(t, func(i cache.Indexer) string { return sorted(i.IndexKeys(cache.NamespaceIndex, "")) })
				same(t, func(i cache.Indexer) string { return sorted(i.ListIndexFuncValues(cache.NamespaceIndex), nil) })
				same(t, func(i cache.Indexer) string { return sorted(i.Index("parity", like)) })
				same(t, func(i cache.Indexer) string { return sorted(i.IndexKeys("parity", "odd")) })
				same(t, func(i cache.Indexer) string { return sorted(i.ListIndexFuncValues("parity"), nil) })
				if s.Len() != len(theirs.ListKeys()) {
					t.Fatalf("counted %d of %q", s.Len(), theirs.ListKeys())
				}
			},
		})
	})
}

func sorted[T any](values []T, err error) string {
	texts := make([]string, len(values))
	for n, value := range values {
		texts[n] = fmt.Sprint(value)
	}
	slices.Sort(texts)
	return fmt.Sprint(texts, err)
}
