package gensupport

import (
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/core"
)

// WithClient backs the generated option of that name.
func WithClient[C any](client C) factory.Option {
	return func(c *core.Config) { c.Client = client }
}

// WithNamespace backs the generated option of that name.
func WithNamespace(namespace string) factory.Option {
	return func(c *core.Config) { c.Namespace = namespace }
}

// WithTweakListOptions backs the generated option of that name.
func WithTweakListOptions(tweak func(*metav1.ListOptions)) factory.Option {
	return func(c *core.Config) { c.Tweak = tweak }
}

// WithTransform backs the generated option of that name.
func WithTransform(transform cache.TransformFunc) factory.Option {
	return func(c *core.Config) { c.Transform = transform }
}

// WithInformerName backs the generated option of that name.
func WithInformerName(name *cache.InformerName) factory.Option {
	return func(c *core.Config) { c.InformerName = name }
}

// WithCustomResyncConfig backs the generated option of that name.
func WithCustomResyncConfig(periods map[metav1.Object]time.Duration) factory.Option {
	return func(c *core.Config) {
		if c.CustomResync == nil {
			c.CustomResync = map[reflect.Type]time.Duration{}
		}
		for example, period := range periods {
			c.CustomResync[reflect.TypeOf(example)] = period
		}
	}
}
