package store

import (
	"iter"
	"maps"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/object"
)

// table is the objects by key, with their stamps and indexes. The program may edit a stored object,
// so the table never asks one for its stamp, or for the values under which it is indexed.
type table struct {
	objects map[string]any
	// stamps has them by the namespace in their keys, which makes it the index by namespace too.
	stamps map[string]map[string]packedStamp
	// misfiled says that some object has had another namespace than its key seemed to name.
	misfiled bool
	// byProgram has the keys that the program wrote last.
	byProgram sets.Set[string]
	indexes   []*index
	labels    labelIndexes

	// These can be read with no lock. While mayBeEncoded is false, no object is encoded.
	mayBeEncoded atomic.Bool
	encoded      compact.Tally
}

func (t *table) get(key string) (object.Record, bool) {
	stamp, found := t.stamps[namespaceOf(key)][key]
	if !found {
		return object.Record{}, false
	}
	return object.Record{Key: key, Object: t.objects[key], Stamp: stamp.unpack(), ByProgram: t.byProgram.Has(key)}, true
}

func (t *table) list() []any {
	return slices.AppendSeq(make([]any, 0, len(t.objects)), maps.Values(t.objects))
}

// objectsOf returns those of the keys that are stored. The index of a view that has ended has others too.
func (t *table) objectsOf(keys iter.Seq[string], count int) []any {
	objects := make([]any, 0, count)
	for key := range keys {
		if obj, found := t.objects[key]; found {
			objects = append(objects, obj)
		}
	}
	return objects
}

// change is an item to store or, if that has no object, a key to remove.
type change struct {
	object.Record
	// labels are the object's, if there is an index of any label.
	labels labels.Labels
}

func (t *table) changeTo(item object.Record) change {
	if !t.mayBeEncoded.Load() {
		item.Object = compact.Decoded(item.Object) // It was on its way when the encoder stopped.
	}
	if len(t.labels) == 0 || item.Object == nil {
		return change{Record: item}
	}
	return change{item, labelsOf(item.Object)}
}

func (t *table) put(item object.Record) { t.set(t.changeTo(item)) }

func (t *table) set(c change) {
	item := c.Record
	if item.Object == nil {
		t.remove(item.Key)
		return
	}
	namespace := namespaceOf(item.Key)
	if own, ok := namespaceOfObject(item.Object); ok && !t.misfiled && own != namespace {
		t.misfiled = true
		for _, x := range t.indexes {
			if x.filing == nil {
				_ = x.fill(t, nil) // The index by namespace leaves out an object that has no metadata.
			}
		}
	}
	if t.stamps[namespace] == nil {
		t.stamps[namespace] = map[string]packedStamp{}
	}
	if t.mayBeEncoded.Load() {
		t.encoded.Add(item.Object)
		t.encoded.Remove(t.objects[item.Key])
	}
	t.objects[item.Key], t.stamps[namespace][item.Key] = item.Object, pack(item.Stamp)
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
	t.labels.put(item.Key, c.labels)
}

// namespaceOfObject returns false for an object that has no metadata.
func namespaceOfObject(obj any) (string, bool) {
	if encoded, ok := obj.(*compact.Object); ok {
		return encoded.Namespace(), true
	}
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return "", false
	}
	return metadata.GetNamespace(), true
}

func (t *table) remove(key string) {
	namespace := namespaceOf(key)
	if delete(t.stamps[namespace], key); len(t.stamps[namespace]) == 0 {
		delete(t.stamps, namespace)
	}
	if t.mayBeEncoded.Load() {
		t.encoded.Remove(t.objects[key])
	}
	delete(t.objects, key)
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

// detached returns a change that a reader's goroutine can make later, when the program has the object:
// it takes no call of an index function, and no look at the object's labels.
func (t *table) detached(item object.Record) change {
	var indexed []object.IndexValues
	for _, x := range t.indexes {
		if x.filing != nil && item.Object != nil {
			indexed = append(indexed, object.IndexValues{Index: x.id, Values: x.valuesOfItem(item)})
		}
	}
	c := t.changeTo(item)
	c.Indexed, c.Decoded = indexed, nil
	if set, editable := c.labels.(labels.Set); editable {
		c.labels = maps.Clone(set)
	}
	return c
}

// addIndexes adds none if any of them fails on an object.
func (t *table) addIndexes(indexers cache.Indexers, known encodedValues) (added []*index, _ error) {
	for name, function := range indexers {
		x := newIndex(name, function)
		if !x.byNamespace || t.misfiled {
			if err := x.fill(t, known[name]); err != nil {
				return nil, err
			}
		}
		added = append(added, x)
	}
	t.indexes = append(t.indexes, added...)
	return added, nil
}
