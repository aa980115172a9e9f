package informer_test

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
)

func ExampleNew() {
	client := fake.NewSimpleClientset(&gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: "east"}})
	greenhouses := client.GardenV1().Greenhouses()
	lw := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return greenhouses.List(ctx, options)
		},
		WatchFuncWithContext: greenhouses.Watch,
	}, client)

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	i := informer.New(lw, &gardenv1.Greenhouse{}, 0, cache.Indexers{})
	if _, err := i.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
		fmt.Println("added", obj.(*gardenv1.Greenhouse).Name)
		stop()
	}}); err != nil {
		panic(err)
	}
	i.RunWithContext(ctx)
	// Output: added east
}
