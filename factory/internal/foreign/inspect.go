package foreign

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"
)

// insides is what client-go's informer was built with, and has no getter for.
// Nothing writes these once it has started, and we read them before we start it.
type insides struct {
	// known is false if the informer is not client-go's as we know it, or a wrapper that
	// embeds it.
	known     bool
	source    cache.ListerWatcher
	resync    time.Duration
	transform cache.TransformFunc
	onError   cache.WatchErrorHandlerWithContext
	shard     sharding.Selector // from v0.38 on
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
			read(v, "shardSelector", &found.shard)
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

// storeAddress returns 0 if the informer's store has none.
func storeAddress(informer cache.SharedIndexInformer) uintptr {
	if store := reflect.ValueOf(informer.GetIndexer()); store.Kind() == reflect.Pointer {
		return store.Pointer()
	}
	return 0
}
