package store

import (
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// table is the records by key, and their indexes. The program may edit a stored object, so the
// table never asks one for its stamp, or for the values under which it is indexed.
type table struct {
	// records has them by the namespace in their keys, which makes it the index by namespace too.
	records map[string]map[string]record
	count   int
	// misfiled says that some object has had another namespace than its key seemed to name.
	misfiled bool
	// byProgram has the keys that the program wrote last.
	byProgram sets.Set[string]
	indexes   []*index
	labels    labelIndexes
}

func (t *table) object(key string) (any, bool) {
	r, found := t.records[namespaceOf(key)][key]
	return r.object, found
}

func (t *table) get(key string) (listwatch.Item, bool) {
	r, found := t.records[namespaceOf(key)][key]
	if !found {
		return listwatch.Item{}, false
	}
	return listwatch.Item{Key: key, Object: r.object, Stamp: r.stamp(), ByProgram: t.byProgram.Has(key)}, true
}

// all yields each key with its object.
func (t *table) all(yield func(string, any) bool) {
	for _, records := range t.records {
		for key, r := range records {
			if !yield(key, r.object) {
				return
			}
		}
	}
}

// appendObjects appends those of one namespace.
func (t *table) appendObjects(objects []any, namespace string) []any {
	for _, r := range t.records[namespace] {
		objects = append(objects, r.object)
	}
	return objects
}

func (t *table) list() []any {
	objects := make([]any, 0, t.count)
	for namespace := range t.records {
		objects = t.appendObjects(objects, namespace)
	}
	return objects
}

// objectsOf returns those of the keys that are stored. The index of a view that has ended has others too.
func (t *table) objectsOf(keys iter.Seq[string], count int) []any {
	objects := make([]any, 0, count)
	for key := range keys {
		if obj, found := t.object(key); found {
			objects = append(objects, obj)
		}
	}
	return objects
}

// set is put or, for an item with no object, remove.
func (t *table) set(item listwatch.Item) {
	if item.Object == nil {
		t.remove(item.Key)
	} else {
		t.put(item)
	}
}

func (t *table) put(item listwatch.Item) {
	namespace := namespaceOf(item.Key)
	if obj, ok := item.Object.(metav1.Object); ok && !t.misfiled && obj.GetNamespace() != namespace {
		t.misfiled = true
		for _, x := range t.indexes {
			if x.filing == nil {
				_ = x.fill(t) // The index by namespace leaves out an object that has no metadata.
			}
		}
	}
	records := t.records[namespace]
	if records == nil {
		records = map[string]record{}
		t.records[namespace] = records
	}
	t.count -= len(records)
	records[item.Key] = newRecord(item)
	t.count += len(records)
	if item.ByProgram {
		t.byProgram.Insert(item.Key)
	} else {
		delete(t.byProgram, item.Key)
	}
	for _, x := range t.indexes {
		if x.filing != nil {
			x.filing.put(item.Key, x.valuesOfItem(item)...)
		}
	}
	t.labels.put(item.Key, item.Object)
}

func (t *table) remove(key string) {
	records := t.records[namespaceOf(key)]
	t.count -= len(records)
	delete(records, key)
	if t.count += len(records); len(records) == 0 {
		delete(t.records, namespaceOf(key))
	}
	delete(t.byProgram, key)
	for _, x := range t.indexes {
		if x.filing != nil {
			x.filing.put(key)
		}
	}
	for _, x := range t.labels {
		x.put(key)
	}
}

// index returns an object's values for each index.
func (t *table) index(key string, obj any) (indexed []listwatch.IndexValues, err error) {
	indexed = make([]listwatch.IndexValues, len(t.indexes))
	for n, x := range t.indexes {
		indexed[n].Index = x.id
		if indexed[n].Values, err = x.valuesOf(key, obj); err != nil {
			return nil, err
		}
	}
	return indexed, nil
}

// indexed returns an item that can be put with no call of an index function.
func (t *table) indexed(item listwatch.Item) listwatch.Item {
	var indexed []listwatch.IndexValues
	for _, x := range t.indexes {
		if x.filing != nil && item.Object != nil {
			indexed = append(indexed, listwatch.IndexValues{Index: x.id, Values: x.valuesOfItem(item)})
		}
	}
	item.Indexed = indexed
	return item
}

// addIndexes adds none if any of them fails on an object.
func (t *table) addIndexes(indexers cache.Indexers) (added []*index, _ error) {
	for name, function := range indexers {
		x := newIndex(name, function)
		if !x.byNamespace || t.misfiled {
			if err := x.fill(t); err != nil {
				return nil, err
			}
		}
		added = append(added, x)
	}
	t.indexes = append(t.indexes, added...)
	return added, nil
}
