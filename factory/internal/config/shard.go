package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/sharding"
)

// Replicas of different releases run side by side, so no object's shard may ever change.

// ShardByUID returns the server's own selector for one of count equal ranges of its hash.
func ShardByUID(index, count int) sharding.Selector {
	if count == 1 {
		return sharding.Everything()
	}
	bound := func(n int) string {
		if n == count {
			return "0x10000000000000000"
		}
		quotient, _ := bits.Div64(uint64(n), 0, uint64(count))
		return fmt.Sprintf("0x%016x", quotient)
	}
	return sharding.NewSelector(sharding.ShardRangeRequirement{Key: "object.metadata.uid", Start: bound(index), End: bound(index + 1)})
}

// ShardByNamespace returns a selector that only a client can apply. The server's hash puts
// names that differ in their last letters, as those of tenants do, into one range.
func ShardByNamespace(index, count int) sharding.Selector {
	if count == 1 {
		return sharding.Everything()
	}
	return namespaceShard{index, count}
}

type namespaceShard struct{ index, count int }

func (s namespaceShard) has(name string) bool {
	index, _ := bits.Mul64(position(name), uint64(s.count))
	return int(index) == s.index
}

// position places a name on a circle, of which each shard has an equal arc. A number at its end
// moves it on by that many golden sections. That spreads a series of names, such as tenant-000 to
// tenant-099, almost perfectly, where a hash alone can give one shard twice as many as another.
func position(name string) uint64 {
	const goldenSection = 0x9e3779b97f4a7c15
	stem, number := strings.TrimRight(name, "0123456789"), uint64(0)
	for _, digit := range name[len(stem):] {
		number = 10*number + uint64(digit-'0')
	}
	sum := sha256.Sum256([]byte(stem))
	return binary.BigEndian.Uint64(sum[:]) + number*goldenSection
}

func (s namespaceShard) Matches(obj runtime.Object) (bool, error) {
	metadata, err := meta.Accessor(obj)
	return err == nil && s.has(cmp.Or(metadata.GetNamespace(), metadata.GetName())), err
}

func (namespaceShard) Empty() bool                                    { return false }
func (namespaceShard) String() string                                 { return "" }
func (namespaceShard) Requirements() []sharding.ShardRangeRequirement { return nil }
func (s namespaceShard) DeepCopySelector() sharding.Selector          { return s }

// ReadsOnlyMetadata reports whether a selector is ours or apimachinery's.
func ReadsOnlyMetadata(selector sharding.Selector) bool {
	_, ours := selector.(namespaceShard)
	return ours || reflect.TypeOf(selector) == reflect.TypeOf(ShardByUID(0, 2))
}

// ShardHas reports whether a selector, which may be nil, matches whatever has a store's key, or
// is in a namespace. known is false if that takes the object itself.
func ShardHas(selector sharding.Selector, keyOrNamespace string) (has, known bool) {
	if byNamespace, ok := selector.(namespaceShard); ok {
		name, _, _ := strings.Cut(keyOrNamespace, "/")
		return byNamespace.has(name), true
	}
	return !Shards(selector), !Shards(selector)
}
