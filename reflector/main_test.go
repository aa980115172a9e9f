package reflector_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/reflector"
)

func TestMain(m *testing.M) { apitest.Main(m) }

// journal is a store that cannot be read. It notes each call, and returns refusal.
type journal struct {
	mu      sync.Mutex
	calls   []string
	refusal error
}

func (j *journal) note(format string, args ...any) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.calls = append(j.calls, fmt.Sprintf(format, args...))
	return j.refusal
}

func (j *journal) refuse(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.refusal = err
}

// take returns the calls since the last time, once the bubble is idle.
func (j *journal) take() (calls []string) {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	calls, j.calls = j.calls, nil
	return calls
}

func describe(obj any) string {
	cactus := obj.(*gardenv1.Cactus)
	return fmt.Sprintf("%s=%d", cactus.Name, cactus.Spec.Water)
}

func (j *journal) Add(obj any) error    { return j.note("add %s", describe(obj)) }
func (j *journal) Update(obj any) error { return j.note("update %s", describe(obj)) }
func (j *journal) Delete(obj any) error { return j.note("delete %s", describe(obj)) }
func (j *journal) Resync() error        { return j.note("resync") }

func (j *journal) Replace(objects []any, _ string) error {
	var names []string
	for _, obj := range objects {
		names = append(names, describe(obj))
	}
	slices.Sort(names)
	return j.note("replace %v", names)
}

// runner is what client-go's reflector and ours have in common.
type runner interface {
	RunWithContext(context.Context)
	LastSyncResourceVersion() string
	TypeDescription() string
}

// fixture has a server that holds a=1 and b=1.
type fixture struct {
	*testing.T
	server *apitest.Server
	store  *journal
}

func bubble(t *testing.T, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := fixture{t, apitest.New(), &journal{}}
		f.server.Put("a", 1)
		f.server.Put("b", 1)
		test(f)
	})
}

type constructor func(cache.ReflectorStore, cache.ReflectorOptions) runner

// onAll runs a test on client-go's reflector, and on ours with each kind of ListerWatcher.
func onAll(t *testing.T, test func(fixture, constructor)) {
	ours := func(lw func(fixture) cache.ListerWatcher) func(fixture) constructor {
		return func(f fixture) constructor {
			return func(store cache.ReflectorStore, options cache.ReflectorOptions) runner {
				return reflector.NewWithOptions(lw(f), &gardenv1.Cactus{}, store, options)
			}
		}
	}
	for name, on := range map[string]func(fixture) constructor{
		"client-go": func(f fixture) constructor {
			return func(store cache.ReflectorStore, options cache.ReflectorOptions) runner {
				return cache.NewReflectorWithOptions(f.programsListWatch(), &gardenv1.Cactus{}, store, options)
			}
		},
		"the program's ListerWatcher": ours(fixture.programsListWatch),
		"a typed client":              ours(fixture.typedListWatch),
	} {
		t.Run(name, func(t *testing.T) { bubble(t, func(f fixture) { test(f, on(f)) }) })
	}
}

func (f fixture) programsListWatch() cache.ListerWatcher {
	return apitest.ListWatch(f.server.Clientset())
}

func (f fixture) typedListWatch() cache.ListerWatcher {
	return reflector.NewListWatch(f.server.Clientset().GardenV1().Cacti(""), nil)
}

func (f fixture) newReflector(lw cache.ListerWatcher) *reflector.Reflector {
	return reflector.New(lw, &gardenv1.Cactus{}, f.store, 0)
}

// start calls run until the test ends, or until stop is called, which waits for it.
func (f fixture) start(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	f.Cleanup(stop)
	synctest.Wait()
	return stop
}

func (f fixture) expect(calls ...string) {
	f.Helper()
	apitest.Equal(f.T, "calls of the store", f.store.take(), calls...)
}
