package store

import (
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// Store is the side of an informer's objects that its streams see. Listers read them
// through [Store.Indexer].
type Store struct {
	// These can be read while an index function holds the lock.
	count        atomic.Int64
	indexCanFail atomic.Bool
	metrics      *metrics
	// shared has the indexes that every reader sees.
	shared *indexer
	// encoder is that of the streams, or nil.
	encoder     *compact.Encoder
	description string

	scans scans

	mu       sync.RWMutex
	table    table
	owners   owners
	absences absences
	version  string        // of the last write
	changed  chan struct{} // closed at the next write; nil if nobody waits
}

// New returns an empty store, with the indexers and metrics of options. encoder is
// the one that its streams use, or nil.
func New(options cache.SharedIndexInformerOptions, encoder *compact.Encoder) *Store {
	s := &Store{
		encoder:     encoder,
		description: options.ObjectDescription,
		metrics:     newMetrics(options),
		table:       table{objects: map[string]any{}, stamps: map[string]map[string]packedStamp{}, byProgram: sets.Set[string]{}, labels: labelIndexes{}},
		owners:      newOwners(),
	}
	s.table.mayBeEncoded.Store(encoder.Encodes())
	s.shared = newIndexer(s)
	_ = s.shared.addLocked(options.Indexers, nil) // There is no object for them to fail on.
	return s
}

// Index calls the index functions on an object that is to be stored, while it can still be
// refused. The result goes in [object.Record.Indexed], so that they are not called twice.
func (s *Store) Index(key string, obj any) ([]object.IndexValues, error) {
	if !s.indexCanFail.Load() {
		return nil, nil
	}
	s.mu.Lock() // As in client-go, no two writes call them at once.
	defer s.mu.Unlock()
	return s.table.index(key, obj)
}

// write calls change, which may use the table, once the scans in progress have ended.
func (s *Store) write(change func()) {
	s.scans.mu.Lock()
	s.note(func() {
		defer s.scans.mu.Unlock()
		defer func() { s.count.Store(int64(len(s.table.objects))) }()
		s.flushLocked()
		change()
	})
}

// note is write for a change that leaves the table alone, but for setLocked. It waits for no scan.
func (s *Store) note(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
	change()
}

func (s *Store) setVersionLocked(version string) {
	s.version = version
	s.metrics.setVersion(version)
}

// Len returns the number of objects. It never waits.
func (s *Store) Len() int { return int(s.count.Load()) }

// Get returns an item as stream sees it. Until it has a list, that is what the store
// shows, so that the list can share the objects that have not changed. What the program
// wrote before the first sync is hidden, and so is what came from another server, or was
// decoded with another ShareEqualParts.
func (s *Store) Get(stream *Stream, key string) (object.Record, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if stream.pending != nil {
		return stream.pending.Get(key)
	}
	if !stream.serving && !s.owners.ownerOf(key).sharesAs(stream) {
		return object.Record{}, false
	}
	return s.getShownLocked(stream, key)
}

func (s *Store) getShownLocked(stream *Stream, key string) (object.Record, bool) {
	if owner := s.owners.ownerOf(key); owner == s.owners.nobody || owner.distanceTo(stream) == otherServer {
		return object.Record{}, false
	}
	return s.getLocked(key)
}

// Keys returns the keys of the stream's objects.
func (s *Store) Keys(stream *Stream) []string {
	s.beginScan()
	defer s.endScan()
	s.mu.RLock()
	defer s.mu.RUnlock()
	if stream.pending != nil {
		return slices.Collect(stream.pending.Keys())
	}
	return s.owners.keysOf(stream, &s.table)
}

// Serves reports whether the stream writes to the objects that readers see.
func (s *Store) Serves(stream *Stream) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return stream.serving
}

// Snapshot returns an initial add, or an update that changes nothing, for every object.
func (s *Store) Snapshot(as DeltaType) []Delta {
	s.beginScan()
	defer s.endScan()
	deltas := make([]Delta, 0, len(s.table.objects))
	for key, obj := range s.table.objects {
		deltas = append(deltas, Delta{Key: key, Old: obj, Object: obj, Type: as, Initial: as == Added})
	}
	return deltas
}

// Apply takes one event of a stream. If readers can see the change, it is appended to deltas.
func (s *Store) Apply(stream *Stream, event listwatch.Event, deltas []Delta) []Delta {
	s.metrics.measure(func() {
		s.note(func() {
			if stream.pending != nil {
				stored, _ := s.getLocked(event.Item.Key)
				stream.pending.apply(event, stored)
			}
			if stream.serving {
				old, found := s.objectLocked(event.Item.Key)
				s.applyLocked(stream, event, found)
				deltas = append(deltas, DeltaOf(event, old))
			}
		})
	})
	return deltas
}

func (s *Store) applyLocked(stream *Stream, event listwatch.Event, stored bool) {
	key := event.Item.Key
	if event.Type != watch.Deleted {
		s.absences.forget(key)
		s.owners.assign(key, stream)
		if s.setLocked(event.Item); !stored {
			s.count.Add(1)
		}
	} else {
		s.owners.release(key)
		if s.setLocked(object.Record{Key: key}); stored {
			s.count.Add(-1)
		}
		if event.LeftScope {
			leftscope.Mark(event.Item.Object)
			s.absences.noteLeftOut(key, stream.selection())
		} else {
			s.absences.noteDeleted(stream, key)
		}
	}
	if version := event.Item.Stamp.Version; version != "" {
		stream.version = version
		s.setVersionLocked(version)
	}
}

// DeltaOf tells an add from an update by the old object, and not by what the server
// calls the event.
func DeltaOf(event listwatch.Event, old any) Delta {
	delta := Delta{Key: event.Item.Key, Object: event.Item.Object, Type: Added}
	if encoded, ok := delta.Object.(*compact.Object); ok && event.Item.Decoded != nil && !event.LeftScope {
		delta.Object = compact.Fresh{Encoded: encoded, Decoded: event.Item.Decoded}
	}
	switch {
	case event.LeftScope:
		delta.Type = LeftScope
	case event.Type == watch.Deleted:
		delta.Type = Deleted
	case old != nil:
		delta.Type, delta.Old = Updated, old
	}
	return delta
}

func (s *Store) putLocked(stream *Stream, item object.Record) {
	s.owners.assign(item.Key, stream)
	s.table.put(item)
}

func (s *Store) removeLocked(key string) {
	s.owners.release(key)
	s.table.remove(key)
}

// SetAside takes a stream's news of a bad object.
func (s *Store) SetAside(stream *Stream, event listwatch.Event) {
	s.note(func() {
		if stream.pending != nil {
			stream.pending.setAside(event)
		}
	})
}

// Reject takes a stream's news of an object that it has not stored, and that its filter rejects.
func (s *Store) Reject(stream *Stream, event listwatch.Event) {
	s.note(func() {
		key, deleted := event.Item.Key, event.Type == watch.Deleted
		switch {
		case stream.pending != nil && deleted:
			delete(stream.pending.Rejected, key)
		case stream.pending != nil:
			stream.pending.Rejected[key] = event.Item.Stamp.UID
		case !stream.serving:
		case deleted:
			s.absences.noteDeleted(stream, key)
		default:
			s.absences.noteLeftOut(key, stream.selection())
		}
	})
}

// NotFound takes a stream's news that it got a 404, or a 403 for an optional namespace.
func (s *Store) NotFound(stream *Stream) {
	s.note(func() {
		stream.lapsed = true
		if stream.pending != nil {
			stream.pending.abandoned = true
		}
	})
}

// DropAbandoned drops a pending list that a 404 has left short of version. A cut-over to
// it would take objects back in time. The stream is then one that has no list.
func (s *Store) DropAbandoned(stream *Stream, version string) {
	s.note(func() {
		if p := stream.pending; p != nil && p.abandoned && !listwatch.Reached(p.Version, version) {
			stream.pending = nil
		}
	})
}

// Bookmark notes that the stream's objects are also right at version.
func (s *Store) Bookmark(stream *Stream, version string) {
	s.note(func() {
		switch {
		case stream.pending != nil:
			stream.pending.Version = version
		case stream.serving:
			stream.version = version
			s.setVersionLocked(version)
		}
	})
}
