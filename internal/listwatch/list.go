package listwatch

import (
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/safeinformer/safeinformer/internal/object"
)

// List is a whole collection at one version, with no key twice.
type List struct {
	Version string
	// SetAside has the stamps of the bad objects in the collection. The list holds the
	// last good version of each, if there is one.
	SetAside map[string]object.Stamp
	// Rejected has the UIDs of the objects that the filter keeps out.
	Rejected map[string]types.UID

	items    []object.Record
	position map[string]int // in items, by key
}

// NewList returns an empty list with room for size items.
func NewList(size int) *List {
	return &List{SetAside: map[string]object.Stamp{}, Rejected: map[string]types.UID{}, items: make([]object.Record, 0, size), position: make(map[string]int, size)}
}

// Items returns the list's own slice. It is in the order of arrival, unless an item
// has been removed.
func (l *List) Items() []object.Record { return l.items }

// Keys returns the keys of the items, in any order.
func (l *List) Keys() iter.Seq[string] { return maps.Keys(l.position) }

// Get returns the item that has the key.
func (l *List) Get(key string) (object.Record, bool) {
	at, found := l.position[key]
	if !found {
		return object.Record{}, false
	}
	return l.items[at], true
}

// Put adds an item, or replaces the one that has its key.
func (l *List) Put(item object.Record) {
	item.Decoded = nil // A list of those would take the memory that encoding saves.
	if at, found := l.position[item.Key]; found {
		l.items[at] = item
		return
	}
	l.append(item)
}

func (l *List) append(item object.Record) {
	l.position[item.Key] = len(l.items)
	l.items = append(l.items, item)
}

// Remove takes out the item that has the key, if there is one.
func (l *List) Remove(key string) {
	at, found := l.position[key]
	if !found {
		return
	}
	last := len(l.items) - 1
	l.items[at] = l.items[last]
	l.position[l.items[at].Key] = at
	l.items = slices.Delete(l.items, last, last+1)
	delete(l.position, key)
}
