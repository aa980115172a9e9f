package ondemand

import (
	"slices"

	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// selectedSink is the [listwatch.Sink] of the selector's watch. That watch sees its own objects
// through it, whatever the stream's sink has under the keys that the watches of names own.
type selectedSink struct{ *Loop }

// ownerLocked returns the sink of the name that owns a key, or nil.
func (l *Loop) ownerLocked(key string) *nameSink {
	if w := l.watchOfKey(key); w != nil && w.sink.owns {
		return &w.sink
	}
	return nil
}

func (s selectedSink) Get(key string) (item object.Record, found bool) {
	s.write(func() {
		if owner := s.ownerLocked(key); owner == nil {
			item, found = s.sink.Get(key)
		} else if owner.selected != nil {
			item, found = *owner.selected, true
		}
	})
	return item, found
}

func (s selectedSink) Keys() (keys []string) {
	s.write(func() {
		keys = slices.DeleteFunc(s.sink.Keys(), func(key string) bool { return s.ownerLocked(key) != nil })
		for _, w := range s.allWatches() {
			if w.sink.selected != nil {
				keys = append(keys, w.sink.key)
			}
		}
	})
	return keys
}

func (s selectedSink) Replace(list *listwatch.List) {
	s.write(func() {
		version := list.Version
		s.replaceLocked(list)
		s.advanceLocked(version)
	})
}

// replaceLocked gives the sink a list, in which the watches of names have the last word on their keys.
func (l *Loop) replaceLocked(list *listwatch.List) {
	first, watches := !run.IsClosed(l.listed), l.allWatches()
	for _, w := range watches {
		w.sink.amendLocked(list, first)
	}
	if first {
		if l.selected != nil {
			l.version.Store(new(list.Version))
		}
		close(l.listed) // Whoever learns of the list from the sink must find it in the status.
	}
	l.sink.Replace(list)
	for _, w := range watches {
		w.sink.settleLocked()
	}
}

// amendLocked puts what the watch knows of its key in a list of the stream's.
func (s *nameSink) amendLocked(list *listwatch.List, first bool) {
	listed, isListed := list.Get(s.key)
	own := s.held
	switch {
	case s.owns:
		if stored, found := s.watch.loop.sink.Get(s.key); found {
			stored.Unchanged, own = true, &stored
		}
	case !first:
		return
	case !run.IsClosed(s.watch.ready) || s.lapsed.Load() || (isListed && s.isBehind(listed.Stamp.Version)):
		if !isListed && s.watch.demand.everFound() {
			list.Rejected[s.key] = "" // The loop that this one replaces may have the object, which is not known to be gone.
		}
		return
	}
	if s.owns, s.held, s.selected = true, nil, nil; isListed {
		s.selected = &listed
	}
	list.Remove(s.key)
	delete(list.Rejected, s.key)
	delete(list.SetAside, s.key)
	if own != nil {
		list.Put(*own)
	}
	if s.rejected {
		list.Rejected[s.key] = ""
	}
	if s.bad != nil {
		list.SetAside[s.key] = *s.bad
	}
	s.watch.shown.Store(&shownState{version: s.version, rejected: s.rejected, selected: isListed})
}

func (s selectedSink) Apply(event listwatch.Event) {
	s.write(func() {
		version := event.Item.Stamp.Version
		w := s.watchOfKey(event.Item.Key)
		if w == nil || !w.sink.owns {
			if w != nil {
				w.sink.floor = version
			}
			s.sink.Apply(event)
			s.version.Store(&version)
			return
		}
		if w.sink.selected = nil; event.Type != apiwatch.Deleted {
			w.sink.selected = &event.Item
		}
		w.sink.settleLocked()
		s.advanceLocked(version)
	})
}

// advanceLocked notes that the selector's watch has reached a version.
func (s selectedSink) advanceLocked(version string) {
	s.version.Store(&version)
	s.sink.Bookmark(version)
}

// unlessOwned passes news of a key on, unless the watch of that name brings it too.
func (s selectedSink) unlessOwned(key string, pass func()) {
	s.write(func() {
		if s.ownerLocked(key) == nil {
			pass()
		}
	})
}

func (s selectedSink) SetAside(event listwatch.Event) {
	s.unlessOwned(event.Item.Key, func() { s.sink.SetAside(event) })
}

func (s selectedSink) Reject(event listwatch.Event) {
	s.unlessOwned(event.Item.Key, func() { s.sink.Reject(event) })
}

func (s selectedSink) Announce(life []listwatch.Event) {
	s.unlessOwned(life[0].Item.Key, func() { s.sink.Announce(life) })
}

func (s selectedSink) NotFound()               { s.write(s.sink.NotFound) }
func (s selectedSink) Bookmark(version string) { s.write(func() { s.advanceLocked(version) }) }
