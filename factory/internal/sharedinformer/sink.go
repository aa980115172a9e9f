package sharedinformer

import (
	"cmp"
	"strings"
	"sync/atomic"

	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// sink is the [listwatch.Sink] of one stream. It writes to the store, and publishes
// the deltas.
type sink struct {
	*contents
	stream    *store.Stream
	namespace string
	// proposedIn is the log of the reload that opened the stream, or nil.
	proposedIn *changeLog
	// onListed is called after each list has been stored.
	onListed func()
	// notifiedThrough is a version up to which handlers have heard from an earlier stream.
	notifiedThrough atomic.Pointer[string]
}

func (s *sink) Get(key string) (object.Record, bool) { return s.store.Get(s.stream, key) }
func (s *sink) Keys() []string                       { return s.store.Keys(s.stream) }
func (s *sink) NotFound()                            { s.store.NotFound(s.stream) }
func (s *sink) SetAside(event listwatch.Event)       { s.store.SetAside(s.stream, event) }

func (s *sink) Reject(event listwatch.Event) { s.store.Reject(s.stream, event) }

func (s *sink) Replace(list *listwatch.List) {
	if s.publisher.HasSynced() {
		s.relists.Add(1)
	}
	// A list is a change even if it gives no delta. It may have passed over an object that came and
	// went, and that a proposed stream has.
	s.log().record(s.namespace, list.Version)
	s.publisher.Publish(false, func([]store.Delta) []store.Delta { return s.store.Replace(s.stream, list) })
	s.table.Fit(s.store.Len())
	s.onListed()
}

func (s *sink) Apply(event listwatch.Event) {
	s.record(event.Item)
	s.publisher.Publish(event.More, func(deltas []store.Delta) []store.Delta { return s.store.Apply(s.stream, event, deltas) })
}

// log returns that of the reload in progress, or nil if there is none or it has proposed this stream.
func (s *sink) log() *changeLog {
	if log := s.changes.Load(); log != s.proposedIn {
		return log
	}
	return nil
}

func (s *sink) record(item object.Record) {
	inKey, _, _ := strings.Cut(item.Key, "/")
	s.log().record(cmp.Or(s.namespace, inKey), item.Stamp.Version)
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
		s.record(life[len(life)-1].Item)
		return deltas
	})
}

// Bookmark publishes nothing, which ends a burst.
func (s *sink) Bookmark(version string) {
	s.publisher.Publish(false, func([]store.Delta) []store.Delta {
		s.store.Bookmark(s.stream, version)
		return nil
	})
}
