package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Replace takes a stream's whole list. If the stream serves, the list replaces its
// objects in one step. Otherwise the list is pending, and there are no deltas.
func (s *Store) Replace(stream *Stream, list *listwatch.List) (deltas []Delta) {
	s.metrics.measure(func() {
		s.write(func() {
			stream.pending, stream.lapsed = &pendingList{List: list}, false
			if !stream.serving {
				return
			}
			w := swap{Store: s, orphans: map[string]*Stream{}}
			for key := range s.owners.keysOf(stream, s.table.objects) {
				if _, listed := list.Get(key); !listed {
					w.orphans[key] = stream
				}
			}
			deltas = w.run([]*Stream{stream})
		})
	})
	return deltas
}

// CutOver makes streams the ones that serve, in one step. Their pending lists replace
// the objects of the streams that go. One that has no list takes over the objects in
// its namespace as they are, since a 404 is no proof that anything was deleted.
func (s *Store) CutOver(streams []*Stream) (deltas []Delta) {
	s.metrics.measure(func() {
		s.write(func() {
			w := swap{Store: s, first: s.owners.serving == nil, orphans: map[string]*Stream{}}
			next := make(map[string]*Stream, len(streams))
			for _, stream := range streams {
				next[stream.key.Namespace] = stream
				if stream.pending != nil {
					stream.pending.keepLastGood(func(key string) (listwatch.Item, bool) { return s.getShownLocked(stream, key) })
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
			s.absences.keepOnly(func(namespace string) bool { return s.owners.streamFor(namespace) != s.owners.nobody })
			deltas = w.run(streams)
		})
	})
	return deltas
}

// swap is one replacement of objects by lists, under the store's lock.
type swap struct {
	*Store
	// first says that this is the first sync.
	first bool
	// orphans are the objects that no list has claimed yet, with the streams that had them.
	orphans         map[string]*Stream
	deletes, writes []Delta
}

func (w *swap) retire(old *Stream) {
	for key := range w.owners.keysOf(old, w.table.objects) {
		w.orphans[key] = old
	}
	old.serving = false
}

// run returns the deletes by key, and then the adds and updates in the lists' order.
func (w *swap) run(streams []*Stream) []Delta {
	size := 0
	var unlisted *Stream // any that is new, and has no list
	for _, stream := range streams {
		if stream.pending != nil {
			size += len(stream.pending.Items())
		} else if !stream.serving {
			unlisted = stream
		}
	}
	if len(w.table.objects) == 0 {
		w.table.objects, w.writes = make(map[string]any, size), make([]Delta, 0, size)
	}
	for _, stream := range streams {
		if stream.pending != nil {
			for _, item := range stream.pending.Items() {
				w.take(stream, item)
			}
			stream.version = stream.pending.Version
		}
	}
	w.setVersionLocked(streams[len(streams)-1].version)
	for key, from := range w.orphans {
		w.dispose(key, from, unlisted)
	}
	for _, stream := range streams {
		if stream.pending != nil {
			for key := range stream.pending.Rejected {
				w.absences.noteLeftOut(stream, key)
			}
			stream.pending, stream.inherited, stream.listed = nil, sameScope, true
		}
		stream.serving = true
	}
	if len(w.deletes) == 0 {
		return w.writes
	}
	slices.SortFunc(w.deletes, func(a, b Delta) int { return cmp.Compare(a.Key, b.Key) })
	return append(w.deletes, w.writes...)
}

// take stores one item of a list, unless the store has the same.
func (w *swap) take(stream *Stream, item listwatch.Item) {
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
	switch {
	case successor == w.owners.nobody:
	case delta.Type == LeftScope:
		w.absences.noteLeftOut(successor, key)
	default:
		w.absences.noteDeleted(successor, key)
	}
}

// deleteOf decides why an object goes. recreated says that another takes its name.
func (w *swap) deleteOf(old listwatch.Item, from, successor *Stream, recreated bool) Delta {
	delta := Delta{Key: old.Key, Object: old.Object, Type: LeftScope}
	switch {
	case w.first, from == w.owners.nobody && successor != w.owners.nobody:
		delta.Type = Unlisted // The program wrote it, and the server does not have it.
	case successor == w.owners.nobody, from.distanceTo(successor) >= unknownServer:
	default:
		uid, rejected := successor.pending.Rejected[old.Key]
		recreated = recreated || (rejected && old.Stamp.Recreated(listwatch.Stamp{UID: uid}))
		if last, reported := successor.pending.reportedDelete(old); reported {
			delta.Type, delta.Object = Deleted, last
		} else if recreated || (from.distanceTo(successor) == sameScope && !rejected) {
			delta.Type = Unlisted
		}
	}
	if delta.Type == LeftScope {
		leftscope.Mark(old.Object)
	}
	return delta
}
