// Package core is the factory behind every generated one: a set of informers by
// type, and their common lifecycle.
//
// A factory has no state of its own but for being shut down. It is running while
// any run that it started is live, and stopped otherwise, so that closing a stop
// channel takes effect without a goroutine having to notice.
package core

import (
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/shared"
)

// Sealed is part of factory.Lifecycle, which can therefore gain methods without
// breaking anybody's implementation.
type Sealed interface{ sealed() }

// Factory holds one informer for each type.
type Factory struct {
	config      Config
	releaseName sync.Once

	mu       sync.Mutex
	entries  map[reflect.Type]*entry
	members  []*entry // the entries that are built, in the order of request
	runs     map[*run.Run]struct{}
	shutDown bool
}

// entry is the informer for one type.
type entry struct {
	kind reflect.Type
	// built is closed when the constructor has returned or panicked.
	built    chan struct{}
	informer cache.SharedIndexInformer
	member   member
	// covered says that a Start has seen the entry, so the sync wait includes it.
	covered bool
}

// New returns a factory with no informers.
func New(config Config) *Factory {
	return &Factory{config: config, entries: map[reflect.Type]*entry{}, runs: map[*run.Run]struct{}{}}
}

func (*Factory) sealed() {}

// Config returns the factory's settings.
func (f *Factory) Config() Config { return f.config }

// InformerFor returns the informer for obj's type, calling construct if there is
// none yet. construct runs under no lock, so it may request other types.
func (f *Factory) InformerFor(obj runtime.Object, construct func(resync time.Duration) cache.SharedIndexInformer) cache.SharedIndexInformer {
	kind := reflect.TypeOf(obj)
	for {
		e, isNew := f.claim(kind)
		if isNew {
			f.build(e, construct)
			return e.informer
		}
		if <-e.built; e.member != nil {
			return e.informer
		}
	}
}

func (f *Factory) claim(kind reflect.Type) (e *entry, isNew bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e, ok := f.entries[kind]; ok {
		return e, false
	}
	e = &entry{kind: kind, built: make(chan struct{})}
	f.entries[kind] = e
	return e, true
}

func (f *Factory) build(e *entry, construct func(time.Duration) cache.SharedIndexInformer) {
	defer f.admit(e)
	e.informer = construct(f.config.resyncFor(e.kind))
	if e.informer == nil {
		return
	}
	if f.config.Transform != nil {
		// This fails only if the constructor has started the informer. As in client-go,
		// it then keeps the transform that it has.
		_ = e.informer.SetTransform(f.config.Transform)
	}
	if own, ok := shared.Unwrap(e.informer); ok {
		own.Adopt(f.config.Registry, f.config.Backlog)
		e.member = own
	} else {
		e.member = &foreign{informer: e.informer, name: fmt.Sprintf("the informer for %v", e.kind)}
	}
}

// admit ends a claim. If the constructor failed, the next request tries again.
func (f *Factory) admit(e *entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer close(e.built)
	if e.member == nil {
		delete(f.entries, e.kind)
		return
	}
	f.members = append(f.members, e)
	if f.shutDown {
		e.member.Retire()
	}
}
