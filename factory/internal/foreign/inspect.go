package foreign

import (
	"maps"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/internal/peek"
)

// knownFields are those of client-go's informer. Any other may be a setting that we would lose.
var knownFields = sets.New(
	"listerWatcher", "objectType", "objectDescription", "defaultEventHandlerResyncPeriod", "identifier", "informerMetricsProvider",
	"transform", "watchErrorHandler", "shardSelector", "indexer", "processor", "started", "startedLock",
	// A program cannot set these.
	"controller", "synced", "cacheMutationDetector", "resyncCheckPeriod", "clock", "stopped", "blockDeltas", "keyFunc",
)

// clientGoType is that of client-go's informer, a pointer to a struct.
var clientGoType = reflect.TypeOf(cache.NewSharedInformer(nil, nil, 0))

// inspect reads the settings of client-go's informer, which has no getters for them.
func inspect(informer cache.SharedIndexInformer) (*settings, error) {
	v := reflect.ValueOf(informer)
	if !v.IsValid() || v.Type() != clientGoType {
		return nil, errNotPlain
	}
	v = v.Elem()
	for f := range v.Type().Fields() {
		if !knownFields.Has(f.Name) {
			return nil, errUnknown
		}
	}
	s, store := &settings{}, informer.GetIndexer()
	var started, known bool
	whileLocked(v, func() {
		known = read(v, "started", &started) && read(v, "listerWatcher", &s.source) && read(v, "objectType", &s.example) &&
			read(v, "objectDescription", &s.options.ObjectDescription) && read(v, "defaultEventHandlerResyncPeriod", &s.options.ResyncPeriod) &&
			read(v, "identifier", &s.options.Identifier) && read(v, "informerMetricsProvider", &s.options.InformerMetricsProvider) &&
			read(v, "transform", &s.transform) && read(v, "watchErrorHandler", &s.onError) &&
			(!v.FieldByName("shardSelector").IsValid() || read[sharding.Selector](v, "shardSelector", &s.shard)) &&
			peek.Field[cache.Indexer](v, "indexer") != nil && reflect.TypeOf(store).Kind() == reflect.Pointer &&
			(started || readHandlers(v, &s.handlers))
		s.options.Indexers = maps.Clone(store.GetIndexers())
	})
	switch {
	case !known:
		return nil, errUnknown
	case started:
		return nil, errStarted
	}
	s.objects = store.List()
	return s, nil
}

func readHandlers(informer reflect.Value, into *[]handler) bool {
	processor := reflect.Indirect(informer.FieldByName("processor"))
	if processor.Kind() != reflect.Struct || processor.FieldByName("listeners").Kind() != reflect.Map {
		return false
	}
	for listener := range processor.FieldByName("listeners").Seq() {
		h := handler{options: cache.HandlerOptions{Logger: new(klog.Logger), ResyncPeriod: new(time.Duration)}}
		listener = reflect.Indirect(listener)
		if !read(listener, "handler", &h.ResourceEventHandler) || !read(listener, "logger", h.options.Logger) ||
			!read(listener, "requestedResyncPeriod", h.options.ResyncPeriod) {
			return false
		}
		*into = append(*into, h)
	}
	return true
}

// errorHandlerOf returns that of client-go's informer, also through wrappers that embed it. It is nil if none is set.
func errorHandlerOf(informer cache.SharedIndexInformer) (found cache.WatchErrorHandlerWithContext, known bool) {
	v := reflect.ValueOf(informer)
	// The bound ends a cycle of embedded pointers.
	for range 32 {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			break
		}
		if v.Type() == clientGoType.Elem() {
			whileLocked(v, func() { known = read(v, "watchErrorHandler", &found) })
			break
		}
		v = embeddedInformer(v)
	}
	return found, known
}

// embeddedInformer returns the zero Value if the struct has no such field.
func embeddedInformer(wrapper reflect.Value) (found reflect.Value) {
	if f, ok := wrapper.Type().FieldByName("SharedIndexInformer"); ok {
		found, _ = wrapper.FieldByIndexErr(f.Index)
	}
	return found
}

// whileLocked holds the lock that the informer's setters take. It does not call look if there is none.
func whileLocked(informer reflect.Value, look func()) {
	if lock := peek.Field[sync.Mutex](informer, "startedLock"); lock != nil {
		lock.Lock()
		defer lock.Unlock()
		look()
	}
}

func read[T any](owner reflect.Value, name string, into *T) bool {
	found := peek.Field[T](owner, name)
	if found != nil {
		*into = *found
	}
	return found != nil
}
