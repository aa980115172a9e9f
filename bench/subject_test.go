package bench

import (
	"context"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	corev1informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	safedynamic "github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/kube"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

// subject is an informer that has yet to be started.
type subject struct {
	informer cache.SharedIndexInformer
	start    func(context.Context)
	// join waits for the informer's goroutines.
	join func()
	// lifecycle is nil for client-go.
	lifecycle factory.Lifecycle
}

// connector builds a client, and returns how to build informers on it. client-go's get no options.
type connector func(*rest.Config, impl, ...factory.Option) func() subject

func connectBuiltIn(informerOf func(corev1informers.Interface) cache.SharedIndexInformer) connector {
	return func(config *rest.Config, i impl, options ...factory.Option) func() subject {
		client := kubernetes.NewForConfigOrDie(config)
		return func() subject {
			var f informers.SharedInformerFactory
			if i == stock {
				f = informers.NewSharedInformerFactory(client, 0)
			} else {
				f = kube.NewSharedInformerFactoryWithOptions(client, 0, options...)
			}
			lifecycle, _ := f.(factory.Lifecycle)
			return subject{informerOf(f.Core().V1()), f.StartWithContext, f.Shutdown, lifecycle}
		}
	}
}

func podInformer(core corev1informers.Interface) cache.SharedIndexInformer {
	return core.Pods().Informer()
}

func nodeInformer(core corev1informers.Interface) cache.SharedIndexInformer {
	return core.Nodes().Informer()
}

func connectDynamic(resource schema.GroupVersionResource) connector {
	return func(config *rest.Config, i impl, options ...factory.Option) func() subject {
		client := dynamic.NewForConfigOrDie(config)
		return func() subject {
			if i == safe {
				f := safedynamic.NewDynamicSharedInformerFactory(client, 0, options...)
				return subject{f.ForResource(resource).Informer(), f.StartWithContext, f.Shutdown, f}
			}
			return alone(dynamicinformer.NewFilteredDynamicInformer(
				client, resource, metav1.NamespaceAll, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, nil).Informer())
		}
	}
}

func connectCacti(config *rest.Config, i impl, options ...factory.Option) func() subject {
	client := versioned.NewForConfigOrDie(config)
	return func() subject {
		if i == safe {
			f := externalversions.NewSharedInformerFactoryWithOptions(client, 0, options...)
			return subject{f.Garden().V1().Cacti().Informer(), f.StartWithContext, f.Shutdown, f}
		}
		// This is the informer that informer-gen would build.
		return alone(cache.NewSharedIndexInformer(
			cache.NewListWatchFromClient(client.GardenV1().RESTClient(), "cacti", metav1.NamespaceAll, fields.Everything()),
			&gardenv1.Cactus{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}))
	}
}

// alone runs an informer that has no factory.
func alone(informer cache.SharedIndexInformer) subject {
	var running sync.WaitGroup
	start := func(ctx context.Context) { running.Go(func() { informer.RunWithContext(ctx) }) }
	return subject{informer: informer, start: start, join: running.Wait}
}

// run starts the informer with one handler, and returns when that has had size adds.
func (s subject) run(b *testing.B, size int) (handler *counter, stop func()) {
	handler = s.handle(b, size)
	ctx, cancel := context.WithCancel(b.Context())
	s.start(ctx)
	handler.wait(b)
	return handler, func() {
		cancel()
		s.join()
	}
}

func (s subject) handle(b *testing.B, adds int) *counter {
	handler := newCounter(adds)
	_, err := s.informer.AddEventHandler(handler)
	must(b, err)
	return handler
}
