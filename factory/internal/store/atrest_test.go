package store

import (
	"testing"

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
