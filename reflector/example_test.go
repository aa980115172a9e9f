package reflector_test

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/reflector"
)

func Example() {
	client := fake.NewSimpleClientset(&gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: "east"}})
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	r := reflector.New(reflector.NewListWatch(client.GardenV1().Greenhouses(), nil), &gardenv1.Greenhouse{}, store, 0)

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		if err := r.WaitForFresh(ctx); err != nil {
			panic(err)
		}
	}()
	r.RunWithContext(ctx)
	fmt.Println(store.ListKeys())
	// Output: [east]
}
