package shared

import (
	"context"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/stock"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// contents writes to the store, and knows what its objects no longer tell. The
// informer's changes guards it.
type contents struct {
	store *store
	// hidden has the stamps that a transform removed or changed. Any other stored
	// object carries its own, which saves an entry for each.
	hidden map[string]listwatch.Stamp
	// strays has the namespace of the feed that brought an object, where a transform
	// has moved it to another.
	strays map[string]string
	// count can be read while an index function holds the store's lock.
	count atomic.Int64
}

func (c *contents) get(key string) (listwatch.Item, bool) {
	obj, found := c.store.lookup(key)
	if !found {
		return listwatch.Item{}, false
	}
	stamp, hidden := c.hidden[key]
	if !hidden {
		stamp = stock.VisibleStamp(obj)
	}
	return listwatch.Item{Key: key, Object: obj, Stamp: stamp}, true
}

func (c *contents) belongsTo(f *feed, key string) bool {
	if namespace, stray := c.strays[key]; stray {
		return f.namespace == "" || f.namespace == namespace
	}
	return f.covers(key)
}

func (c *contents) note(f *feed, item listwatch.Item) {
	c.forget(item.Key)
	if stock.VisibleStamp(item.Object) != item.Stamp {
		c.hidden[item.Key] = item.Stamp
	}
	if !f.covers(item.Key) {
		c.strays[item.Key] = f.namespace
	}
}

func (c *contents) forget(key string) {
	delete(c.hidden, key)
	delete(c.strays, key)
}

// apply stores one change, and returns the object that was there, or nil.
func (c *contents) apply(f *feed, event listwatch.Event) any {
	old, found := c.store.lookup(event.Item.Key)
	write := c.store.Update
	if event.Type == watch.Deleted {
		write = c.store.Delete
		c.forget(event.Item.Key)
		if found {
			c.count.Add(-1)
		}
	} else {
		c.note(f, event.Item)
		if !found {
			c.count.Add(1)
		}
	}
	c.store.measure(func() { checkWrite(write(event.Item.Object)) })
	return old
}

// fill writes to an empty store.
func (c *contents) fill(adds []notification, version string) {
	objects := make([]any, len(adds))
	for n, add := range adds {
		objects[n] = add.object
	}
	c.store.measure(func() { checkWrite(c.store.Replace(objects, version)) })
}

// amend makes all the changes in one step.
func (c *contents) amend(removed []string, writes []notification, version string) {
	steps := make([]cache.Transaction, 0, len(removed)+len(writes)+1)
	for _, key := range removed {
		steps = append(steps, cache.Transaction{Type: cache.TransactionTypeDelete, Object: cache.ExplicitKey(key)})
	}
	for _, write := range writes {
		steps = append(steps, cache.Transaction{Type: cache.TransactionTypeUpdate, Object: write.object})
	}
	// The store takes its version from the last object. No real one has this name.
	steps = append(steps, cache.Transaction{Type: cache.TransactionTypeDelete, Object: &metav1.ObjectMeta{Name: "//", ResourceVersion: version}})
	c.store.measure(func() {
		if err := c.store.Transaction(steps...); err != nil {
			checkWrite(err)
		}
	})
}

// checkWrite logs a failed write. The store fails only to compute a key, which the
// reflector has done once already.
func checkWrite(err error) {
	if err != nil {
		utilruntime.HandleErrorWithContext(context.Background(), err, "Failed to write to an informer's store")
	}
}
