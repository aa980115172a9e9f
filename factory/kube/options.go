package kube

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/gensupport"
)

// SharedInformerOption configures a SharedInformerFactory. Package factory has more.
type SharedInformerOption = factory.Option

// WithClient sets the client, for Reload. With new credentials for the same
// server the informers resume; with another server they relist.
func WithClient(client kubernetes.Interface) SharedInformerOption {
	return gensupport.WithClient(client)
}

// WithCustomResyncConfig gives some kinds a resync period of their own.
func WithCustomResyncConfig(resyncConfig map[metav1.Object]time.Duration) SharedInformerOption {
	return gensupport.WithCustomResyncConfig(resyncConfig)
}

// WithTweakListOptions edits the options of every list and watch, as to add a selector.
func WithTweakListOptions(tweakListOptions internalinterfaces.TweakListOptionsFunc) SharedInformerOption {
	return gensupport.WithTweakListOptions(tweakListOptions)
}

// WithNamespace confines namespaced kinds to one namespace. "" means all.
func WithNamespace(namespace string) SharedInformerOption {
	return gensupport.WithNamespace(namespace)
}

// WithTransform passes every object through transform before it is stored.
func WithTransform(transform cache.TransformFunc) SharedInformerOption {
	return gensupport.WithTransform(transform)
}

// WithShardSelector confines informers to the objects that the selector matches. The
// server is asked for only those, and any others that it sends are dropped. nil means all.
func WithShardSelector(shardSelector sharding.Selector) SharedInformerOption {
	return gensupport.WithShardSelector(shardSelector)
}

// WithInformerName names the informers in metrics. Shutdown releases the name.
func WithInformerName(informerName *cache.InformerName) SharedInformerOption {
	return gensupport.WithInformerName(informerName)
}
