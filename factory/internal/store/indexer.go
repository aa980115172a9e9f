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

	"github.com/safeinformer/safeinformer/internal/object"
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
	i.s.HoldDecoded(readThroughStore)
	obj, found := AtRest{i}.Get(key)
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
	i.s.HoldDecoded(readThroughStore)
	i.s.beginScan()
	defer i.s.endScan()
	return i.s.table.list()
}

func (i *indexer) ListKeys() []string {
	i.s.beginScan()
	defer i.s.endScan()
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

// query calls read with the named index, in a scan.
func query[T any](i *indexer, name string, read func(*index, *table) ([]T, error)) ([]T, error) {
	i.s.beginScan()
	defer i.s.endScan()
	if x := i.find(name); x != nil && x.function != nil {
		return read(x, &i.s.table)
	}
	return nil, fmt.Errorf("Index with name %s does not exist", name) // Programs match client-go's text.
}

func (i *indexer) ByIndex(name, value string) ([]any, error) {
	i.s.HoldDecoded(readThroughStore)
	return query(i, name, func(x *index, t *table) ([]any, error) { return t.objectsOf(x.keys(t, value)), nil })
}

func (i *indexer) Index(name string, obj any) ([]any, error) {
	i.s.HoldDecoded(readThroughStore)
	return query(i, name, func(x *index, t *table) ([]any, error) {
		values, err := func() ([]string, error) {
			i.s.mu.RLock() // As in client-go, no write calls the function meanwhile.
			defer i.s.mu.RUnlock()
			return x.function(obj)
		}()
		if err != nil {
			return nil, err
		}
		if len(values) == 1 {
			return t.objectsOf(x.keys(t, values[0])), nil
		}
		keys := sets.Set[string]{}
		for _, value := range values {
			found, _ := x.keys(t, value)
			for key := range found {
				keys.Insert(key)
			}
		}
		return t.objectsOf(maps.Keys(keys), len(keys)), nil
	})
}

func (i *indexer) IndexKeys(name, value string) ([]string, error) {
	return query(i, name, func(x *index, t *table) ([]string, error) {
		found, count := x.keys(t, value)
		keys := slices.AppendSeq(make([]string, 0, count), found)
		slices.Sort(keys)
		return keys, nil
	})
}

func (i *indexer) ListIndexFuncValues(name string) []string {
	values := []string{}
	_, _ = query(i, name, func(x *index, t *table) ([]string, error) { // An unknown index has no values.
		values = slices.AppendSeq(values, x.values(t))
		return nil, nil
	})
	return values
}

func (i *indexer) Add(obj any) error    { return i.writeOne(cache.TransactionTypeAdd, obj) }
func (i *indexer) Update(obj any) error { return i.writeOne(cache.TransactionTypeUpdate, obj) }
func (i *indexer) Delete(obj any) error { return i.writeOne(cache.TransactionTypeDelete, obj) }
func (*indexer) Resync() error          { return nil }

func (i *indexer) Bookmark(version string) { i.s.note(func() { i.s.setVersionLocked(version) }) }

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

func (i *indexer) itemLocked(obj any, indexed bool) (item object.Record, err error) {
	item = object.Record{Object: obj, Stamp: object.StampOf(obj), ByProgram: true}
	if item.Key, err = keyOf(obj); err == nil && indexed {
		item.Indexed, err = i.s.table.index(item.Key, obj)
	}
	return item, err
}

func (i *indexer) Replace(objects []any, version string) (err error) {
	i.s.write(func() {
		items := make([]object.Record, len(objects))
		for n, obj := range objects {
			if items[n], err = i.itemLocked(obj, true); err != nil {
				return
			}
		}
		for key := range i.s.table.objects {
			i.s.removeLocked(key)
		}
		for _, item := range items {
			i.s.putLocked(i.s.owners.ownerOf(item.Key), item)
		}
		i.s.setVersionLocked(version)
	})
	return err
}
