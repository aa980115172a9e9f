package stock

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// insides is what client-go's informer was built with, and has no getter for.
// Nothing writes these once it has started, and we read them before we start it.
type insides struct {
	// known is false if the informer is not client-go v0.37's, or a wrapper that
	// embeds it.
	known     bool
	source    cache.ListerWatcher
	resync    time.Duration
	transform cache.TransformFunc
	onError   cache.WatchErrorHandlerWithContext
}

func inspect(informer cache.SharedIndexInformer) (found insides) {
	v := reflect.ValueOf(informer)
	// The bound ends a cycle of embedded pointers.
	for range 32 {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			break
		}
		if v.Type().PkgPath() == reflect.TypeFor[cache.Indexers]().PkgPath() && v.Type().Name() == "sharedIndexInformer" {
			found.known = read(v, "listerWatcher", &found.source) && read(v, "defaultEventHandlerResyncPeriod", &found.resync) &&
				read(v, "transform", &found.transform) && read(v, "watchErrorHandler", &found.onError)
			break
		}
		v = v.FieldByName("SharedIndexInformer")
	}
	return found
}

func read[T any](owner reflect.Value, name string, into *T) bool {
	field := owner.FieldByName(name)
	if !field.CanAddr() || field.Type() != reflect.TypeFor[T]() {
		return false
	}
	*into = *(*T)(field.Addr().UnsafePointer())
	return true
}

// Resync returns the period that informer was built with, or else otherwise.
func Resync(informer cache.SharedIndexInformer, otherwise time.Duration) time.Duration {
	if found := inspect(informer); found.known {
		return found.resync
	}
	return otherwise
}

// storeAddress returns 0 if the informer's store has none.
func storeAddress(informer cache.SharedIndexInformer) uintptr {
	if store := reflect.ValueOf(informer.GetIndexer()); store.Kind() == reflect.Pointer {
		return store.Pointer()
	}
	return 0
}

// itemOf takes an object or a tombstone from an informer's store, so it has a key.
func itemOf(obj any) listwatch.Item {
	item := listwatch.Item{Object: obj, Stamp: VisibleStamp(obj)}
	item.Key, _ = cache.DeletionHandlingMetaNamespaceKeyFunc(obj)
	return item
}

// VisibleStamp returns the stamp that a stored object still carries, if any.
func VisibleStamp(obj any) listwatch.Stamp {
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return listwatch.Stamp{}
	}
	return listwatch.Stamp{UID: metadata.GetUID(), Version: metadata.GetResourceVersion()}
}

// SamePointer is a == b for stored objects, which need not be comparable.
func SamePointer(a, b any) bool {
	return reflect.ValueOf(a).Kind() == reflect.Pointer && a == b
}
