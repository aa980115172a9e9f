package apitest

import (
	"fmt"
	"reflect"
	"strconv"

	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"
)

// SinceV38 reports whether the build has client-go v0.38 or later.
func SinceV38() bool {
	_, found := reflect.TypeFor[cache.SharedInformer]().MethodByName("SetShardSelector")
	return found
}

// ShardOf returns a selector of the objects whose "uid" or "namespace" is one of the values.
// The server ignores it, as real ones do by default.
func ShardOf(field string, values ...string) sharding.Selector {
	var ranges []sharding.ShardRangeRequirement
	for _, value := range values {
		hash, _ := strconv.ParseUint(sharding.HashField(value), 16, 64) // It is 16 hexadecimal digits.
		ranges = append(ranges, sharding.ShardRangeRequirement{
			Key: "object.metadata." + field, Start: fmt.Sprintf("0x%016x", hash), End: fmt.Sprintf("0x%016x", hash+1),
		})
	}
	return sharding.NewSelector(ranges...)
}
