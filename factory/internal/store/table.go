package store

import (
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/object"
)

// table is the entries by key, and their indexes. The program may edit a stored object, so the
// table never asks one for its stamp, or for the values under which it is indexed.
type table struct {
	// entries has them by the namespace in their keys, which makes it the index by namespace too.
	entries map[string]map[string]entry
	count   int
	// misfiled says that some object has had another namespace than its key seemed to name.
	misfiled bool
	// byProgram has the keys that the program wrote last.
	byProgram sets.Set[string]
	indexes   []*index
	labels    labelIndexes
}

func (t *table) object(key string) (any, bool) {
	e, found := t.entries[namespaceOf(key)][key]
	return e.object, found
}

func (t *table) get(key string) (object.Record, bool) {
	e, found := t.entries[namespaceOf(key)][key]
	if !found {
		return object.Record{}, false
	}
	return object.Record{Key: key, Object: e.object, Stamp: e.stamp(), ByProgram: t.byProgram.Has(key)}, true
}

// all yields each key with its object.
func (t *table) all(yield func(string, any) bool) {
	for _, entries := range t.entries {
		for key, e := range entries {
			if !yield(key, e.object) {
				return
			}
		}
	}
}

// appendObjects appends those of one namespace.
func (t *table) appendObjects(objects []any, namespace string) []any {
	for _, e := range t.entries[namespace] {
		objects = append(objects, e.object)
	}
	return objects
}

func (t *table) list() []any {
	objects := make([]any, 0, t.count)
	for namespace := range t.entries {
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
func (t *table) set(item object.Record) {
	if item.Object == nil {
		t.remove(item.Key)
	} else {
		t.put(item)
	}
}

func (t *table) put(item object.Record) {
	namespace := namespaceOf(item.Key)
	if obj, ok := item.Object.(metav1.Object); ok && !t.misfiled && obj.GetNamespace() != namespace {
		t.misfiled = true
		for _, x := range t.indexes {
			if x.filing == nil {
				_ = x.fill(t) // The index by namespace leaves out an object that has no metadata.
			}
		}
	}
	entries := t.entries[namespace]
	if entries == nil {
		entries = map[string]entry{}
		t.entries[namespace] = entries
	}
	t.count -= len(entries)
	entries[item.Key] = newEntry(item)
	t.count += len(entries)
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
	entries := t.entries[namespaceOf(key)]
	t.count -= len(entries)
	delete(entries, key)
	if t.count += len(entries); len(entries) == 0 {
		delete(t.entries, namespaceOf(key))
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
func (t *table) index(key string, obj any) (indexed []object.IndexValues, err error) {
	indexed = make([]object.IndexValues, len(t.indexes))
	for n, x := range t.indexes {
		indexed[n].Index = x.id
		if indexed[n].Values, err = x.valuesOf(key, obj); err != nil {
			return nil, err
		}
	}
	return indexed, nil
}

// indexed returns an item that can be put with no call of an index function.
func (t *table) indexed(item object.Record) object.Record {
	var indexed []object.IndexValues
	for _, x := range t.indexes {
		if x.filing != nil && item.Object != nil {
			indexed = append(indexed, object.IndexValues{Index: x.id, Values: x.valuesOfItem(item)})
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
