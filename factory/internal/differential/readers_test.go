package differential

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

const busyReaders, readObjects, burstUpdates = 4, 5000, 1000

// A watch that waits for the readers at each event lets every one of them list once for each event, or
// more often. So the lists that fit into a burst count its waits, however fast the machine is.
func TestBusyReadersHoldUpTheWatchNoMoreThanClientGos(t *testing.T) {
	theirs, ours := listsDuringABurst(t, clientGo), listsDuringABurst(t, safeinformer)
	t.Logf("lists during %d updates: client-go %d, safeinformer %d", burstUpdates, theirs, ours)
	if limit := max(2*theirs, burstUpdates*busyReaders/2); ours > limit {
		t.Errorf("the readers listed %d times, want at most %d", ours, limit)
	}
}

func listsDuringABurst(t *testing.T, build library) int64 {
	server := apitest.New()
	for n := range readObjects {
		server.Put(fmt.Sprint("c", n), 1)
	}
	informers, run := build(server.Clientset(), []string{apitest.Namespace})
	informer := informers[0]
	apitest.Must(t, informer.AddIndexers(cache.Indexers{"water": func(obj any) ([]string, error) {
		return []string{obj.(*gardenv1.Cactus).Labels["water"]}, nil
	}}))
	var updates, lists atomic.Int64
	arrived := make(chan int64, 1)
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, _ any) {
		if updates.Add(1) == burstUpdates {
			arrived <- lists.Load()
		}
	}})
	apitest.Must(t, err)

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { run(ctx) })
	<-registration.HasSyncedChecker().Done()
	server.Allow(0)
	for n := range burstUpdates {
		server.Put(fmt.Sprint("c", n), 2)
	}
	for range busyReaders {
		running.Go(func() {
			for ctx.Err() == nil {
				informer.GetStore().List()
				if updates.Load() > 0 {
					lists.Add(1)
				}
			}
		})
	}
	server.Allow(-1)
	return <-arrived
}
