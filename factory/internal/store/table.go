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
	indexes      []*index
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
	return listwatch.Item{Key: key, Object: obj, Stamp: stamp}, true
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
	for _, x := range t.indexes {
		x.update(item.Key, old, item.Object)
	}
	return old
}

func (t *table) remove(key string) {
	old := t.objects[key]
	delete(t.objects, key)
	delete(t.hiddenStamps, key)
	for _, x := range t.indexes {
		x.update(key, old, nil)
	}
}

func (t *table) clear() {
	clear(t.objects)
	clear(t.hiddenStamps)
	for _, x := range t.indexes {
		clear(x.keys)
	}
}

func (t *table) addIndexes(indexers cache.Indexers) {
	for name, function := range indexers {
		x := &index{name: name, function: function, keys: map[string]sets.Set[string]{}}
		t.indexes = append(t.indexes, x)
		for key, obj := range t.objects {
			x.update(key, nil, obj)
		}
	}
}
