package listwatch

import (
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/object"
)

// Event is a change to one object: watch.Added, watch.Modified or watch.Deleted.
type Event struct {
	Type watch.EventType
	Item object.Record
	// More hints that the source has begun to send another event. The sink may put off
	// work that is cheaper in batches, but must not count on another call.
	More bool
	// StandIn marks the delete of an object that is bad, or not kept. The item has its last good version.
	StandIn bool
	// LeftScope marks the delete of an object that still exists, and is no longer kept.
	// The item has the stored object.
	LeftScope bool
}

// Sink is the store that a loop fills. A method that writes is never called at the
// same time as any other. None may call back into Run or WaitForFresh.
type Sink interface {
	// Get returns the stored item. Before the first Replace it must hide what is
	// not to count as unchanged.
	Get(key string) (object.Record, bool)
	// Keys returns the keys of all stored items.
	Keys() []string

	// Replace swaps the contents for a whole list, which is the sink's from then on.
	Replace(*List)
	// Apply stores one change.
	Apply(Event)
	// SetAside tells of a change to a bad object. The item has a key and a stamp, and
	// no object. The contents stay as they are.
	SetAside(Event)
	// Reject tells of a change to an object that the sink lacks, and that the filter keeps out.
	Reject(Event)
	// NotFound says that an optional resource is not there, or an optional namespace is refused.
	// The contents stay as they are, and the next write is a Replace.
	NotFound()
	// Announce tells of an object that came and went before the state that the
	// store already holds: an add, any updates, and a delete. The store must not
	// change.
	Announce(life []Event)
	// Bookmark says that the store is also correct at version, which may be the one
	// that it has. It ends a burst.
	Bookmark(version string)
}
