// Package informerset is the factory behind every generated one: a set of informers by
// key, and their common lifecycle.
//
// A set is running while any run that it started is live, and stopped otherwise, so that
// closing a stop channel takes effect without a goroutine having to notice.
package informerset

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// lifecycle is the last call that has changed a set's state.
type lifecycle int

const (
	notStarted lifecycle = iota
	started              // its runs may have ended since
	stopped
	shutDown // for good
)

var setsMade atomic.Int64

// Set holds one informer for each key.
type Set struct {
	config.Seal
	number int64
	config atomic.Pointer[config.Config] // written under mu
	// refusal is what was wrong with the options that the set was built with.
	refusal     error
	reloading   run.Turn
	releaseName sync.Once
	// followed says that FollowNamespaces is running.
	followed atomic.Bool

	mu           sync.Mutex
	state        lifecycle
	startContext context.Context // of the latest Start
	byKey        map[config.Key]*member
	members      []*member // those that are built, in the order of request
	// dropped has the runs of informers that have been removed, until their goroutines are gone.
	dropped map[*run.Run]config.Kind
}

var _ Factory = (*Set)(nil)

// New returns a set with no informers. C is the type of its client.
func New[C any](client C, resync time.Duration, byResource bool, options []factory.Option) *Set {
	s := &Set{number: setsMade.Add(1), reloading: run.NewTurn(), byKey: map[config.Key]*member{}, dropped: map[*run.Run]config.Kind{}}
	applied, err := config.Apply(config.New(client, resync, byResource), options)
	s.config.Store(applied)
	s.refusal, s.Seal = err, config.NewSeal(s)
	return s
}

// Config returns the set's settings, which the caller must not change.
func (s *Set) Config() *config.Config { return s.config.Load() }

// Refusal returns what was wrong with the options that the set was built with, or nil.
func (s *Set) Refusal() error { return s.refusal }

// Request asks for an informer.
type Request struct {
	Key config.Key
	// Construct runs under no lock, so it may request other kinds.
	Construct func(client any, resync time.Duration) cache.SharedIndexInformer
	// Scope is set if the informer is to follow the factory's namespaces and tweak.
	// It has those that Construct passes on.
	Scope *config.Settings
	// Shape, if set, has the last word on what a configuration means for the informer.
	Shape func(*config.Config, *sharedinformer.Spec) error
}

// InformerFor returns the informer for a key, and builds it if there is none yet.
func (s *Set) InformerFor(request Request) cache.SharedIndexInformer {
	m := s.memberFor(request)
	m.requested.Store(true)
	return m.handle
}

// memberFor returns a member with no informer if the constructor returns nil.
func (s *Set) memberFor(request Request) *member {
	for {
		m, isNew := s.claim(request)
		if isNew {
			s.build(m)
			return m
		}
		if <-m.built; m.informer != nil {
			return m
		}
	}
}

func (s *Set) claim(request Request) (m *member, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m, ok := s.byKey[request.Key]; ok {
		return m, false
	}
	m = &member{Request: request, built: make(chan struct{})}
	s.byKey[request.Key] = m
	return m, true
}

// build ends a claim. If the constructor fails, the next request tries again.
func (s *Set) build(m *member) {
	admitted := false
	defer func() {
		if !admitted {
			m.informer = nil
			s.mu.Lock()
			delete(s.byKey, m.Key)
			s.mu.Unlock()
		}
		close(m.built)
	}()
	settings := s.Config().For(m.Key.Kind)
	m.handle, m.informer = m.constructor(settings).Build()
	if m.informer == nil {
		return
	}
	m.binding = binding{settings.Client, *m.informer.Config()}
	m.followsResync = m.binding.own.ResyncPeriod == *settings.Resync
	// A reload that is committed meanwhile does not know of this informer.
	for !admitted {
		current := s.Config()
		m.adopt(current)
		admitted = s.admit(m, current)
	}
}

func (s *Set) admit(m *member, adoptedWith *config.Config) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Config() != adoptedWith {
		return false
	}
	s.members = append(s.members, m)
	if s.state == shutDown {
		m.informer.Retire()
	}
	return true
}

func (s *Set) selectMembers(want func(*member) bool) []*member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return !want(m) })
}

func (s *Set) allMembers() []*member { return s.selectMembers(func(*member) bool { return true }) }
