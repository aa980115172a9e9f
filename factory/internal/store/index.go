package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"sync/atomic"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/object"
)

// index has the keys of objects by the values that its function gives for them.
type index struct {
	id       int64
	name     string
	function cache.IndexFunc
	// byNamespace says that the function is client-go's index by namespace.
	byNamespace bool
	// filing is nil for that index, for as long as the table's stamps can stand in for it.
	filing *filing
}

var lastIndexID atomic.Int64

func newIndex(name string, function cache.IndexFunc) *index {
	byNamespace := reflect.ValueOf(function).Pointer() == reflect.ValueOf(cache.MetaNamespaceIndexFunc).Pointer()
	return &index{id: lastIndexID.Add(1), name: name, function: function, byNamespace: byNamespace}
}

// canFail is false for the index by namespace, which takes any object that has a key.
func (x *index) canFail() bool { return !x.byNamespace }

// fill files the table's objects, and returns the first error of the function. That is not called for known objects.
func (x *index) fill(t *table, known map[*compact.Object][]string) (failure error) {
	x.filing = newFiling()
	for key, obj := range t.objects {
		encoded, _ := obj.(*compact.Object)
		values, found := known[encoded]
		if !found {
			var err error
			values, err = x.valuesOf(key, obj)
			failure = cmp.Or(failure, err)
		}
		x.filing.put(key, values...)
	}
	return failure
}

func (x *index) valuesOf(key string, obj any) ([]string, error) {
	values, err := x.function(compact.Decoded(obj))
	if err != nil {
		return nil, fmt.Errorf("index %s by %q: %w", key, x.name, err)
	}
	return values, nil
}

// valuesOfItem calls the function only if the item was made before the index. It is then too late to refuse it.
func (x *index) valuesOfItem(item object.Record) []string {
	for _, indexed := range item.Indexed {
		if indexed.Index == x.id {
			return indexed.Values
		}
	}
	values, err := x.valuesOf(item.Key, item.Object)
	if err != nil {
		utilruntime.HandleErrorWithContext(context.Background(), err, "An index lacks an object, or is out of date for it")
	}
	return values
}

func (x *index) keys(t *table, value string) (_ iter.Seq[string], count int) {
	if x.filing == nil {
		return maps.Keys(t.stamps[value]), len(t.stamps[value])
	}
	return maps.Keys(x.filing.keys(value)), len(x.filing.keys(value))
}

func (x *index) has(t *table, value, key string) bool {
	if x.filing == nil {
		_, found := t.stamps[value][key]
		return found
	}
	return x.filing.keys(value).Has(key)
}

func (x *index) values(t *table) iter.Seq[string] {
	if x.filing == nil {
		return maps.Keys(t.stamps)
	}
	return maps.Keys(x.filing.buckets)
}
