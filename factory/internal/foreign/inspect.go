package foreign

import (
	"reflect"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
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

	listenersLock *sync.RWMutex
	listeners     reflect.Value // a map, which does change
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
				read(v, "transform", &found.transform) && read(v, "watchErrorHandler", &found.onError) && found.findListeners(v)
			break
		}
		v = v.FieldByName("SharedIndexInformer")
	}
	return found
}

func (i *insides) findListeners(informer reflect.Value) bool {
	processor := reflect.Indirect(informer.FieldByName("processor"))
	if processor.Kind() != reflect.Struct {
		return false
	}
	i.listenersLock, i.listeners = addressOf[sync.RWMutex](processor, "listenersLock"), processor.FieldByName("listeners")
	return i.listenersLock != nil && i.listeners.Kind() == reflect.Map
}

// addressOf returns nil unless owner has such a field.
func addressOf[T any](owner reflect.Value, name string) *T {
	field := owner.FieldByName(name)
	if !field.CanAddr() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}

func read[T any](owner reflect.Value, name string, into *T) bool {
	field := addressOf[T](owner, name)
	if field != nil {
		*into = *field
	}
	return field != nil
}

// handlers returns how many the informer has, or 0 if that is not known. It must not be
// called once the informer is stopping, when client-go holds the lock for its handlers' sake.
func (i insides) handlers() int {
	if !i.known {
		return 0
	}
	i.listenersLock.RLock()
	defer i.listenersLock.RUnlock()
	return i.listeners.Len()
}

// storeAddress returns 0 if the informer's store has none.
func storeAddress(informer cache.SharedIndexInformer) uintptr {
	if store := reflect.ValueOf(informer.GetIndexer()); store.Kind() == reflect.Pointer {
		return store.Pointer()
	}
	return 0
}
