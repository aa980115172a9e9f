package store

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/safeinformer/safeinformer/internal/compact"
)

// maxLabelIndexes bounds the memory, and the time of each write, that selectors can cost.
// Their labels may come from a cluster's users, as those of a Service do.
const maxLabelIndexes = 16

// labelIndexes has an index for each label that selectors have used. None is ever dropped:
// building one costs more than a scan, so labels that took turns would be slower than with none.
type labelIndexes map[string]*filing

// canAdd reports whether label has no index, and there is room for one.
func (all labelIndexes) canAdd(label string) bool {
	_, found := all[label]
	return !found && len(all) < maxLabelIndexes
}

func (all labelIndexes) add(label string, t *table) {
	all[label] = newFiling()
	for key, obj := range t.objects {
		if value, found := labelsOf(obj).Lookup(label); found {
			all[label].put(key, value)
		}
	}
}

func (all labelIndexes) put(key string, set labels.Labels) {
	for label, x := range all {
		if value, found := set.Lookup(label); found {
			x.put(key, value)
		} else {
			x.put(key)
		}
	}
}

func labelsOf(obj any) labels.Labels {
	if encoded, ok := obj.(*compact.Object); ok {
		return encoded
	}
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return labels.Set(nil)
	}
	return labels.Set(metadata.GetLabels())
}
