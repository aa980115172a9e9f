package factory_test

import (
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

// scope is what a world's factory is to hold.
type scope struct {
	// namespaces is nil for all.
	namespaces []string
	// water is a label, or "" for any.
	water string
	// rejects is the water that the filter keeps out, or 0.
	rejects int32
	// shardBy is "" if there are no shards. Otherwise there are three.
	shardBy factory.ShardKey
	shard   int
}

func (w *world) drawScope(t *rapid.T) scope {
	choices := [][]string{nil, {"desert"}, {"desert", "east"}, {"east", "west"}}
	if w.tenants {
		choices = append(choices, []string{}, []string{"desert", "east", "west"})
	}
	s := scope{namespaces: rapid.SampledFrom(choices).Draw(t, "namespaces")}
	if !w.unlabelled {
		s.water = rapid.SampledFrom([]string{"", "", "odd", "even"}).Draw(t, "water")
	}
	if w.narrowed {
		s.rejects = rapid.Int32Range(0, 2).Draw(t, "rejected water")
		s.shardBy = rapid.SampledFrom([]factory.ShardKey{"", "", factory.ByUID, factory.ByNamespace}).Draw(t, "shard by")
		s.shard = rapid.IntRange(0, 2).Draw(t, "shard")
	}
	return s
}

// options returns all but the filter, which makes every reload that passes it relist.
func (s scope) options(w traits) []factory.Option {
	options := []factory.Option{externalversions.WithNamespace(""), externalversions.WithTweakListOptions(nil)}
	if s.namespaces != nil && w.tenants {
		options[0] = factory.WithOptionalNamespaces(s.namespaces...)
	} else if s.namespaces != nil {
		options[0] = factory.WithNamespaces(s.namespaces...)
	}
	if s.water != "" {
		options[1] = selecting("water=" + s.water)
	}
	if s.shardBy != "" {
		options = append(options, factory.WithShard(s.shard, 3, s.shardBy))
	} else if w.narrowed {
		options = append(options, factory.WithShard(0, 1, factory.ByUID))
	}
	return options
}

func (s scope) filter() factory.Option {
	return factory.WithFilter(func(obj metav1.Object) bool { return obj.(*gardenv1.Cactus).Spec.Water != s.rejects })
}

func (s scope) has(c *gardenv1.Cactus) bool {
	return (s.namespaces == nil || slices.Contains(s.namespaces, c.Namespace)) && (s.water == "" || c.Labels["water"] == s.water) &&
		c.Spec.Water != s.rejects && s.inShard(c)
}

func (s scope) inShard(c *gardenv1.Cactus) bool {
	switch s.shardBy {
	case factory.ByUID:
		hash, err := strconv.ParseUint(sharding.HashField(string(c.UID)), 16, 64)
		check(err)
		return hash/0x5555555555555555 == uint64(s.shard)
	case factory.ByNamespace:
		return map[string]int{"desert": 0, "east": 1, "west": 1}[c.Namespace] == s.shard
	default:
		return true
	}
}
