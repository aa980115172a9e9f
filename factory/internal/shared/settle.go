package shared

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
	"github.com/safeinformer/safeinformer/factory/internal/stock"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// settled reports whether the store shows the wanted layout.
func (i *Informer) settled() bool { return i.shown.Load() == i.wanted.Load() }

// settleSoonLocked tries to settle, in a task because that calls index functions.
// The channel is closed when the try is over.
func (i *Informer) settleSoonLocked() <-chan struct{} {
	done := make(chan struct{})
	if i.settled() || !i.runningLocked() || !i.current.Go("an index function of "+i.description, func(context.Context) {
		defer close(done)
		i.settle()
	}) {
		close(done)
	}
	return done
}

func (i *Informer) settle() {
	i.changes.Lock()
	defer i.changes.Unlock()
	i.settleLocked()
}

// settleLocked shows the wanted layout, if all of its feeds are ready. The caller
// holds changes.
func (i *Informer) settleLocked() {
	wanted, shown := i.wanted.Load(), i.shown.Load()
	if wanted == shown {
		return
	}
	var lists []list
	var kept, absent []*feed
	deleted := map[string]listwatch.Item{}
	for _, f := range wanted.feeds {
		switch {
		case f.live:
			kept = append(kept, f)
		case f.shadow != nil:
			lists = append(lists, list{f, f.shadow.items})
		case f.absent(f.loop.Status()):
			absent = append(absent, f)
		default:
			return
		}
	}
	for _, l := range lists {
		maps.Copy(deleted, l.feed.shadow.deleted)
		i.compareLocked(l)
	}
	for _, f := range wanted.feeds {
		f.live, f.shadow = true, nil
	}
	inAny := func(feeds []*feed, key string) bool {
		return slices.ContainsFunc(feeds, func(f *feed) bool { return i.contents.belongsTo(f, key) })
	}
	// All feeds of a layout have the same place and selection.
	now := wanted.feeds[0]
	moved := shown != nil && slices.ContainsFunc(shown.feeds, func(f *feed) bool { return f.place != now.place || f.inherits })
	reselected := shown != nil && shown.feeds[0].selection != now.selection
	for _, f := range absent {
		f.inherits = moved || reselected
	}

	i.store.spread.Store(len(wanted.feeds) > 1)
	i.swapLocked(swap{
		lists:   lists,
		version: now.version,
		replaces: func(key string) bool {
			// A bare 404 is no proof that anything was deleted.
			unknown := len(absent) > 0 && (inAny(absent, key) || !strings.Contains(key, "/"))
			return !unknown && !inAny(kept, key)
		},
		farewell: func(old listwatch.Item, recreated bool) any {
			if last, seen := deleted[old.Key]; seen && !moved && last.Stamp.UID == old.Stamp.UID {
				return last.Object
			}
			if moved || (shown != nil && !recreated && (reselected || !inAny(wanted.feeds, old.Key))) {
				leftscope.Mark(old.Object)
			}
			return tombstone(old)
		},
		shows: wanted,
	})
}

// compareLocked marks the items of a shadow that the store holds already.
func (i *Informer) compareLocked(l list) {
	synced := i.HasSynced()
	for n, item := range l.items {
		l.items[n].Unchanged = false
		if !synced {
			continue
		}
		old, found := i.contents.get(item.Key)
		if found && (stock.SamePointer(item.Object, old.Object) || (item.Stamp.Version != "" && old.Same(item))) {
			l.items[n].Unchanged = true
			i.contents.note(l.feed, old)
		}
	}
}

func tombstone(old listwatch.Item) any {
	return cache.DeletedFinalStateUnknown{Key: old.Key, Obj: old.Object}
}

// list is all that one feed has.
type list struct {
	feed  *feed
	items []listwatch.Item
}

// swap puts lists in the place of some of the store's objects.
type swap struct {
	lists   []list
	version string
	// replaces says whether a stored object goes unless a list has it.
	replaces func(key string) bool
	// farewell returns what handlers are given for an object that goes. recreated
	// says that another takes its name.
	farewell func(old listwatch.Item, recreated bool) any
	// shows is the layout that the store then shows, if that is a new one.
	shows *layout
}

// swapLocked writes in one step, and notifies the difference: the deletes, and then
// the adds and updates in the lists' order. The caller holds changes.
func (i *Informer) swapLocked(s swap) {
	first, c := !i.HasSynced(), i.contents
	keys := i.store.ListKeys()
	stored := len(keys)
	replaced := slices.DeleteFunc(keys, func(key string) bool { return !s.replaces(key) })

	var deletes, writes []notification
	if stored == 0 && len(s.lists) > 0 {
		writes = make([]notification, 0, len(s.lists[0].items))
	}
	fresh, staying := 0, 0
	for _, l := range s.lists {
		for _, item := range l.items {
			old, found := c.get(item.Key)
			if found && s.replaces(item.Key) {
				staying++
			}
			write := notification{verb: added, key: item.Key, object: item.Object, initial: first}
			switch {
			case !found:
				fresh++
			case item.Unchanged:
				continue
			case old.Stamp.UID != item.Stamp.UID && old.Stamp.UID != "" && item.Stamp.UID != "":
				deletes = append(deletes, notification{verb: deleted, key: item.Key, object: s.farewell(old, true)})
			default:
				write.verb, write.old, write.initial = updated, old.Object, false
			}
			writes = append(writes, write)
			c.note(l.feed, item)
		}
	}

	var removed []string
	if staying != len(replaced) {
		removed = unlisted(replaced, s.lists)
	}
	for _, key := range removed {
		if old, found := c.get(key); found {
			deletes = append(deletes, notification{verb: deleted, key: key, object: s.farewell(old, false)})
		}
		c.forget(key)
	}
	slices.SortFunc(deletes, func(a, b notification) int { return cmp.Compare(a.key, b.key) })

	if stored == 0 {
		c.fill(writes, s.version)
	} else {
		c.amend(removed, writes, s.version)
	}
	c.count.Store(int64(stored + fresh - len(removed)))
	i.publish(false, deletes...)
	i.publish(false, writes...)

	if s.shows != nil {
		i.shown.Store(s.shows)
	}
	if first {
		close(i.synced)
		for _, l := range *i.listeners.Load() {
			l.synced.UpstreamHasSynced()
		}
	}
	i.changed.broadcast()
}

// unlisted returns the keys that no list has.
func unlisted(keys []string, lists []list) []string {
	listed := make(map[string]struct{}, len(keys))
	for _, l := range lists {
		for _, item := range l.items {
			listed[item.Key] = struct{}{}
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool {
		_, found := listed[key]
		return found
	})
}
