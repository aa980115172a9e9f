package factory

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// WithFilter stores only the objects for which keep returns true. It is for what no selector
// can say: the server still sends every object. An object that stops matching is a delete
// for which [LeftScope] is true.
//
// keep gets the whole object, before any transform, and may assert its type. It must not
// change the object, must give the same answer for the same object, and may be called from
// several goroutines. To change the answer, pass another WithFilter to Reload, which relists.
//
// An informer that client-go's constructor has built cannot take a filter, and fails by name.
func WithFilter(keep func(metav1.Object) bool) Option {
	return func(c *config.Config) {
		if keep == nil {
			c.Refuse("WithFilter", errors.New("the filter is nil: to keep everything, pass one that returns true"))
		}
		c.Filter = new(keep)
	}
}

// ShardKey is what decides an object's shard.
type ShardKey string

const (
	// ByUID spreads objects evenly, and parts children from their owners. A server with the
	// ShardedListAndWatch feature gate sends each shard only its own objects. A fake gives
	// objects no UID, which puts them all in one shard.
	ByUID ShardKey = "UID"
	// ByNamespace keeps a namespace's objects together, with the Namespace itself. Other
	// cluster-scoped objects go by their name. The server has no even hash of names, so it sends
	// all objects, unless the factory has a list of namespaces: then only those in the shard are read.
	ByNamespace ShardKey = "Namespace"
)

// WithShard stores one of count parts of each kind: the one with the index, from 0. The parts
// are the same in every process and every release. An object that a reload takes out of
// the shard is a delete for which [LeftScope] is true.
//
// It sets the same thing as WithShardSelector. A count of 1 is everything.
func WithShard(index, count int, by ShardKey) Option {
	return func(c *config.Config) {
		switch {
		case index < 0 || index >= count:
			c.Refuse("WithShard", fmt.Errorf("got the index %d and the count %d, want 0 <= index < count", index, count))
		case by == ByUID:
			c.SetShard(config.ShardByUID(index, count))
		case by == ByNamespace:
			c.SetShard(config.ShardByNamespace(index, count))
		default:
			c.Refuse("WithShard", fmt.Errorf("the key %q is neither factory.ByUID nor factory.ByNamespace", by))
		}
	}
}
