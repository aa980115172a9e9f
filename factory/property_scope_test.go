package factory_test

import (
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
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

func (w *world) watchForLeftOut(i cache.SharedInformer) {
	leftOut := &sync.Map{}
	w.leftOut = leftOut
	_, err := i.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { leftOut.Delete(cache.MetaObjectToName(obj.(metav1.Object)).String()) },
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok && factory.LeftScope(obj) {
				leftOut.Store(tombstone.Key, tombstone.Obj)
			}
		},
	})
	check(err)
}

// expectInScopeToBeTrue is for a world that has settled.
func (w *world) expectInScopeToBeTrue(t *rapid.T) {
	if w.foreign || len(w.scopes) > 1 {
		return
	}
	s, i := w.scopes[0], w.cacti.Informer()
	for _, key := range []string{"desert/a", "desert/b", "east/c", "west/d", "east/never"} {
		name, err := cache.ParseObjectName(key)
		check(err)
		place := &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
		live := w.server.Get(apitest.NameOf(place))
		left, hasLeft := w.leftOut.Load(key)
		var want bool
		switch {
		case slices.Contains(w.revoked, name.Namespace), live != nil && isBad(live):
			continue
		case s.namespaces != nil && !slices.Contains(s.namespaces, name.Namespace), s.shardBy == factory.ByNamespace && !s.inShard(place):
		case live != nil && s.has(live):
			want = true
		case live != nil && hasLeft && left.(*gardenv1.Cactus).ResourceVersion == live.ResourceVersion:
		case s.shardBy == factory.ByUID:
			continue // It vouches for the deletions that it has seen, and for no others.
		case s.water == "":
			want = live == nil
		case name.Name == "never":
			want = true
		default:
			continue // Under a selector, what has been deleted may have been left out first.
		}
		if informer.InScope(i, key) != want {
			t.Fatalf("InScope(%q) is %t; the server has %v, and the scope is %+v", key, !want, apitest.Summarize(w.server.Cacti()), s)
		}
	}
}
