package store

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

func serving(items ...string) (*Store, *Stream) {
	s := New(cache.SharedIndexInformerOptions{Indexers: cache.Indexers{"version": func(obj any) ([]string, error) {
		return []string{object.StampOf(obj).Version}, nil
	}}}, nil)
	stream := staged(s, watchset.Key{}, items...)
	s.CutOver([]*Stream{stream})
	return s, stream
}

func TestEventsDoNotWaitForAScan(t *testing.T) {
	s, stream := serving("a/x@1", "a/y@2")
	apply := func(kind watch.EventType, text string) []Delta {
		return s.Apply(stream, listwatch.Event{Type: kind, Item: item(text)}, nil)
	}
	s.beginScan()
	expect(t, apply(watch.Deleted, "a/x@3"), "Deleted a/x@3")
	expect(t, apply(watch.Added, "a/z@4"), "Added a/z@4")
	expect(t, apply(watch.Modified, "a/z@5"), "Updated a/z@5")
	expect(t, apply(watch.Added, "b/w@6"), "Added b/w@6")
	s.Bookmark(stream, "7")
	if _, found, _ := s.Indexer().GetByKey("a/x"); found || s.Lookup("a/z").Item.Stamp.Version != "5" || s.Len() != 3 {
		t.Errorf("a read of one key misses an event, or the count of %d does", s.Len())
	}
	if _, found := s.table.objects["a/x"]; !found {
		t.Error("the table has changed under a scan")
	}
	s.endScan()
	if _, found := s.table.objects["a/x"]; found {
		t.Error("the table holds a deleted object after the last scan")
	}
	if got := sorted(s.Indexer().IndexKeys("version", "5")); got != "[a/z] <nil>" {
		t.Errorf("the index has %s", got)
	}
}

func TestAScanShowsEveryEarlierEvent(t *testing.T) {
	const events = 2000
	s, stream := serving()
	var applied atomic.Int64
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for want := 0; want < events; {
				want = int(applied.Load())
				if got := len(s.Indexer().List()); got < want {
					t.Errorf("listed %d objects after %d adds", got, want)
					return
				}
			}
		})
	}
	for n := range events {
		s.Apply(stream, listwatch.Event{Type: watch.Added, Item: item(fmt.Sprint("a/", n, "@1"))}, nil)
		applied.Add(1)
	}
	readers.Wait()
}

// observed is an object that tells when it is looked at.
type observed struct {
	metadata *metav1.ObjectMeta
	look     func()
}

func (o observed) GetObjectMeta() metav1.Object {
	o.look()
	return o.metadata
}

func TestReadersDoNotWaitWhileAReloadMarksWhatItTakesOut(t *testing.T) {
	s, stream := serving()
	var armed bool
	var looks, underTheLock int
	leaving := item("a/x@1")
	leaving.Object = observed{leaving.Object.(*metav1.ObjectMeta), func() {
		if !armed {
			return
		}
		if looks++; s.mu.TryRLock() {
			s.mu.RUnlock()
		} else {
			underTheLock++
		}
	}}
	s.Apply(stream, listwatch.Event{Type: watch.Added, Item: leaving}, nil)
	armed = true
	expect(t, s.CutOver([]*Stream{staged(s, watchset.Key{Namespace: "b"})}), "LeftScope a/x@1")
	if looks == 0 || underTheLock > 0 {
		t.Errorf("%d of %d looks at the object held up readers", underTheLock, looks)
	}
}

func TestWhatAWiderListLacksHasBeenDeleted(t *testing.T) {
	s := New(cache.SharedIndexInformerOptions{}, nil)
	s.CutOver([]*Stream{staged(s, selecting("a"), "a/x@1")})
	expect(t, s.CutOver([]*Stream{staged(s, watchset.Key{Namespace: "a"})}), "Unlisted a/x@1")
}

func TestADeferredEventIsFiledUnderTheLabelsThatItCameWith(t *testing.T) {
	s, stream := serving("a/x@1")
	web := labels.SelectorFromSet(labels.Set{"app": "web"})
	s.Candidates("", web)
	s.beginScan()
	added := item("a/y@2")
	added.Object.(metav1.Object).SetLabels(map[string]string{"app": "web"})
	s.Apply(stream, listwatch.Event{Type: watch.Added, Item: added}, nil)
	added.Object.(metav1.Object).GetLabels()["app"] = "edited by a handler"
	s.endScan()
	if found := s.Candidates("", web); len(found) != 1 {
		t.Errorf("the index has %v", found)
	}
}
