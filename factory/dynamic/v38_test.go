//go:build clientgo38

package dynamic_test

import (
	"strings"
	"testing"
	"testing/synctest"

	clientdynamic "k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestAnAdaptedFactoryShardsAsClientGosDoes(t *testing.T) {
	type adapter = dynamic.Adapter[cache.GVRSyncResult]
	synctest.Test(t, func(t *testing.T) {
		east, whole, partial := apitest.ShardOf("namespace", "east"), newServer(), newServer()
		partial.Rewrite(func(body []byte) []byte {
			return []byte(strings.NewReplacer("Cactus", "PartialObjectMetadata", "garden.example.com", "meta.k8s.io").Replace(string(body)))
		})
		client, metadataClient := clientdynamic.NewForConfigOrDie(whole.Config()), metadata.NewForConfigOrDie(partial.Config())
		var ours metadatainformer.SharedInformerFactory = adapter{Factory: dynamic.NewMetadataSharedInformerFactory(metadataClient, 0, dynamic.WithShardSelector(east))}
		for _, f := range []dynamicinformer.DynamicSharedInformerFactory{
			dynamicinformer.NewDynamicSharedInformerFactoryWithOptions(client, 0, dynamicinformer.WithShardSelector(east)),
			adapter{Factory: dynamic.NewDynamicSharedInformerFactory(client, 0, dynamic.WithShardSelector(east))},
			metadatainformer.NewSharedInformerFactoryWithOptions(metadataClient, 0, metadatainformer.WithShardSelector(east)),
			ours,
		} {
			t.Cleanup(f.Shutdown)
			informer := f.ForResource(cacti)
			f.StartWithContext(t.Context())
			result := f.WaitForCacheSyncWithContext(t.Context())
			requests := append(whole.TakeRequests(), partial.TakeRequests()...)
			if result.AsError() != nil || !result.Synced[cacti] || len(requests) != 1 || requests[0].Param("shardSelector") != east.String() {
				t.Errorf("%T: %+v after the requests %v", f, result, requests)
			}
			expectNames(t, informer, "east/b")
		}
	})
}
