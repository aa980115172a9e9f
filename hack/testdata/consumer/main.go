// Command app checks its generated informers on the server that its standard
// input describes.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	shopv1 "example.com/app/apis/shop/v1"
	"example.com/app/pkg/clientset/versioned"
	"example.com/app/pkg/informers/externalversions"
)

const definition = `{
	"metadata": {"name": "carts.shop.example.com"},
	"spec": {
		"group": "shop.example.com", "scope": "Namespaced", "names": {"plural": "carts", "kind": "Cart"},
		"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]
	}
}`

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var access struct {
		Host, Token, ServerName string
		CA                      []byte
	}
	check(json.NewDecoder(os.Stdin).Decode(&access))
	client := versioned.NewForConfigOrDie(&rest.Config{
		Host: access.Host, BearerToken: access.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: access.CA, ServerName: access.ServerName},
	})
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()

	check(client.ShopV1().RESTClient().Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
		SetHeader("Content-Type", "application/json").Body([]byte(definition)).Do(ctx).Error())
	carts := client.ShopV1().Carts("shop")
	check(wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err := carts.List(ctx, metav1.ListOptions{})
		return err == nil, nil
	}))

	f := externalversions.NewSharedInformerFactory(client, 0)
	lister := f.Shop().V1().Carts().Lister()
	for _, name := range []string{"before-the-start", "while-stopped"} {
		_, err := carts.Create(ctx, &shopv1.Cart{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		check(err)
		f.StartWithContext(ctx)
		check(f.WaitForCacheSyncWithContext(ctx).AsError())
		cached, err := lister.List(labels.Everything())
		check(err)
		if !slices.ContainsFunc(cached, func(cart *shopv1.Cart) bool { return cart.Name == name }) {
			log.Fatalf("the cache lacks %s", name)
		}
		fmt.Println("synced the cart made", name)
		check(f.Stop(ctx))
	}

	// The server does not shard, so the informer does.
	f.StartWithContext(ctx)
	total := 0
	for _, half := range [][2]string{{"0x0000000000000000", "0x8000000000000000"}, {"0x8000000000000000", "0x10000000000000000"}} {
		shard := sharding.NewSelector(sharding.ShardRangeRequirement{Key: "object.metadata.uid", Start: half[0], End: half[1]})
		check(f.Reload(ctx, externalversions.WithShardSelector(shard)))
		check(f.WaitForFresh(ctx))
		cached, err := lister.List(labels.Everything())
		check(err)
		total += len(cached)
	}
	if total != 2 {
		log.Fatalf("two shards hold %d of 2 carts", total)
	}
	fmt.Println("two shards hold each cart once")
}
