package shared

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/reflector"
)

// sink turns what the reflector reads into writes to the store, each followed by
// its notifications.
type sink struct {
	*Informer
	// hidden has the stamps that a transform removed or changed. Any other stored
	// object carries its own, which saves an entry for each.
	hidden map[string]reflector.Stamp
}

func visibleStamp(obj any) reflector.Stamp {
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return reflector.Stamp{}
	}
	return reflector.Stamp{UID: metadata.GetUID(), Version: metadata.GetResourceVersion()}
}

func (s *sink) keepStamp(item reflector.Item) {
	if visibleStamp(item.Object) == item.Stamp {
		delete(s.hidden, item.Key)
	} else {
		s.hidden[item.Key] = item.Stamp
	}
}

func (s *sink) Get(key string) (reflector.Item, bool) {
	obj, found := s.store.lookup(key)
	if !found {
		return reflector.Item{}, false
	}
	stamp, hidden := s.hidden[key]
	if !hidden {
		stamp = visibleStamp(obj)
	}
	return reflector.Item{Key: key, Object: obj, Stamp: stamp}, true
}

func (s *sink) Keys() []string { return s.store.ListKeys() }

func (s *sink) Bookmark(version string) { s.store.Bookmark(version) }

func (s *sink) Replace(items []reflector.Item, version string) {
	s.changes.Lock()
	defer s.changes.Unlock()

	first := !s.HasSynced()
	difference := s.difference(items, first)

	objects := make([]any, len(items))
	s.hidden = map[string]reflector.Stamp{}
	for n, item := range items {
		objects[n] = item.Object
		s.keepStamp(item)
	}
	s.check(s.store.Replace(objects, version))
	s.publish(difference...)

	if first {
		close(s.synced)
		for _, l := range *s.listeners.Load() {
			l.synced.UpstreamHasSynced()
		}
	}
}

// difference returns what takes a handler from the store to the list: the
// deletes, and then the adds and updates in the list's order.
func (s *sink) difference(items []reflector.Item, first bool) []notification {
	var deletes, writes []notification
	kept := make(map[string]struct{}, len(items))
	for _, item := range items {
		old, found := s.Get(item.Key)
		recreated := old.Stamp.UID != item.Stamp.UID && old.Stamp.UID != "" && item.Stamp.UID != ""
		if !found || recreated {
			writes = append(writes, notification{verb: added, key: item.Key, object: item.Object, initial: first})
			continue
		}
		kept[item.Key] = struct{}{}
		if !item.Unchanged {
			writes = append(writes, notification{verb: updated, key: item.Key, old: old.Object, object: item.Object})
		}
	}
	for _, key := range s.store.ListKeys() {
		if _, ok := kept[key]; ok {
			continue
		}
		if old, found := s.store.lookup(key); found {
			deletes = append(deletes, notification{verb: deleted, key: key, object: cache.DeletedFinalStateUnknown{Key: key, Obj: old}})
		}
	}
	slices.SortFunc(deletes, func(a, b notification) int { return cmp.Compare(a.key, b.key) })
	return append(deletes, writes...)
}

func (s *sink) Apply(event reflector.Event) {
	s.changes.Lock()
	defer s.changes.Unlock()

	old, _ := s.store.lookup(event.Item.Key)
	if event.Type == watch.Deleted {
		delete(s.hidden, event.Item.Key)
		s.check(s.store.Delete(event.Item.Object))
	} else {
		s.keepStamp(event.Item)
		s.check(s.store.Update(event.Item.Object))
	}
	s.publish(notificationFor(event, old))
}

func (s *sink) Announce(life []reflector.Event) {
	s.changes.Lock()
	defer s.changes.Unlock()

	var old any
	for _, event := range life {
		s.publish(notificationFor(event, old))
		old = event.Item.Object
	}
}

// notificationFor tells an add from an update by what was there, not by what the
// server calls it.
func notificationFor(event reflector.Event, old any) notification {
	n := notification{verb: added, key: event.Item.Key, object: event.Item.Object}
	switch {
	case event.Type == watch.Deleted:
		n.verb = deleted
	case old != nil:
		n.verb, n.old = updated, old
	}
	return n
}

func (s *sink) publish(notifications ...notification) {
	for _, n := range notifications {
		if n.verb != deleted {
			s.mutations.AddObject(n.object)
		}
	}
	for _, l := range *s.listeners.Load() {
		l.push(s.bound(), notifications)
	}
}

// check logs a failed write. The store fails only to compute a key, which the
// reflector has done once already.
func (s *sink) check(err error) {
	if err != nil {
		utilruntime.HandleErrorWithContext(context.Background(), err, "Failed to write to the store", "type", s.description)
	}
}
