package dynamic

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// WithClient sets a dynamic factory's client, for Reload. With new credentials for
// the same server the informers resume; with another server they relist.
func WithClient(client dynamic.Interface) factory.Option { return setClient(client) }

// WithMetadataClient is [WithClient] for a metadata factory.
func WithMetadataClient(client metadata.Interface) factory.Option {
	return setClient(client)
}

func setClient[C any](client C) factory.Option {
	return func(c *config.Config) { c.SetClient(client) }
}

// WithNamespace confines namespaced resources to one namespace. "" means all.
func WithNamespace(namespace string) factory.Option {
	return func(c *config.Config) { c.SetNamespace(namespace) }
}

// WithTweakListOptions edits the options of every list and watch, as to add a selector.
func WithTweakListOptions(tweak func(*metav1.ListOptions)) factory.Option {
	return func(c *config.Config) { c.SetTweak(tweak) }
}

// WithTransform passes every object through transform before it is stored.
func WithTransform(transform cache.TransformFunc) factory.Option {
	return func(c *config.Config) { c.SetTransform(transform) }
}

// WithShardSelector confines informers to the objects that the selector matches. The
// server is asked for only those, and any others that it sends are dropped. nil means all.
func WithShardSelector(shardSelector sharding.Selector) factory.Option {
	return func(c *config.Config) { c.SetShard(shardSelector) }
}
