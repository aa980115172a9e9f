package scheme

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
)

// clone returns a scheme that shares no map, slice or struct with s.
//
// Scheme has no copy method, and its conversions and defaults cannot be listed
// through its API, so clone walks its private fields. It names none of them: a
// field that a later release adds is copied too.
func clone(s *runtime.Scheme) *runtime.Scheme {
	copied := *s
	detach(reflect.ValueOf(&copied).Elem())
	return &copied
}

// detach replaces the mutable state that the addressable value v refers to with
// copies. Functions and interfaces, which in a Scheme hold reflect.Types, are
// immutable and stay shared.
func detach(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			detach(writable(v.Field(i)))
		}
	case reflect.Pointer:
		if !v.IsNil() {
			target := reflect.New(v.Type().Elem())
			target.Elem().Set(v.Elem())
			detach(target.Elem())
			v.Set(target)
		}
	case reflect.Slice:
		if !v.IsNil() {
			elements := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
			reflect.Copy(elements, v)
			for i := range elements.Len() {
				detach(elements.Index(i))
			}
			v.Set(elements)
		}
	case reflect.Map:
		if !v.IsNil() {
			v.Set(copyMap(v))
		}
	default:
	}
}

// writable returns an addressable field that can be read and set although it is private.
func writable(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

func copyMap(m reflect.Value) reflect.Value {
	copied := reflect.MakeMapWithSize(m.Type(), m.Len())
	key, value := reflect.New(m.Type().Key()).Elem(), reflect.New(m.Type().Elem()).Elem()
	for entry := m.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		value.SetIterValue(entry)
		detach(value)
		copied.SetMapIndex(key, value)
	}
	return copied
}
