package gensupport

import (
	"maps"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// WithClient backs the generated option of that name.
func WithClient[C any](client C) factory.Option {
	return func(c *config.Config) { c.SetClient(client) }
}

// WithNamespace backs the generated option of that name.
func WithNamespace(namespace string) factory.Option {
	return func(c *config.Config) { c.SetNamespace(namespace) }
}

// WithTweakListOptions backs the generated option of that name.
func WithTweakListOptions(tweak func(*metav1.ListOptions)) factory.Option {
	return func(c *config.Config) { c.SetTweak(tweak) }
}

// WithTransform backs the generated option of that name.
func WithTransform(transform cache.TransformFunc) factory.Option {
	return func(c *config.Config) { c.SetTransform(transform) }
}

// WithShardSelector backs the generated option of that name.
func WithShardSelector(selector sharding.Selector) factory.Option {
	return func(c *config.Config) { c.SetShard(selector) }
}

// WithInformerName backs the generated option of that name.
func WithInformerName(name *cache.InformerName) factory.Option {
	return func(c *config.Config) {
		if c.ForAll("WithInformerName") {
			c.InformerName = name
		}
	}
}

// WithCustomResyncConfig backs the generated option of that name.
func WithCustomResyncConfig(periods map[metav1.Object]time.Duration) factory.Option {
	periods = maps.Clone(periods)
	return func(c *config.Config) {
		if !c.ForAll("WithCustomResyncConfig") {
			return
		}
		for example, period := range periods {
			config.ApplyTo(c, config.Kind{Type: reflect.TypeOf(example)}, []factory.Option{func(c *config.Config) { c.Resync = new(period) }})
		}
	}
}
