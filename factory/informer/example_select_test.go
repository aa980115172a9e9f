package informer_test

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

func ExampleSelect() {
	ctx := context.Background()
	client := fake.NewSimpleClientset()
	for name, light := range map[string]string{"saguaro": "sun", "rhipsalis": "shade"} {
		cactus := &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels.Set{"light": light}}}
		_, err := client.GardenV1().Cacti("east").Create(ctx, cactus, metav1.CreateOptions{})
		check(err)
	}
	f := externalversions.NewSharedInformerFactory(client, 0)
	cacti := f.Garden().V1().Cacti().Informer()
	f.StartWithContext(ctx)
	check(f.WaitForCacheSyncWithContext(ctx).AsError())

	// This takes the place of lister.Cacti("east").List(selector).
	sunny, err := informer.Select[*gardenv1.Cactus](cacti, "east", labels.SelectorFromSet(labels.Set{"light": "sun"}))
	check(err)
	for _, cactus := range sunny {
		fmt.Println(cactus.Name)
	}
	check(f.Stop(ctx))

	// Output: saguaro
}
