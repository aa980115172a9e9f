package reflector

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Stamp names one state of one object, as the server sent it and before any
// transform.
type Stamp struct {
	UID     types.UID
	Version string
}

// Item is an object that is ready to be stored.
type Item struct {
	// Key is "namespace/name" or "name", taken after the transform.
	Key string
	// Object is what the transform returned, which may be of any type.
	Object any
	Stamp  Stamp
	// Unchanged marks an item of a list that the sink already holds. Object is
	// then the sink's own.
	Unchanged bool
}

// Event is a change to one object: watch.Added, watch.Modified or watch.Deleted.
type Event struct {
	Type watch.EventType
	Item Item
}

// Sink is the store that a [Reflector] fills. A method that writes is never
// called at the same time as any other. None may call back into Run or
// WaitForFresh.
type Sink interface {
	// Get returns the stored item. Before the first Replace it must hide what is
	// not to count as unchanged.
	Get(key string) (Item, bool)
	// Keys returns the keys of all stored items.
	Keys() []string

	// Replace swaps the contents for a whole list, which has no key twice.
	Replace(items []Item, version string)
	// Apply stores one change.
	Apply(Event)
	// Announce tells of an object that came and went before the state that the
	// store already holds: an add, any updates, and a delete. The store must not
	// change.
	Announce(life []Event)
	// Bookmark says that the store is also correct at version, which may be the one
	// that it has.
	Bookmark(version string)
}

// Same reports whether two items have the same stamp and contents. The stamp
// alone proves nothing after a restore, or on a fake.
func (i Item) Same(other Item) bool { return i.unwrap().Same(other.unwrap()) }

func (i Item) unwrap() listwatch.Item {
	return listwatch.Item{Key: i.Key, Object: i.Object, Stamp: listwatch.Stamp(i.Stamp), Unchanged: i.Unchanged}
}
