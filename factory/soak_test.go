package factory_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	globalscheme "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// These tests run on the real clock and scheduler, with seeded choices.

// cycles is the length of a soak: "make soak" asks for the long form.
func cycles() int {
	if os.Getenv("SOAK") != "" {
		return 10_000
	}
	return 600
}

func seeded(stream int) *rand.Rand { return rand.New(rand.NewPCG(1, uint64(stream))) }

// dawdle lets other goroutines get anywhere from nowhere to through a list.
func dawdle(random *rand.Rand) {
	switch random.IntN(3) {
	case 0:
	case 1:
		runtime.Gosched()
	default:
		time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
	}
}

// churn writes to the server until the returned function is called.
func churn(server *apitest.Server) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := background(func() {
		for random := seeded(0); ctx.Err() == nil; time.Sleep(500 * time.Microsecond) {
			name := fmt.Sprint("c", random.IntN(10))
			switch n := random.IntN(100); {
			case n == 0:
				server.Compact()
				server.TakeRequests()
			case n < 25:
				server.Delete(name)
			default:
				server.Put(name, int32(n))
			}
		}
	})
	return func() { cancel(); <-done }
}

// This is the program of kubernetes-sigs/node-feature-discovery#1640. The race
// detector fails it if an informer reads the clientset's scheme at all.
func TestSoakOfTheFaultyProgram(t *testing.T) {
	server := apitest.New()
	defer churn(server)()
	var replies, refusals, adds atomic.Int64
	server.Intercept(func(apitest.Request) (*http.Response, error) {
		switch replies.Add(1) % 7 {
		case 0, 1:
			refusals.Add(1)
			return apitest.Failure(forbidden), nil
		case 4:
			refusals.Add(1)
			return apitest.Failure(apierrors.NewInternalError(errors.New("oops"))), nil
		}
		return nil, nil
	})

	client, random := server.Clientset(), seeded(1)
	stop := make(chan struct{})
	for range cycles() {
		close(stop)
		stop = make(chan struct{})
		f := externalversions.NewSharedInformerFactory(client, time.Hour)
		_, err := f.Garden().V1().Cacti().Informer().AddEventHandler(&apitest.Mirror{Hook: func() { adds.Add(1) }})
		must(t, err)
		f.Garden().V1().Greenhouses().Informer()
		f.Start(stop)
		must(t, gardenv1.AddToScheme(globalscheme.Scheme))
		dawdle(random)
	}
	close(stop)

	t.Logf("%d reloads: %d requests, %d refused, %d handler calls", cycles(), replies.Load(), refusals.Load(), adds.Load())
	if refusals.Load() == 0 || adds.Load() == 0 {
		t.Error("the informers never got to decode both objects and errors")
	}
}

func TestSoakOfStopAndStart(t *testing.T) {
	before := goleak.IgnoreCurrent()
	server := apitest.New()
	f := newFixture(t, server.Clientset())
	must(t, f.informer.RemoveEventHandler(f.registration)) // A Recorder grows.
	f.factory.Garden().V1().Greenhouses().Informer()

	var remaining, fromHandlers atomic.Int64
	cycle := func(random *rand.Rand) {
		if err := f.factory.Stop(t.Context()); err != nil {
			t.Error(err)
		}
		dawdle(random)
		f.factory.StartWithContext(t.Context())
		if random.IntN(10) == 0 {
			// Another goroutine's Stop may end this, which is all that can go wrong.
			if err := f.factory.WaitForFresh(t.Context()); err != nil && !strings.Contains(err.Error(), "Stop was called") {
				t.Error(err)
			}
		}
	}
	mirrors := make([]*apitest.Mirror, 3)
	for i := range mirrors {
		random := seeded(10 + i)
		mirrors[i] = &apitest.Mirror{Hook: func() {
			if random.IntN(10) == 0 && remaining.Add(-1) >= 0 {
				fromHandlers.Add(1)
				cycle(random)
			}
		}}
		f.handle(mirrors[i])
	}

	// round makes n cycles, checks the outcome, and returns the live heap.
	round := func(n int) int64 {
		remaining.Store(int64(n))
		stopChurn := churn(server)
		var cyclers sync.WaitGroup
		for i := range 3 {
			cyclers.Go(func() {
				for random := seeded(n + i); remaining.Add(-1) >= 0; time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond) {
					cycle(random)
				}
			})
		}
		cyclers.Wait()
		stopChurn()
		// Once Stop has waited for them, handlers make no more cycles. One that was in
		// the middle of a cycle has started the factory again, though.
		f.stop()
		f.stop()

		f.start()
		stored, err := f.lister.List(labels.Everything())
		must(t, err)
		apitest.Equal(t, "store", apitest.Summarize(stored), apitest.Summarize(server.Cacti())...)
		expectMirrors(t, server, mirrors)
		f.stop()
		goleak.VerifyNone(t, before)

		server.Compact()
		server.TakeRequests()
		runtime.GC()
		runtime.GC() // The second empties sync.Pools.
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	warm := round(100)
	growth := round(cycles()) - warm
	t.Logf("%d cycles, about %d of them from handlers: heap %+d bytes", cycles(), fromHandlers.Load(), growth)
	if growth > 256<<10 || fromHandlers.Load() == 0 {
		t.Error("the heap grew, or no handler made a cycle")
	}
}

func TestLateHandlersGetNoGapAndNoRepeat(t *testing.T) {
	server := apitest.New()
	f := newFixture(t, server.Clientset())
	f.start()
	written := background(func() {
		for n := range 2000 {
			server.Put(fmt.Sprint("c", n%200), int32(n))
		}
	})
	var mirrors []*apitest.Mirror
	for len(mirrors) < 100 && f.informer.LastSyncResourceVersion() != "2001" {
		mirrors = append(mirrors, &apitest.Mirror{})
		f.handle(mirrors[len(mirrors)-1])
		runtime.Gosched()
	}
	<-written
	expectMirrors(t, server, mirrors)
}

// expectMirrors waits for handlers to catch up with a server that is at rest.
func expectMirrors(t *testing.T, server *apitest.Server, mirrors []*apitest.Mirror) {
	t.Helper()
	want := apitest.Summarize(server.Cacti())
	for _, m := range mirrors {
		must(t, wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			return slices.Equal(apitest.Summarize(m.Cacti()), want), nil
		}))
		apitest.Equal(t, "faults", m.Faults())
	}
}
