package sharedinformer

import (
	"sync/atomic"

	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// sink is the [listwatch.Sink] of one stream. It writes to the store, and publishes
// the deltas.
type sink struct {
	*parts
	stream    *store.Stream
	namespace string
	// onListed is called after each list has been stored.
	onListed func()
	// notifiedThrough is a version up to which handlers have heard from an earlier stream.
	notifiedThrough atomic.Pointer[string]
}

func (s *sink) Get(key string) (listwatch.Item, bool) { return s.store.Get(s.stream, key) }
func (s *sink) Keys() []string                        { return s.store.Keys(s.stream) }
func (s *sink) NotFound()                             { s.store.NotFound(s.stream) }
func (s *sink) SetAside(event listwatch.Event)        { s.store.SetAside(s.stream, event) }

func (s *sink) Reject(event listwatch.Event) { s.store.Reject(s.stream, event) }

func (s *sink) Replace(list *listwatch.List) {
	if s.publisher.HasSynced() {
		s.relists.Add(1)
	}
	version := list.Version
	s.publisher.Publish(false, func([]store.Delta) []store.Delta {
		deltas := s.store.Replace(s.stream, list)
		if s.store.Serves(s.stream) {
			s.changes.Load().recordList(s.namespace, version)
		}
		return deltas
	})
	s.table.Fit(s.store.Len())
	s.onListed()
}

func (s *sink) Apply(event listwatch.Event) {
	s.publisher.Publish(event.More, func(deltas []store.Delta) []store.Delta {
		return s.logged(s.store.Apply(s.stream, event, deltas), event.Item.Stamp.Version)
	})
}

func (s *sink) logged(deltas []store.Delta, version string) []store.Delta {
	s.changes.Load().record(s.namespace, deltas, version)
	return deltas
}

func (s *sink) Announce(life []listwatch.Event) {
	if through := s.notifiedThrough.Load(); through != nil && listwatch.Reached(*through, life[0].Item.Stamp.Version) {
		return
	}
	s.publisher.Publish(false, func(deltas []store.Delta) []store.Delta {
		if !s.store.Serves(s.stream) {
			return nil
		}
		s.store.Bookmark(s.stream, life[len(life)-1].Item.Stamp.Version)
		var old any
		for _, event := range life {
			deltas, old = append(deltas, store.DeltaOf(event, old)), event.Item.Object
		}
		return s.logged(deltas, life[len(life)-1].Item.Stamp.Version)
	})
}

// Bookmark publishes nothing, which ends a burst.
func (s *sink) Bookmark(version string) {
	s.publisher.Publish(false, func([]store.Delta) []store.Delta {
		s.store.Bookmark(s.stream, version)
		return nil
	})
}
