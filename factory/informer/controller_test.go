package informer_test

import (
	"testing"
	"testing/synctest"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestAControllerHasSyncedOnceItsHandlerHas(t *testing.T) {
	for name, build := range map[string]func(cache.InformerOptions) (cache.Store, cache.Controller){
		"client-go": cache.NewInformerWithOptions, "safeinformer": informer.NewController,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, release := apitest.New(), make(chan struct{})
				server.Put("a", 1)
				calls := &apitest.Recorder{Hook: func(string) { <-release }}
				store, controller := build(cache.InformerOptions{
					ListerWatcher: apitest.ListWatch(server.Clientset()), ObjectType: &gardenv1.Cactus{}, Handler: calls,
					Indexers: cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
					Transform: func(obj any) (any, error) {
						obj.(*gardenv1.Cactus).Spec.Water |= 8
						return obj, nil
					},
				})
				go controller.RunWithContext(t.Context())
				synctest.Wait()
				select {
				case <-controller.HasSyncedChecker().Done():
					t.Error("it has synced while its handler has the first object")
				default:
				}
				close(release)
				server.Put("a", 2)
				calls.Expect(t, "list a=9", "update a=9>10")
				if keys, err := store.(cache.Indexer).IndexKeys(cache.NamespaceIndex, apitest.Namespace); len(keys) != 1 || !controller.HasSynced() {
					t.Errorf("the index has %q and %v, and HasSynced is %t", keys, err, controller.HasSynced())
				}
			})
		})
	}
}
