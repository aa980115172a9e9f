package store

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// Replace takes a stream's whole list. If the stream serves, the list replaces its
// objects in one step. Otherwise the list is pending, and there are no deltas.
func (s *Store) Replace(stream *Stream, list *listwatch.List) []Delta {
	return s.swap(func(w *swap) {
		stream.pending, stream.lapsed = &pendingList{List: list}, false
		if !stream.serving {
			return
		}
		for _, key := range s.owners.keysOf(stream, &s.table) {
			if _, listed := list.Get(key); !listed {
				w.orphans[key] = stream
			}
		}
		w.run([]*Stream{stream})
	})
}

// CutOver makes streams the ones that serve, in one step. Their pending lists replace
// the objects of the streams that go. One that has no list takes over the objects in
// its namespace as they are, since a 404 is no proof that anything was deleted.
func (s *Store) CutOver(streams []*Stream) []Delta {
	return s.swap(func(w *swap) {
		w.first = s.owners.serving == nil
		next := make(map[string]*Stream, len(streams))
		for _, stream := range streams {
			next[stream.key.Namespace] = stream
			if stream.pending != nil {
				stream.pending.keepLastGood(func(key string) (object.Record, bool) { return s.getShownLocked(stream, key) })
			}
		}
		for _, old := range append(slices.Collect(maps.Values(s.owners.serving)), s.owners.nobody) {
			if next[old.key.Namespace] != old {
				w.retire(old)
			}
		}
		for key := range w.orphans {
			s.owners.release(key)
		}
		s.owners.serving = next
		w.run(streams)
		s.absences.trim(func(namespace string) bool {
			stream := s.owners.streamFor(namespace)
			inShard, known := config.ShardHas(stream.shard, namespace)
			return stream != s.owners.nobody && (inShard || !known)
		})
	})
}

// swap calls replace under the lock. It returns the deletes by key, and then the adds and updates
// in the lists' order. Readers do not wait while deletes are marked and sorted, which takes the longest.
func (s *Store) swap(replace func(*swap)) []Delta {
	w := &swap{Store: s, orphans: map[string]*Stream{}, sees: map[move]bool{}, rejectedUIDs: map[*Stream]sets.Set[types.UID]{}}
	s.metrics.measure(func() { s.write(func() { replace(w) }) })
	if len(w.deletes) == 0 {
		return w.writes
	}
	for _, delta := range w.deletes {
		if delta.Type == LeftScope {
			leftscope.Mark(delta.Object)
		}
	}
	slices.SortFunc(w.deletes, func(a, b Delta) int { return cmp.Compare(a.Key, b.Key) })
	return append(w.deletes, w.writes...)
}

// swap is one replacement of objects by lists, under the store's lock.
type swap struct {
	*Store
	// first says that this is the first sync.
	first bool
	// answered is the epoch of the new lists, if a server has given any of them. It is nil if they are all
	// made up, as the empty one of a namespace that is read on demand is.
	answered *watchset.Epoch
	// orphans are the objects that no list has claimed yet, with the streams that had them.
	orphans         map[string]*Stream
	deletes, writes []Delta
	// sees remembers the answers of [Stream.sees], which parses selectors.
	sees         map[move]bool
	rejectedUIDs map[*Stream]sets.Set[types.UID]
}

type move struct {
	from, to  *Stream
	namespace string
}

func (w *swap) retire(old *Stream) {
	for _, key := range w.owners.keysOf(old, &w.table) {
		w.orphans[key] = old
	}
	old.serving = false
}

func (w *swap) run(streams []*Stream) {
	size := 0
	var unlisted *Stream // any that has had no list
	for _, stream := range streams {
		if stream.pending != nil {
			size += len(stream.pending.Items())
			if stream.pending.Version != "" || stream.key.Namespace == config.NoNamespace { // That one has asked discovery.
				w.answered = &stream.key.Epoch
			}
		} else if !stream.listed {
			unlisted = stream
		}
	}
	if len(w.table.objects) == 0 {
		w.table.objects, w.writes = make(map[string]any, size), make([]Delta, 0, size)
	}
	for _, stream := range streams {
		if stream.pending != nil {
			for _, namespace := range servedBy(&w.owners, stream, w.absences.leftOut) {
				w.absences.noteList(stream, namespace)
			}
			for _, item := range stream.pending.Items() {
				w.take(stream, item)
			}
			stream.version = stream.pending.Version
		}
	}
	w.setVersionLocked(streams[len(streams)-1].version)
	w.deletes = slices.Grow(w.deletes, len(w.orphans))
	for key, from := range w.orphans {
		w.dispose(key, from, unlisted)
	}
	for _, stream := range streams {
		if stream.pending != nil {
			rejected := stream.pending.Rejected
			stream.pending, stream.inherited, stream.listed = nil, sameScope, true
			for key := range rejected {
				w.absences.noteLeftOut(key, stream.selection())
			}
		}
		stream.serving = true
	}
}

// take stores one item of a list, unless the store has the same.
func (w *swap) take(stream *Stream, item object.Record) {
	from := cmp.Or(w.orphans[item.Key], stream)
	delete(w.orphans, item.Key)
	w.owners.assign(item.Key, stream)
	w.absences.forget(item.Key)

	old, found := w.table.get(item.Key)
	if found && !w.first && (item.Unchanged || item.Stamp.Version != "") && old.Same(item) {
		if !from.sharesAs(stream) {
			w.table.put(item) // Only its memory differs, which is no news to a handler.
		}
		return
	}
	if item.Unchanged {
		// The list shares this object with the store, which has given it up since.
		item.Object = leftscope.Unmarked(item.Object)
	}
	delta := Delta{Key: item.Key, Object: item.Object, Type: Added, Initial: w.first}
	switch {
	case !found:
	case old.Stamp.Recreated(item.Stamp):
		w.deletes = append(w.deletes, w.deleteOf(old, from, stream, true))
	default:
		delta.Type, delta.Old, delta.Initial = Updated, old.Object, false
	}
	w.table.put(item)
	w.writes = append(w.writes, delta)
}

// dispose deletes an object that no list has, or hands it to a stream that has no list.
func (w *swap) dispose(key string, from, unlisted *Stream) {
	namespace := cmp.Or(from.key.Namespace, namespaceOf(key))
	successor := w.owners.streamFor(namespace)
	if successor == w.owners.nobody && namespaceOf(key) == "" && unlisted != nil {
		successor = unlisted // The resource may still turn out to be cluster-scoped.
	}
	if successor != w.owners.nobody && successor.pending == nil {
		if from != w.owners.nobody {
			successor.inherited = max(successor.inherited, from.distanceTo(successor))
		}
		w.owners.assign(key, successor)
		return
	}
	old, _ := w.table.get(key)
	delta := w.deleteOf(old, from, successor, false)
	w.deletes = append(w.deletes, delta)
	w.removeLocked(key)
	if delta.Type == LeftScope {
		w.absences.noteLeftOut(key, from.selection())
	} else if successor != w.owners.nobody {
		w.absences.noteDeleted(successor, key)
	}
}

// deleteOf decides why an object goes. recreated says that another takes its name.
func (w *swap) deleteOf(old object.Record, from, successor *Stream, recreated bool) Delta {
	delta := Delta{Key: old.Key, Object: old.Object, Type: LeftScope}
	switch {
	case w.first, from == w.owners.nobody && successor != w.owners.nobody:
		delta.Type = Unlisted // The program wrote it, and the server does not have it.
	case successor == w.owners.nobody && from.obsolete.Load() && w.answered != nil && *w.answered == from.key.Epoch && namespaceOf(old.Key) == "":
		delta.Type = Unlisted // It was cluster-scoped, and its server now has the resource in namespaces.
	case successor == w.owners.nobody, from.distanceTo(successor) >= unknownServer:
	default:
		uid, rejected := successor.pending.Rejected[old.Key]
		recreated = recreated || (rejected && old.Stamp.Recreated(object.Stamp{UID: uid}))
		if last, reported := successor.pending.reportedDelete(old); reported {
			delta.Type, delta.Object = Deleted, last
		} else if recreated || (!w.rejects(successor, old) && w.wouldList(successor, from, old.Key)) {
			delta.Type = Unlisted
		}
	}
	return delta
}

// rejects reports whether the filter has kept a stored object out of a stream's list. The filter comes
// before the transform, which may change the key, so the UID counts too.
func (w *swap) rejects(stream *Stream, stored object.Record) bool {
	if _, rejected := stream.pending.Rejected[stored.Key]; rejected || stored.Stamp.UID == "" {
		return rejected
	}
	if w.rejectedUIDs[stream] == nil {
		w.rejectedUIDs[stream] = sets.New(slices.Collect(maps.Values(stream.pending.Rejected))...)
	}
	return w.rejectedUIDs[stream].Has(stored.Stamp.UID)
}

// wouldList reports whether successor's list would have an object of from's, if it were as from saw it.
func (w *swap) wouldList(successor, from *Stream, key string) bool {
	if from.distanceTo(successor) == sameScope {
		return true
	}
	move := move{from, successor, namespaceOf(key)}
	sees, known := w.sees[move]
	if !known {
		sees = successor.sees(move.namespace, from.selection())
		w.sees[move] = sees
	}
	return sees
}
