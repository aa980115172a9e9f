package store

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// index has the keys of objects by the values that its function gives for them.
type index struct {
	id       int64
	name     string
	function cache.IndexFunc
	keys     map[string]sets.Set[string]
	// byNamespace says that the function is client-go's index by namespace.
	byNamespace bool
}

var lastIndexID atomic.Int64

func newIndex(name string, function cache.IndexFunc) *index {
	byNamespace := reflect.ValueOf(function).Pointer() == reflect.ValueOf(cache.MetaNamespaceIndexFunc).Pointer()
	return &index{id: lastIndexID.Add(1), name: name, function: function, keys: map[string]sets.Set[string]{}, byNamespace: byNamespace}
}

// canFail is false for the index by namespace, which takes any object that has a key.
func (x *index) canFail() bool { return !x.byNamespace }

// ignores reports whether an update is known to move nothing. That saves two calls of the
// function, and what they allocate.
func (x *index) ignores(old, current any) bool {
	if !x.byNamespace {
		return false
	}
	before, oldOK := old.(metav1.Object)
	after, currentOK := current.(metav1.Object)
	return oldOK && currentOK && before.GetNamespace() == after.GetNamespace()
}

// move takes a key from some values to others.
func (x *index) move(key string, before, after []string) {
	// As in client-go v0.37, more values are written again, in case the function has changed its mind.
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

func (x *index) valuesOf(key string, obj any) ([]string, error) {
	values, err := x.function(obj)
	if err != nil {
		return nil, fmt.Errorf("index %s by %q: %w", key, x.name, err)
	}
	return values, nil
}

// valuesOrNone is for an object, or nil, that it is too late to refuse.
func (x *index) valuesOrNone(key string, obj any) []string {
	if obj == nil {
		return nil
	}
	values, err := x.valuesOf(key, obj)
	if err != nil {
		utilruntime.HandleErrorWithContext(context.Background(), err, "An index lacks an object, or is out of date for it")
	}
	return values
}

// valuesOfItem calls the function only if the item was made before the index.
func (x *index) valuesOfItem(item listwatch.Item) []string {
	for _, indexed := range item.Indexed {
		if indexed.Index == x.id {
			return indexed.Values
		}
	}
	return x.valuesOrNone(item.Key, item.Object)
}
