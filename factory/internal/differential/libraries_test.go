package differential

import (
	"context"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

// library builds the informers of some namespaces. They run from the call of run until its
// context ends.
type library func(client versioned.Interface, namespaces []string) (informers []cache.SharedIndexInformer, run func(context.Context))

// clientGo has an informer for each namespace, built as informer-gen's code builds it.
func clientGo(client versioned.Interface, namespaces []string) ([]cache.SharedIndexInformer, func(context.Context)) {
	var informers []cache.SharedIndexInformer
	for _, namespace := range namespaces {
		source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return client.GardenV1().Cacti(namespace).List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return client.GardenV1().Cacti(namespace).Watch(ctx, options)
			},
		}, client)
		informers = append(informers, cache.NewSharedIndexInformer(source, &gardenv1.Cactus{}, 0,
			cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}))
	}
	return informers, func(ctx context.Context) {
		var running sync.WaitGroup
		for _, informer := range informers {
			running.Go(func() { informer.RunWithContext(ctx) })
		}
		running.Wait()
	}
}

// safeinformer has one informer, with a stream for each namespace.
func safeinformer(client versioned.Interface, namespaces []string) ([]cache.SharedIndexInformer, func(context.Context)) {
	f := externalversions.NewSharedInformerFactoryWithOptions(client, 0, factory.WithNamespaces(namespaces...))
	return []cache.SharedIndexInformer{f.Garden().V1().Cacti().Informer()}, func(ctx context.Context) {
		f.StartWithContext(ctx)
		<-ctx.Done()
		f.Shutdown()
	}
}
