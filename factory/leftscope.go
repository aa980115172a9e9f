package factory

import (
	"reflect"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
)

// LeftScopeAsDelete sets whether handlers may be given an object that a reload takes out of the cache
// as a delete, although it may still exist. Agree only if they ask [LeftScope], or tear nothing down.
//
// Without it, a reload that could take objects from an informer with handlers is refused: one that drops
// a namespace, or has a selector, filter, shard or server that may select less. controller-runtime's
// cache needs no such option, since its handlers never hear of those objects.
func LeftScopeAsDelete(agree bool) Option {
	return func(c *config.Config) { c.LeftScopeAsDelete = new(agree) }
}

// LeftScope reports whether a delete came from a reload that took the object out
// of the informer's namespaces, selectors, shard or server, or from a filter that it no
// longer passes. The object may well still exist, so the handler should forget it and
// tear nothing down.
//
// It takes what OnDelete was given, or the object inside that tombstone, such as a
// typed handler's OptionalObj. It does not recognise a copy.
func LeftScope(obj any) bool {
	switch tombstone := obj.(type) {
	case cache.DeletedFinalStateUnknown:
		obj = tombstone.Obj
	case *cache.DeletedFinalStateUnknown:
		obj = nil
		if tombstone != nil {
			obj = tombstone.Obj
		}
	case interface{ GetKey() string }:
		obj = insideDeletedObject(tombstone)
	}
	return leftscope.Is(obj)
}

// insideDeletedObject unwraps a cache.DeletedObject, whatever its type argument.
func insideDeletedObject(obj any) any {
	v := reflect.Indirect(reflect.ValueOf(obj))
	if v.Kind() != reflect.Struct || v.Type().PkgPath() != reflect.TypeFor[cache.Indexers]().PkgPath() {
		return obj
	}
	if inner := v.FieldByName("OptionalObj"); inner.IsValid() {
		return inner.Interface()
	}
	return obj
}
