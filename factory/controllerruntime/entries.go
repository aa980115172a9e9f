package controllerruntime

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/informerset"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// entries has a cache's informers by key, and starts those that are added while it runs.
type entries struct {
	set *informerset.Set
	// byKey is replaced under mu, and read with no lock.
	byKey atomic.Pointer[map[key]*entry]
	// started is closed by start.
	started  chan struct{}
	demanded demandedKinds

	mu sync.Mutex
	// running is the context of the informers, or nil before start.
	running context.Context
}

func newEntries(set *informerset.Set) *entries {
	all := &entries{set: set, started: make(chan struct{})}
	all.byKey.Store(&map[key]*entry{})
	return all
}

func (all *entries) get(of key) *entry { return (*all.byKey.Load())[of] }

// list returns the entries in the order of their kinds.
func (all *entries) list() []*entry {
	return slices.SortedFunc(maps.Values(*all.byKey.Load()), func(a, b *entry) int { return strings.Compare(a.gvk.String(), b.gvk.String()) })
}

// add gives e its informer and returns it, unless its key has an entry by now.
func (all *entries) add(e *entry, request informerset.Request) *entry {
	all.mu.Lock()
	defer all.mu.Unlock()
	if earlier := all.get(e.key); earlier != nil {
		return earlier
	}
	e.informer = all.set.InformerFor(request).(*sharedinformer.Informer)
	if all.running != nil && all.running.Err() == nil {
		all.set.Start(all.running)
	}
	byKey := maps.Clone(*all.byKey.Load())
	byKey[e.key] = e
	linkSiblings(byKey)
	all.byKey.Store(&byKey)
	return e
}

// remove stops the informers for some keys, and does not wait for them.
func (all *entries) remove(unwanted func(key) bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	byKey := maps.Clone(*all.byKey.Load())
	for of, e := range byKey {
		if unwanted(of) {
			delete(byKey, of)
			all.set.Drop(of.inFactory())
			e.markRemoved()
		}
	}
	linkSiblings(byKey)
	all.byKey.Store(&byKey)
	all.demanded.forget(func(gvk schema.GroupVersionKind) bool {
		return !slices.ContainsFunc(allRepresentations[:], func(r config.Representation) bool { return byKey[key{gvk, r}] != nil })
	})
}

func (all *entries) removeKind(gvk schema.GroupVersionKind) {
	all.remove(func(of key) bool { return of.gvk == gvk })
}

var errAlreadyStarted = errors.New("informer already started") // Programs match controller-runtime's text.

// start runs the informers under ctx.
func (all *entries) start(ctx context.Context) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.running != nil {
		return errAlreadyStarted
	}
	all.running = ctx
	all.set.Start(ctx)
	close(all.started)
	return nil
}
