package shared

import (
	"slices"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// These methods make a feed a listwatch.Sink. They write to its shadow until it is
// live, then to the store, and nowhere once it is retired.

func (f *feed) Get(key string) (listwatch.Item, bool) {
	i := f.informer
	i.changes.Lock()
	defer i.changes.Unlock()
	switch {
	case f.shadow != nil:
		return f.shadow.get(key)
	case i.HasSynced():
		// So a reload's first list shares the objects that it has in common with the store.
		return i.contents.get(key)
	default:
		return listwatch.Item{}, false
	}
}

func (f *feed) Keys() []string {
	i := f.informer
	i.changes.Lock()
	defer i.changes.Unlock()
	if f.shadow != nil {
		return f.shadow.keys()
	}
	return slices.DeleteFunc(i.store.ListKeys(), func(key string) bool { return !i.contents.belongsTo(f, key) })
}

func (f *feed) SetAside(listwatch.Event) {}

func (f *feed) Replace(listed *listwatch.List) {
	items, version := listed.Items(), listed.Version
	i := f.informer
	i.changes.Lock()
	defer i.changes.Unlock()
	if f.retired.Load() {
		return
	}
	if f.version = version; i.HasSynced() {
		i.relists.Add(1)
	}
	if !f.live {
		f.shadow = &shadow{items: items}
		i.settleLocked()
		return
	}
	i.swapLocked(swap{
		lists:    []list{{f, items}},
		version:  version,
		replaces: func(key string) bool { return i.contents.belongsTo(f, key) },
		farewell: func(old listwatch.Item, _ bool) any {
			if f.inherits {
				leftscope.Mark(old.Object)
			}
			return tombstone(old)
		},
	})
	f.inherits = false
}

func (f *feed) Apply(event listwatch.Event) {
	i := f.informer
	i.changes.Lock()
	defer i.changes.Unlock()
	f.version = event.Item.Stamp.Version
	switch {
	case f.retired.Load():
	case f.live:
		i.publish(event.More, notificationFor(event, i.contents.apply(f, event)))
	default:
		_, stored := i.store.lookup(event.Item.Key)
		f.shadow.apply(event, stored)
	}
}

func (f *feed) Announce(life []listwatch.Event) {
	i := f.informer
	i.changes.Lock()
	defer i.changes.Unlock()
	if told := f.told.Load(); !f.live || f.retired.Load() || (told != nil && notAfter(life[0].Item.Stamp.Version, *told)) {
		return
	}
	var old any
	for _, event := range life {
		i.publish(false, notificationFor(event, old))
		old = event.Item.Object
	}
}

func (f *feed) Bookmark(version string) {
	i := f.informer
	i.changes.Lock()
	defer i.changes.Unlock()
	if f.version = version; f.live && !f.retired.Load() {
		i.store.Bookmark(version)
		i.publish(false) // A burst may have ended with it.
	}
}

// notificationFor tells an add from an update by what was there, not by what the
// server calls it.
func notificationFor(event listwatch.Event, old any) notification {
	n := notification{verb: added, key: event.Item.Key, object: event.Item.Object}
	switch {
	case event.Type == watch.Deleted:
		n.verb = deleted
	case old != nil:
		n.verb, n.old = updated, old
	}
	return n
}

// publish queues notifications for every handler, and says whether more are on their
// way. The caller holds changes.
func (i *Informer) publish(more bool, notifications ...notification) {
	for _, n := range notifications {
		if n.verb != deleted {
			i.mutations.AddObject(n.object)
		}
	}
	for _, l := range *i.listeners.Load() {
		l.push(i.bound(), notifications, more)
	}
}
