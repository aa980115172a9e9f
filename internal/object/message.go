package object

import (
	"encoding/json"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A protobuf message, as in Istio's types, has private state that changes whenever a reader
// marshals it. DeepEqual would race with the reader, and find a difference.

var embedsMessageByType sync.Map

func embedsMessage(t reflect.Type) bool {
	embeds, known := embedsMessageByType.Load(t)
	if !known {
		embeds = t != nil && reachesMessage(t, sets.Set[reflect.Type]{})
		embedsMessageByType.Store(t, embeds)
	}
	return embeds.(bool)
}

func reachesMessage(t reflect.Type, seen sets.Set[reflect.Type]) bool {
	if seen.Has(t) {
		return false
	}
	seen.Insert(t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return reachesMessage(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Type.PkgPath() == "google.golang.org/protobuf/internal/impl" || field.Name == "XXX_sizecache" || reachesMessage(field.Type, seen) {
				return true
			}
		}
	default:
	}
	return false
}

// sameFields compares two objects as they would be sent, but for their TypeMeta.
func sameFields(a, b any) bool {
	var fields [2]map[string]json.RawMessage
	for n, obj := range []any{a, b} {
		if encoded, err := json.Marshal(obj); err != nil || json.Unmarshal(encoded, &fields[n]) != nil {
			return false
		}
		delete(fields[n], "kind")
		delete(fields[n], "apiVersion")
	}
	return reflect.DeepEqual(fields[0], fields[1])
}
