package factory_test

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

func ExampleLifecycle() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	client := fake.NewSimpleClientset(&gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: "east"}})

	f := externalversions.NewSharedInformerFactory(client, 0)
	lister := f.Garden().V1().Greenhouses().Lister()
	f.StartWithContext(ctx)
	check(f.WaitForCacheSyncWithContext(ctx).AsError())

	check(f.Stop(ctx))
	check(client.GardenV1().Greenhouses().Delete(ctx, "east", metav1.DeleteOptions{}))
	_, err := lister.Get("east")
	fmt.Println("while stopped:", err)

	f.StartWithContext(ctx)
	check(f.WaitForCacheSyncWithContext(ctx).AsError())
	_, err = lister.Get("east")
	fmt.Println("after the restart:", err)
	check(f.Stop(ctx))

	// Output:
	// while stopped: <nil>
	// after the restart: greenhouse.garden.example.com "east" not found
}

func ExampleLeftScope() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	client := fake.NewSimpleClientset()
	_, err := client.GardenV1().Cacti("east").Create(ctx, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: "saguaro"}}, metav1.CreateOptions{})
	check(err)

	f := externalversions.NewSharedInformerFactoryWithOptions(client, 0, factory.WithNamespaces("east", "west"), factory.LeftScopeAsDelete(true))
	leftScope := make(chan bool)
	_, err = f.Garden().V1().Cacti().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		DeleteFunc: func(obj any) { leftScope <- factory.LeftScope(obj) },
	})
	check(err)
	f.StartWithContext(ctx)
	check(f.WaitForCacheSyncWithContext(ctx).AsError())

	check(f.Reload(ctx, factory.WithNamespaces("west", "north")))
	fmt.Println("it only left the scope:", <-leftScope)
	check(f.Stop(ctx))

	// Output: it only left the scope: true
}
