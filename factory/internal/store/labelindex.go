package store

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
)

// maxLabelIndexes bounds the memory, and the time of each write, that selectors can cost.
// Their labels may come from a cluster's users, as those of a Service do.
const maxLabelIndexes = 16

// labelIndex has the keys of objects by their value of one label.
type labelIndex struct {
	keys map[string]sets.Set[string]
	// values says where each key is filed. The object cannot be asked, since the program
	// may have edited its labels.
	values map[string]string
}

func (x labelIndex) put(key, value string) {
	if old, filed := x.values[key]; filed && old == value {
		return
	}
	x.remove(key)
	if x.keys[value] == nil {
		x.keys[value] = sets.Set[string]{}
	}
	x.keys[value].Insert(key)
	x.values[key] = value
}

func (x labelIndex) remove(key string) {
	value, filed := x.values[key]
	if !filed {
		return
	}
	delete(x.values, key)
	if x.keys[value].Delete(key).Len() == 0 {
		delete(x.keys, value)
	}
}

// labelIndexes has an index for each label that selectors have used. None is ever dropped:
// building one costs more than a scan, so labels that took turns would be slower than with none.
type labelIndexes map[string]labelIndex

// canAdd reports whether label has no index, and there is room for one.
func (all labelIndexes) canAdd(label string) bool {
	_, found := all[label]
	return !found && len(all) < maxLabelIndexes
}

func (all labelIndexes) add(label string, objects map[string]any) {
	x := labelIndex{keys: map[string]sets.Set[string]{}, values: map[string]string{}}
	for key, obj := range objects {
		if value, found := labelsOf(obj)[label]; found {
			x.put(key, value)
		}
	}
	all[label] = x
}

func (all labelIndexes) put(key string, obj any) {
	if len(all) == 0 {
		return
	}
	set := labelsOf(obj)
	for label, x := range all {
		if value, found := set[label]; found {
			x.put(key, value)
		} else {
			x.remove(key)
		}
	}
}

func (all labelIndexes) remove(key string) {
	for _, x := range all {
		x.remove(key)
	}
}

func (all labelIndexes) clear() {
	for _, x := range all {
		clear(x.keys)
		clear(x.values)
	}
}

func labelsOf(obj any) map[string]string {
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return nil
	}
	return metadata.GetLabels()
}
