package informer_test

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleInScope() {
	ctx := context.Background()
	f := externalversions.NewSharedInformerFactoryWithOptions(fake.NewSimpleClientset(), 0, factory.WithOptionalNamespaces("east"))
	cacti := f.Garden().V1().Cacti().Informer()
	f.StartWithContext(ctx)
	check(f.WaitForCacheSyncWithContext(ctx).AsError())

	for _, key := range []string{"east/saguaro", "west/saguaro"} {
		before := informer.InScope(cacti, key)
		_, found, err := cacti.GetStore().GetByKey(key)
		check(err)
		switch {
		case found:
			fmt.Println(key, "exists: reconcile it")
		case before && informer.InScope(cacti, key):
			fmt.Println(key, "was deleted: tear down")
		default:
			fmt.Println(key, "is not ours: leave it alone")
		}
	}
	check(f.Stop(ctx))

	// Output:
	// east/saguaro was deleted: tear down
	// west/saguaro is not ours: leave it alone
}

func ExampleWaitForWrite() {
	ctx := context.Background()
	client := fake.NewSimpleClientset()
	f := externalversions.NewSharedInformerFactory(client, 0)
	cacti := f.Garden().V1().Cacti()
	lister := cacti.Lister().Cacti("east")
	f.StartWithContext(ctx)
	check(f.WaitForCacheSyncWithContext(ctx).AsError())

	created, err := client.GardenV1().Cacti("east").Create(ctx, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: "saguaro"}}, metav1.CreateOptions{})
	check(err)
	check(informer.WaitForWrite(ctx, cacti.Informer(), created))
	_, err = lister.Get("saguaro")
	fmt.Println("after the create:", err)

	check(client.GardenV1().Cacti("east").Delete(ctx, "saguaro", metav1.DeleteOptions{}))
	check(informer.WaitForDelete(ctx, cacti.Informer(), created))
	_, err = lister.Get("saguaro")
	fmt.Println("after the delete:", err)
	check(f.Stop(ctx))

	// Output:
	// after the create: <nil>
	// after the delete: cactus.garden.example.com "saguaro" not found
}
