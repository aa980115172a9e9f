package store

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// table is the objects by key, with their stamps and indexes.
type table struct {
	objects map[string]any
	// hiddenStamps has those that a transform removed or changed. Any other object
	// carries its own, which saves an entry for each.
	hiddenStamps map[string]listwatch.Stamp
	// byProgram has the keys that the program wrote last.
	byProgram sets.Set[string]
	indexes   []*index
	labels    labelIndexes // nil until a selector has required a label
}

func (t *table) get(key string) (listwatch.Item, bool) {
	obj, found := t.objects[key]
	if !found {
		return listwatch.Item{}, false
	}
	stamp, hidden := t.hiddenStamps[key]
	if !hidden {
		stamp = listwatch.StampOf(obj)
	}
	return listwatch.Item{Key: key, Object: obj, Stamp: stamp, ByProgram: t.byProgram.Has(key)}, true
}

// put returns the object that was there, or nil.
func (t *table) put(item listwatch.Item) (old any) {
	old = t.objects[item.Key]
	t.objects[item.Key] = item.Object
	if listwatch.StampOf(item.Object) == item.Stamp {
		delete(t.hiddenStamps, item.Key)
	} else {
		t.hiddenStamps[item.Key] = item.Stamp
	}
	if item.ByProgram {
		t.byProgram.Insert(item.Key)
	} else {
		delete(t.byProgram, item.Key)
	}
	for _, x := range t.indexes {
		if !x.ignores(old, item.Object) {
			x.move(item.Key, x.valuesOrNone(item.Key, old), x.valuesOfItem(item))
		}
	}
	t.labels.put(item.Key, item.Object)
	return old
}

func (t *table) remove(key string) {
	old := t.objects[key]
	delete(t.objects, key)
	delete(t.hiddenStamps, key)
	delete(t.byProgram, key)
	t.labels.remove(key)
	for _, x := range t.indexes {
		x.move(key, x.valuesOrNone(key, old), nil)
	}
}

func (t *table) clear() {
	clear(t.objects)
	clear(t.hiddenStamps)
	clear(t.byProgram)
	t.labels.clear()
	for _, x := range t.indexes {
		clear(x.keys)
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

// addIndexes adds none if any of them fails on an object.
func (t *table) addIndexes(indexers cache.Indexers) (added []*index, _ error) {
	for name, function := range indexers {
		x := newIndex(name, function)
		for key, obj := range t.objects {
			values, err := x.valuesOf(key, obj)
			if err != nil {
				return nil, err
			}
			x.move(key, nil, values)
		}
		added = append(added, x)
	}
	t.indexes = append(t.indexes, added...)
	return added, nil
}
