// Package leftscope remembers which deletes were caused by a reload.
//
// Handlers expect a tombstone to be exactly a cache.DeletedFinalStateUnknown, and
// the object inside to be the one that was stored, so neither has room for a
// flag. The delete's object is marked here instead, for as long as it lives. A marked
// object is never stored again, so a mark belongs to that one delete.
package leftscope

import (
	"errors"
	"reflect"
	"runtime"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/api/meta"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// ErrNotAgreed is wrapped by the refusal of a reload that could make a handler take a live object for deleted.
var ErrNotAgreed = errors.New("its handlers would take objects that still exist for deleted: pass factory.LeftScopeAsDelete(true) " +
	"if they ask factory.LeftScope or tear nothing down, or first end the view that has the handlers")

// Harmless is a handler of our own that tears nothing down, and so stands in the way of no reload.
type Harmless struct{ cache.ResourceEventHandler }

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

// Unmarked returns obj if it has no mark, and otherwise a copy, which has none.
func Unmarked(obj any) any {
	if !Is(obj) {
		return obj
	}
	if typed, ok := obj.(apiruntime.Object); ok && reflect.TypeOf(obj).Kind() == reflect.Pointer {
		// A type that only embeds an API object inherits a method that copies just that.
		if copied := typed.DeepCopyObject(); reflect.TypeOf(copied) == reflect.TypeOf(obj) {
			return copied
		}
	}
	return shallowCopy(reflect.ValueOf(obj)).Interface()
}

// shallowCopy copies as much of v as it takes to give it another address.
func shallowCopy(v reflect.Value) reflect.Value {
	copied := reflect.New(reflect.Indirect(v).Type())
	copied.Elem().Set(reflect.Indirect(v))
	if v.Kind() == reflect.Pointer {
		return copied
	}
	if v.Kind() == reflect.Struct {
		if metadata := copied.Elem().FieldByName("ObjectMeta"); metadata.Kind() == reflect.Pointer {
			metadata.Set(shallowCopy(metadata))
		}
	}
	return copied.Elem()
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
