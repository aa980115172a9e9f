package wire

import (
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
)

// quantityCache has the latest quantities by their encodings. A cluster has few different ones,
// and each takes long to parse.
type quantityCache [64]struct {
	key      quantityKey
	quantity resource.Quantity
}

// quantityKey is a short encoding. That of an empty place has no length, which no other has.
type quantityKey struct {
	encoded [14]byte
	length  uint8
	isJSON  bool
}

// quantity returns what the type's own method reads from data.
func (in *interner) quantity(data []byte, isJSON bool) (resource.Quantity, bool) {
	key := quantityKey{length: uint8(len(data)), isJSON: isJSON}
	if in.cache == nil || len(data) == 0 || len(data) > len(key.encoded) {
		return parseQuantity(data, isJSON)
	}
	var hash uint32
	for i, c := range data {
		key.encoded[i], hash = c, (hash+uint32(c))*0x9e3779b1
	}
	cached := &in.cache.quantities[hash>>16%uint32(len(in.cache.quantities))]
	if cached.key == key {
		return cached.quantity, true
	}
	quantity, ok := parseQuantity(data, isJSON)
	if ok && isSelfContained(reflect.ValueOf(quantity)) {
		cached.key, cached.quantity = key, quantity
	}
	return quantity, ok
}

func parseQuantity(data []byte, isJSON bool) (quantity resource.Quantity, ok bool) {
	if isJSON {
		ok = quantity.UnmarshalJSON(data) == nil
	} else {
		ok = quantity.Unmarshal(data) == nil
	}
	return quantity, ok
}

// isSelfContained reports whether a copy of v has nothing in common with v that can be written to.
// A large or very precise quantity points to its digits.
func isSelfContained(v reflect.Value) bool {
	if v.Kind() != reflect.Struct {
		return v.CanInt() || v.Kind() == reflect.String || v.IsZero()
	}
	for i := range v.NumField() {
		if !isSelfContained(v.Field(i)) {
			return false
		}
	}
	return true
}
