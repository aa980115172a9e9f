package store

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// index has the keys of objects by the values that its function gives for them.
type index struct {
	name     string
	function cache.IndexFunc
	keys     map[string]sets.Set[string]
}

// update moves a key from the values of one object to those of another. Either may be nil.
func (x *index) update(key string, old, current any) {
	before, after := x.valuesOf(key, old), x.valuesOf(key, current)
	// As in client-go, more values are written again, in case the function has changed its mind.
	if len(after) <= 1 && slices.Equal(before, after) {
		return
	}
	for _, value := range before {
		if x.keys[value].Delete(key).Len() == 0 {
			delete(x.keys, value)
		}
	}
	for _, value := range after {
		if x.keys[value] == nil {
			x.keys[value] = sets.Set[string]{}
		}
		x.keys[value].Insert(key)
	}
}

// valuesOf panics if the function fails, as client-go's indexer does.
func (x *index) valuesOf(key string, obj any) []string {
	if obj == nil {
		return nil
	}
	values, err := x.function(obj)
	if err != nil {
		panic(fmt.Errorf("unable to calculate an index entry for key %q on index %q: %w", key, x.name, err))
	}
	return values
}
