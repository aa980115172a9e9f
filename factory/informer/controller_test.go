package informer_test

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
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

func TestASharedInformerDeliversAndResyncs(t *testing.T) {
	for name, build := range map[string]func(cache.ListerWatcher, runtime.Object, time.Duration) cache.SharedInformer{
		"client-go": cache.NewSharedInformer, "safeinformer": informer.NewShared,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, calls := apitest.New(), &apitest.Recorder{}
				server.Put("a", 1)
				shared := build(apitest.ListWatch(server.Clientset()), &gardenv1.Cactus{}, time.Minute)
				_, err := shared.AddEventHandler(calls)
				must(t, err)
				go shared.RunWithContext(t.Context())
				calls.Expect(t, "list a=1")
				server.Put("a", 2)
				time.Sleep(90 * time.Second)
				calls.Expect(t, "update a=1>2", "update a=2>2")
			})
		})
	}
}
