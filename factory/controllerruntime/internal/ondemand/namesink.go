package ondemand

import (
	"strings"
	"sync/atomic"

	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// nameSink is the [listwatch.Sink] of one name. It holds what the watch brings until it may own
// the key in the stream's sink, and writes through from then on.
type nameSink struct {
	watch *watch
	key   string
	// lapsed says that the watch has had a 403 or a 404 in place of a list, and no list since.
	lapsed atomic.Bool

	// The loop's writing guards the rest.
	owns bool
	// version is the one that the watch has reached.
	version string
	// held is the object until the key is owned, or nil.
	held *object.Record
	// rejected says that a filter or a shard keeps the object out, and bad is its stamp if it is set aside.
	rejected bool
	bad      *object.Stamp
	// selected is the object as the selector's watch has it, or nil. It is kept only while the key is owned.
	selected *object.Record
	// floor is the version of the last change that the selector's watch has stored since this one opened.
	floor string
}

// write makes a change to an open watch, and then does what follows from it.
func (s *nameSink) write(version string, change func(listwatch.Sink)) {
	l := s.watch.loop
	l.write(func() {
		if s.watch.ended.Err() != nil {
			return
		}
		change(l.sink)
		s.version = version
		if l.selected == nil && !listwatch.Reached(l.Version(), version) {
			l.version.Store(&version)
		}
		if s.settleLocked(); s.owns {
			l.sink.Bookmark(l.Version()) // This wakes those who wait for a version.
		}
	})
}

// isOwn reports whether an object is the one that was asked for.
func (s *nameSink) isOwn(key string) bool {
	if key != s.key && strings.Contains(key, "/") != strings.Contains(s.key, "/") {
		s.watch.loop.sources.config.OnOtherScope()
	}
	return key == s.key
}

func (s *nameSink) Get(key string) (item object.Record, found bool) {
	s.watch.loop.write(func() {
		switch {
		case key != s.key:
		case s.owns:
			item, found = s.watch.loop.sink.Get(key)
		case s.held != nil:
			item, found = *s.held, true
		}
	})
	return item, found
}

func (s *nameSink) Keys() []string {
	if _, found := s.Get(s.key); found {
		return []string{s.key}
	}
	return nil
}

func (s *nameSink) Replace(list *listwatch.List) {
	s.write(list.Version, func(listwatch.Sink) {
		s.held, s.bad = nil, nil
		for _, item := range list.Items() {
			if s.isOwn(item.Key) {
				s.held = &item
				s.watch.demand.noteChange(item.Stamp.Version)
			}
		}
		if stamp, found := list.SetAside[s.key]; found {
			s.bad = &stamp
		}
		if _, s.rejected = list.Rejected[s.key]; s.owns {
			s.showHeldLocked(list.Version)
		}
		s.lapsed.Store(false)
		s.watch.refusal.Store(nil)
		s.watch.markReady()
	})
}

func (s *nameSink) Apply(event listwatch.Event) {
	s.write(event.Item.Stamp.Version, func(sink listwatch.Sink) {
		if !s.isOwn(event.Item.Key) {
			return
		}
		s.watch.demand.noteChange(event.Item.Stamp.Version)
		s.held, s.rejected, s.bad = nil, event.LeftScope, nil
		if event.More = false; s.owns {
			sink.Apply(event)
		} else if event.Type != apiwatch.Deleted {
			s.held = &event.Item
		}
	})
}

func (s *nameSink) SetAside(event listwatch.Event) {
	s.write(event.Item.Stamp.Version, func(sink listwatch.Sink) {
		if !s.isOwn(event.Item.Key) {
			return
		}
		if s.bad = nil; event.Type != apiwatch.Deleted {
			s.bad = &event.Item.Stamp
		}
		if s.owns {
			sink.SetAside(event)
		}
	})
}

func (s *nameSink) Reject(event listwatch.Event) {
	s.write(event.Item.Stamp.Version, func(sink listwatch.Sink) {
		if !s.isOwn(event.Item.Key) {
			return
		}
		if s.rejected = event.Type != apiwatch.Deleted; s.owns {
			sink.Reject(event)
		}
	})
}

func (s *nameSink) Announce(life []listwatch.Event) {
	s.write(life[len(life)-1].Item.Stamp.Version, func(sink listwatch.Sink) {
		if s.owns && s.isOwn(life[0].Item.Key) {
			sink.Announce(life)
		}
	})
}

func (s *nameSink) Bookmark(version string) { s.write(version, func(listwatch.Sink) {}) }

// NotFound keeps the object, if there is one, so that its deletion is noticed once the server answers again.
func (s *nameSink) NotFound() {
	s.lapsed.Store(true)
	l := s.watch.loop
	l.write(func() {
		if _, stored := l.sink.Get(s.key); !s.owns && !stored && run.IsClosed(l.listed) && s.watch.demand.everFound() {
			l.sink.Reject(s.event(apiwatch.Added)) // The loop that this one replaces may have the object.
		}
	})
}

// event returns one that has the key, and no object.
func (s *nameSink) event(kind apiwatch.EventType) listwatch.Event {
	return listwatch.Event{Type: kind, Item: object.Record{Key: s.key}}
}

// isBehind reports whether the watch has yet to bring a change of the object that has that version.
func (s *nameSink) isBehind(version string) bool {
	return listwatch.Orderable(version) && listwatch.Orderable(s.version) && !listwatch.Reached(s.version, version)
}

// settleLocked takes the key over if that is due, tells readers, and ends a watch that is not needed.
func (s *nameSink) settleLocked() {
	w, l := s.watch, s.watch.loop
	if !s.owns {
		if !run.IsClosed(w.ready) || s.lapsed.Load() || !run.IsClosed(l.listed) {
			return
		}
		stored, found := l.sink.Get(s.key)
		if s.isBehind(s.floor) || (found && s.isBehind(stored.Stamp.Version)) {
			return // Handlers would see the object go back.
		}
		if s.owns = true; found && l.selected != nil {
			s.selected = &stored
		}
		s.showHeldLocked(s.version)
	}
	w.shown.Store(&shownState{version: s.version, rejected: s.rejected, selected: s.selected != nil})
	if l.selected != nil {
		stored, found := l.sink.Get(s.key)
		neverFound := !w.demand.everFound() && !s.rejected && s.bad == nil && s.selected == nil
		if neverFound || (found && s.selected != nil && s.selected.Stamp == stored.Stamp) {
			defer w.closeLocked() // The selector's watch says the same.
		}
	}
	w.markAnswered()
}

// showHeldLocked makes the sink show the outcome of a list that has a version.
func (s *nameSink) showHeldLocked(version string) {
	sink, item := s.watch.loop.sink, s.held
	s.held = nil
	stored, found := sink.Get(s.key)
	if s.bad != nil {
		event := s.event(apiwatch.Modified)
		event.Item.Stamp = *s.bad
		if sink.SetAside(event); item == nil && !stored.Stamp.Recreated(*s.bad) {
			return
		}
	}
	if found && (item == nil || stored.Stamp.Recreated(item.Stamp)) {
		s.watch.demand.noteChange(version)
		sink.Apply(listwatch.Event{Type: apiwatch.Deleted, Item: stored, StandIn: true, LeftScope: s.rejected})
		found = false
	}
	switch {
	case item != nil && (!found || !stored.Same(*item)):
		item.Unchanged = false
		sink.Apply(listwatch.Event{Type: apiwatch.Modified, Item: *item})
	case item != nil:
	case s.rejected:
		sink.Reject(s.event(apiwatch.Added))
	case s.bad == nil:
		sink.Reject(s.event(apiwatch.Deleted)) // The store may remember the key as left out.
	}
}

// isAheadOfSelectorLocked reports whether the selector's watch may yet bring an earlier version of the object than handlers have had.
func (s *nameSink) isAheadOfSelectorLocked() bool {
	l, changed := s.watch.loop, s.watch.demand.version.Load()
	return l.selected != nil && changed != nil && listwatch.Orderable(*changed) && !listwatch.Reached(l.Version(), *changed)
}

// giveUpLocked leaves the key to the selector, if there is one.
func (s *nameSink) giveUpLocked() {
	if !s.owns {
		return
	}
	l := s.watch.loop
	if s.selected != nil {
		s.held, s.rejected, s.bad = s.selected, false, nil
		s.showHeldLocked(l.Version())
	} else if stored, found := l.sink.Get(s.key); found {
		l.sink.Apply(listwatch.Event{Type: apiwatch.Deleted, Item: stored, LeftScope: true})
	}
	l.sink.Bookmark(l.Version())
}
