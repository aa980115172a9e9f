// Package core is the factory behind every generated one: a set of informers by
// kind, and their common lifecycle.
//
// A factory is running while any run that it started is live, and stopped
// otherwise, so that closing a stop channel takes effect without a goroutine having
// to notice.
package core

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// Factory holds one informer for each kind.
type Factory struct {
	config.Seal
	// config is written under mu.
	config atomic.Pointer[config.Config]
	// refusal is what was wrong with the options that the factory was built with.
	refusal     error
	reloading   run.Turn
	releaseName sync.Once

	mu       sync.Mutex
	entries  map[config.Key]*entry
	members  []*entry // the entries that are built, in the order of request
	runs     map[*run.Run]struct{}
	started  context.Context // of the latest Start; nil before the first
	stopped  bool            // by a Stop since then
	shutDown bool
}

var _ factory.Lifecycle = (*Factory)(nil)

// New returns a factory with no informers. C is the type of its client.
func New[C any](client C, resync time.Duration, byResource bool, options []factory.Option) *Factory {
	f := &Factory{reloading: run.NewTurn(), entries: map[config.Key]*entry{}, runs: map[*run.Run]struct{}{}}
	applied, err := config.Apply(config.New(client, resync, byResource), options)
	f.config.Store(applied)
	f.refusal = err
	return f
}

// Config returns the factory's settings, which the caller must not change.
func (f *Factory) Config() *config.Config { return f.config.Load() }

// Request asks for an informer.
type Request struct {
	Key config.Key
	// Construct runs under no lock, so it may request other kinds.
	Construct func(client any, resync time.Duration) cache.SharedIndexInformer
	// Scope is set if the informer is to follow the factory's namespaces and tweak.
	// It has those that Construct passes on.
	Scope *config.Settings
}

// InformerFor returns the informer for a kind, and builds it if there is none yet.
func (f *Factory) InformerFor(request Request) cache.SharedIndexInformer {
	for {
		e, isNew := f.claim(request)
		if isNew {
			f.build(e)
			return e.handle
		}
		if <-e.built; e.informer != nil {
			return e.handle
		}
	}
}

func (f *Factory) claim(request Request) (e *entry, isNew bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e, ok := f.entries[request.Key]; ok {
		return e, false
	}
	e = &entry{Request: request, built: make(chan struct{})}
	f.entries[request.Key] = e
	return e, true
}

// build ends a claim. If the constructor fails, the next request tries again.
func (f *Factory) build(e *entry) {
	admitted := false
	defer func() {
		if !admitted {
			e.informer = nil
			f.mu.Lock()
			delete(f.entries, e.Key)
			f.mu.Unlock()
		}
		close(e.built)
	}()
	settings := f.Config()
	if !e.construct(settings) {
		return
	}
	e.informer.Adopt(e.specOrFailure(settings))
	// A reload that was committed meanwhile did not know of this informer.
	for !f.admit(e, settings) {
		settings = f.Config()
		e.informer.Prepare(e.specOrFailure(settings)).Commit()
	}
	admitted = true
}

func (f *Factory) admit(e *entry, settings *config.Config) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Config() != settings {
		return false
	}
	f.members = append(f.members, e)
	if f.shutDown {
		e.informer.Retire()
	}
	return true
}

func (f *Factory) selectMembers(want func(*entry) bool) (selected []*entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.members {
		if want(e) {
			selected = append(selected, e)
		}
	}
	return selected
}

func (f *Factory) allMembers() []*entry { return f.selectMembers(func(*entry) bool { return true }) }
