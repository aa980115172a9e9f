package store

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

func TestWhatWasOnItsWayWhenTheEncoderStoppedIsStoredDecoded(t *testing.T) {
	encoder := compact.NewEncoder(&metav1.PartialObjectMetadata{})
	record := func(name string) object.Record {
		return object.Record{Key: name, Object: encoder.Encode(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}})}
	}
	s, stream, list := New(cache.SharedIndexInformerOptions{}, encoder), NewStream(watchset.Key{}, nil), listwatch.NewList(0)
	list.Put(record("listed"))
	s.Replace(stream, list)
	watched, deferred := record("watched"), record("deferred")

	s.HoldDecoded("a test")
	s.CutOver([]*Stream{stream})
	s.Apply(stream, listwatch.Event{Type: watch.Added, Item: watched}, nil)
	s.beginScan()
	defer s.endScan()
	s.Apply(stream, listwatch.Event{Type: watch.Added, Item: deferred}, nil)
	for _, key := range []string{"listed", "watched", "deferred"} {
		obj, _, _ := s.Indexer().GetByKey(key)
		if decoded, ok := obj.(*metav1.PartialObjectMetadata); !ok || decoded.Name != key {
			t.Errorf("under %s the store has %#v", key, obj)
		}
	}
}

func TestADeleteWaitsEncodedForTheCutOver(t *testing.T) {
	pending := pendingList{List: listwatch.NewList(0)}
	pending.apply(listwatch.Event{Type: watch.Deleted, Item: object.Record{Key: "a", Object: "encoded", Decoded: "decoded"}}, object.Record{Object: "stored"})
	if item := pending.deleted["a"].Item; item.Object != "encoded" || item.Decoded != nil {
		t.Errorf("what waits is %+v", item)
	}
}

// Decoding takes twenty times as long as an index function, and client-go holds its lock only for those.
func TestALateIndexLetsEventsInWhileItDecodes(t *testing.T) {
	encoder := compact.NewEncoder(&metav1.PartialObjectMetadata{})
	record := func(name, color string) object.Record {
		return object.Record{Key: name, Object: encoder.Encode(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name, GenerateName: color}})}
	}
	const size = 2000
	s, stream, list := New(cache.SharedIndexInformerOptions{}, encoder), NewStream(watchset.Key{}, nil), listwatch.NewList(0)
	for n := range size {
		list.Put(record(strconv.Itoa(n), "green"))
	}
	s.Replace(stream, list)
	s.CutOver([]*Stream{stream})

	// The first call begins an update of its own object, and the others yield until that is stored.
	var updated string
	var updating sync.WaitGroup
	var calls, callsBeforeTheUpdate int
	var stored atomic.Bool
	err := s.Indexer().AddIndexers(cache.Indexers{"color": func(obj any) ([]string, error) {
		metadata := obj.(*metav1.PartialObjectMetadata)
		if calls++; calls == 1 {
			updated = metadata.Name
			updating.Go(func() {
				s.Apply(stream, listwatch.Event{Type: watch.Modified, Item: record(updated, "red")}, nil)
				stored.Store(true)
			})
		}
		if !stored.Load() {
			callsBeforeTheUpdate++
			time.Sleep(time.Millisecond)
		}
		return []string{metadata.GenerateName}, nil
	}})
	updating.Wait()
	red, _ := s.Indexer().IndexKeys("color", "red")
	green, _ := s.Indexer().IndexKeys("color", "green")
	if err != nil || !slices.Equal(red, []string{updated}) || len(green) != size-1 || calls != size+1 {
		t.Errorf("after %d calls, %q and %d others are indexed: %v", calls, red, len(green), err)
	}
	if callsBeforeTheUpdate >= size {
		t.Error("the update waited for every object to be decoded")
	}
}
