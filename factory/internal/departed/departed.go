// Package departed remembers which objects left a cache because of a reload.
//
// Handlers expect a tombstone to be exactly a cache.DeletedFinalStateUnknown, and
// the object inside to be the one that was stored, so neither has room for a
// flag. The mark is kept here instead, for as long as the object lives.
package departed

import (
	"reflect"
	"runtime"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/api/meta"
)

var marks sync.Map // of weak.Pointer[byte]

// Mark notes that obj has left the scope.
func Mark(obj any) {
	if at := address(obj); at != nil {
		key := weak.Make(at)
		marks.Store(key, struct{}{})
		runtime.AddCleanup(at, func(key weak.Pointer[byte]) { marks.Delete(key) }, key)
	}
}

// Is reports whether obj was marked.
func Is(obj any) bool {
	at := address(obj)
	if at == nil {
		return false
	}
	_, marked := marks.Load(weak.Make(at))
	return marked
}

// address identifies an object. One that a transform made need not be a pointer,
// but then it leads to its metadata by one.
func address(obj any) *byte {
	v := reflect.ValueOf(obj)
	if v.Kind() != reflect.Pointer {
		metadata, _ := meta.Accessor(obj)
		v = reflect.ValueOf(metadata)
	}
	if v.Kind() == reflect.Struct {
		v = v.FieldByName("ObjectMeta")
	}
	if v.Kind() != reflect.Pointer || v.Type().Elem().Size() == 0 {
		return nil
	}
	return (*byte)(v.UnsafePointer())
}
