package store

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/features"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Indexer returns the store as client-go's listers and the program see it. Writes
// through it notify nobody.
func (s *Store) Indexer() cache.Indexer { return s.shared }

type indexer struct {
	s *Store
	// own are the indexes that were added through this indexer. The slice is replaced under the store's lock.
	own atomic.Pointer[[]*index]
	// detached says that the table no longer has them. The store's lock guards it.
	detached bool
}

var _ cache.TransactionStore = (*indexer)(nil)

func newIndexer(s *Store) *indexer {
	i := &indexer{s: s}
	i.own.Store(new([]*index))
	return i
}

func (i *indexer) GetByKey(key string) (any, bool, error) {
	i.s.mu.RLock()
	defer i.s.mu.RUnlock()
	obj, found := i.s.table.objects[key]
	return obj, found, nil
}

func (i *indexer) Get(obj any) (any, bool, error) {
	key, err := keyOf(obj)
	if err != nil {
		return nil, false, err
	}
	return i.GetByKey(key)
}

func keyOf(obj any) (string, error) {
	key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj)
	if err != nil {
		return "", cache.KeyError{Obj: obj, Err: err}
	}
	return key, nil
}

func (i *indexer) List() []any {
	i.s.mu.RLock()
	defer i.s.mu.RUnlock()
	return slices.AppendSeq(make([]any, 0, len(i.s.table.objects)), maps.Values(i.s.table.objects))
}

func (i *indexer) ListKeys() []string {
	i.s.mu.RLock()
	defer i.s.mu.RUnlock()
	return slices.AppendSeq(make([]string, 0, len(i.s.table.objects)), maps.Keys(i.s.table.objects))
}

// LastStoreSyncResourceVersion is empty if several streams serve, since each has its own.
func (i *indexer) LastStoreSyncResourceVersion() string {
	i.s.mu.RLock()
	defer i.s.mu.RUnlock()
	if len(i.s.owners.serving) > 1 || !features.FeatureGates().Enabled(features.AtomicFIFO) {
		return ""
	}
	return i.s.version
}

// query calls read with the named index, under the lock.
func query[T any](i *indexer, name string, read func(*index) ([]T, error)) ([]T, error) {
	i.s.mu.RLock()
	defer i.s.mu.RUnlock()
	if x := i.find(name); x != nil && x.function != nil {
		return read(x)
	}
	return nil, fmt.Errorf("Index with name %s does not exist", name) // Programs match client-go's text.
}

func (i *indexer) objectsLocked(keys sets.Set[string]) []any {
	objects := make([]any, 0, len(keys))
	for key := range keys {
		// A key outlives its object if the index function has changed its mind.
		if obj, found := i.s.table.objects[key]; found {
			objects = append(objects, obj)
		}
	}
	return objects
}

func (i *indexer) ByIndex(name, value string) ([]any, error) {
	return query(i, name, func(x *index) ([]any, error) { return i.objectsLocked(x.keys[value]), nil })
}

func (i *indexer) Index(name string, obj any) ([]any, error) {
	return query(i, name, func(x *index) ([]any, error) {
		values, err := x.function(obj)
		if err != nil {
			return nil, err
		}
		if len(values) == 1 {
			return i.objectsLocked(x.keys[values[0]]), nil
		}
		keys := sets.Set[string]{}
		for _, value := range values {
			maps.Copy(keys, x.keys[value])
		}
		return i.objectsLocked(keys), nil
	})
}

func (i *indexer) IndexKeys(name, value string) ([]string, error) {
	return query(i, name, func(x *index) ([]string, error) { return sets.List(x.keys[value]), nil })
}

func (i *indexer) ListIndexFuncValues(name string) []string {
	values := []string{}
	_, _ = query(i, name, func(x *index) ([]string, error) { // An unknown index has no values.
		values = slices.AppendSeq(values, maps.Keys(x.keys))
		return nil, nil
	})
	return values
}

func (i *indexer) Add(obj any) error    { return i.writeOne(cache.TransactionTypeAdd, obj) }
func (i *indexer) Update(obj any) error { return i.writeOne(cache.TransactionTypeUpdate, obj) }
func (i *indexer) Delete(obj any) error { return i.writeOne(cache.TransactionTypeDelete, obj) }
func (*indexer) Resync() error          { return nil }

func (i *indexer) Bookmark(version string) { i.s.write(func() { i.s.setVersionLocked(version) }) }

func (i *indexer) writeOne(kind cache.TransactionType, obj any) error {
	if failure := i.Transaction(cache.Transaction{Type: kind, Object: obj}); failure != nil {
		return failure.Errors[0]
	}
	return nil
}

// Transaction makes, in one step, those of the changes whose objects have keys, and can be indexed.
func (i *indexer) Transaction(changes ...cache.Transaction) *cache.TransactionError {
	outcome := cache.TransactionError{TotalTransactions: len(changes)}
	i.s.write(func() {
		for n, change := range changes {
			item, err := i.itemLocked(change.Object, change.Type != cache.TransactionTypeDelete)
			if err != nil {
				outcome.Errors = append(outcome.Errors, err)
				continue
			}
			outcome.SuccessfulIndices = append(outcome.SuccessfulIndices, n)
			if change.Type == cache.TransactionTypeDelete {
				i.s.removeLocked(item.Key)
			} else {
				i.s.putLocked(i.s.owners.ownerOf(item.Key), item)
			}
			if metadata, err := meta.Accessor(change.Object); err == nil {
				i.s.setVersionLocked(metadata.GetResourceVersion())
			}
		}
	})
	if len(outcome.Errors) == 0 {
		return nil
	}
	return &outcome
}

func (i *indexer) itemLocked(obj any, indexed bool) (item listwatch.Item, err error) {
	item = listwatch.Item{Object: obj, Stamp: listwatch.StampOf(obj), ByProgram: true}
	if item.Key, err = keyOf(obj); err == nil && indexed {
		item.Indexed, err = i.s.table.index(item.Key, obj)
	}
	return item, err
}

func (i *indexer) Replace(objects []any, version string) (err error) {
	i.s.write(func() {
		items := make([]listwatch.Item, len(objects))
		for n, obj := range objects {
			if items[n], err = i.itemLocked(obj, true); err != nil {
				return
			}
		}
		for key := range i.s.table.objects {
			i.s.owners.release(key)
		}
		i.s.table.clear()
		for _, item := range items {
			i.s.putLocked(i.s.owners.ownerOf(item.Key), item)
		}
		i.s.setVersionLocked(version)
	})
	return err
}
