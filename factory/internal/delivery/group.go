package delivery

import (
	"slices"
	"sync"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// Group is the handlers of one view of an informer. They hear nothing until the group is opened,
// and are called on the goroutines of the view's runs, not the informer's.
type Group struct {
	publisher *Publisher
	synced    chan struct{}

	mu      sync.Mutex
	all     []*Registration
	current *run.Run // nil until the first Open
	closed  bool
}

// NewGroup returns a group with no handlers.
func (p *Publisher) NewGroup() *Group { return &Group{publisher: p, synced: make(chan struct{})} }

// Synced is closed by the first Open.
func (g *Group) Synced() <-chan struct{} { return g.synced }

// All returns the registrations.
func (g *Group) All() []*Registration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.all)
}

// Add is [Publisher.Add], except that the handler gets the store's contents only once the group is open.
func (g *Group) Add(handler cache.ResourceEventHandler, site string, options cache.HandlerOptions) (*Registration, error) {
	r := newRegistration(handler, &g.publisher.outbox, g.publisher.description, site, options)
	r.inGroup = true
	g.mu.Lock()
	closed, current := g.closed, g.current
	if !closed {
		g.all = append(g.all, r)
	}
	g.mu.Unlock()
	switch {
	case closed:
		return nil, errStopped(handler)
	case current == nil:
		return r, nil
	}
	if err := g.publisher.attach(r); err != nil {
		g.Remove(r)
		return nil, err
	}
	r.start(current)
	return r, nil
}

// Open calls the handlers for as long as current lasts. The first time, each gets every stored
// object as an add. The store must have synced, and calls must not overlap.
func (g *Group) Open(current *run.Run) {
	g.mu.Lock()
	all, first := slices.Clone(g.all), g.current == nil
	g.current = current
	g.mu.Unlock()
	if first {
		_ = g.publisher.attachAll(all, true, func() { close(g.synced) }) // If the informer has ended, they are removed.
	}
	for _, r := range all {
		r.start(current)
	}
}

// Remove is [Handlers.Remove]. It does nothing to a registration that is not the group's.
func (g *Group) Remove(r *Registration) {
	g.mu.Lock()
	at := slices.Index(g.all, r)
	if at >= 0 {
		g.all = slices.Delete(g.all, at, at+1)
	}
	g.mu.Unlock()
	if at >= 0 {
		g.publisher.Remove(r)
	}
}

// Close removes every handler, and refuses further ones.
func (g *Group) Close() {
	g.mu.Lock()
	all := g.all
	g.all, g.closed = nil, true
	g.mu.Unlock()
	for _, r := range all {
		g.publisher.Remove(r)
	}
}
