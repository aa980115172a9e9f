package informerset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// Factory is a [Set], or a view of one.
type Factory interface {
	factory.Lifecycle
	// Config returns the settings, which the caller must not change.
	Config() *config.Config
	InformerFor(Request) cache.SharedIndexInformer
	Start(context.Context)
	WaitForSync(context.Context) (map[config.Key]bool, error)
	Shutdown()
	// View returns a factory that looks new, shares this one's caches, and lasts until ctx ends.
	View(ctx context.Context) Factory
}

// view has a [sharedinformer.View] of each of the set's informers that has been requested from it.
type view struct {
	config.Seal
	set *Set
	ctx context.Context
	end context.CancelCauseFunc

	mu      sync.Mutex
	state   lifecycle
	members []*viewMember // in the order of request
}

type viewMember struct {
	*member
	view *sharedinformer.View
	// covered says that a Start has seen it, so the sync wait includes it. The view's lock guards it.
	covered bool
}

var errViewShutDown = errors.New("the view has been shut down")

// View implements [Factory].
func (s *Set) View(ctx context.Context) Factory { return s.newView(ctx) }

func (s *Set) newView(ctx context.Context) *view {
	v := &view{set: s}
	v.ctx, v.end = context.WithCancelCause(ctx)
	v.Seal = config.NewSeal(v)
	return v
}

// View returns another view of the set, which also ends with this one.
func (v *view) View(ctx context.Context) Factory {
	inner := v.set.newView(ctx)
	detach := context.AfterFunc(v.ctx, func() { inner.end(context.Cause(v.ctx)) })
	context.AfterFunc(inner.ctx, func() { detach() })
	return inner
}

func (v *view) Config() *config.Config { return v.set.Config() }

func (v *view) InformerFor(request Request) cache.SharedIndexInformer {
	// A foreign informer runs only once, so a view gets a new one after the view before it. It then
	// keeps that one, or its listers would find an empty store after a stop.
	if m := v.foreignMember(request.Key); m != nil {
		return m.handle
	}
	v.set.dropMembers(func(m *member) bool {
		return m.Key == request.Key && m.foreign() != nil && !m.requested.Load() && m.informer.IsStopped() && v.ctx.Err() == nil
	})
	m := v.set.memberFor(request)
	if m.informer == nil {
		return nil
	}
	if own := v.viewOf(m); m.foreign() == nil {
		return own
	}
	return m.handle
}

// foreignMember returns nil unless the view has been given a foreign informer for the key, which the program has not removed.
func (v *view) foreignMember(key config.Key) *member {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, own := range v.members {
		if own.Key == key && own.foreign() != nil && !own.removed.Load() {
			return own.member
		}
	}
	return nil
}

func (v *view) viewOf(m *member) *sharedinformer.View {
	v.mu.Lock()
	defer v.mu.Unlock()
	if at := slices.IndexFunc(v.members, func(own *viewMember) bool { return own.member == m }); at >= 0 {
		return v.members[at].view
	}
	own := &viewMember{member: m, view: m.informer.NewView(v.ctx, sharedinformer.ViewOptions{
		Rebuild: func(ctx context.Context) error { return v.set.rebuild(ctx, m) },
	})}
	if v.members = append(v.members, own); v.state == shutDown {
		own.view.Retire()
	}
	return own.view
}

// Start starts or resumes each of the view's informers that is not running in it.
func (v *view) Start(ctx context.Context) {
	if v.set.refusal != nil {
		utilruntime.HandleErrorWithContext(ctx, v.set.refusal, "The informer factory cannot start")
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.state == shutDown {
		return
	}
	v.state = started
	for _, m := range v.members {
		m.covered = true
		m.view.Start(ctx)
	}
}

// Shutdown waits for the view's handlers, once their stop channels or the view's context have ended.
func (v *view) Shutdown() {
	call := run.Enter()
	defer call.Leave()

	v.mu.Lock()
	v.state = shutDown
	members := slices.Clone(v.members)
	v.mu.Unlock()
	var runs []*run.Run
	for _, m := range members {
		runs = append(runs, m.view.Retire()...)
	}
	_ = call.Wait(context.Background(), runs...) // Only its context can fail a wait.
	v.end(errViewShutDown)
	for _, m := range members {
		m.view.Close()
	}
}

// targets returns the informers to wait for.
func (v *view) targets(want func(*viewMember) bool) (targets []target) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, m := range v.members {
		if want(m) {
			targets = append(targets, target{m.Key, m.view})
		}
	}
	return targets
}

func (v *view) allTargets() []target { return v.targets(func(*viewMember) bool { return true }) }

func (v *view) WaitForSync(ctx context.Context) (map[config.Key]bool, error) {
	return waitForSync(ctx, v.set.refusal, v.targets(func(m *viewMember) bool { return m.covered || v.set.refusal != nil }))
}

func (v *view) WaitForFresh(ctx context.Context) error {
	return waitForFresh(ctx, v.set.refusal, v.allTargets())
}

func (v *view) InformerStatus() factory.Status {
	targets := v.allTargets()
	v.mu.Lock()
	last := v.state
	v.mu.Unlock()
	state := factory.Stopped
	switch {
	case v.set.refusal != nil:
		state = factory.Failed
	case last == shutDown, v.ctx.Err() != nil:
		state = factory.ShutDown
	case slices.ContainsFunc(targets, target.isRunning), len(targets) == 0 && last == started:
		state = factory.Running
	case last == notStarted:
		state = factory.NotStarted
	}
	return v.set.statusOf(state, targets, nil)
}

func errOnView(call string) error {
	return fmt.Errorf("%s is refused on a view, whose caches are shared: call it on the factory, or end the view's context", call)
}

func (*view) Stop(context.Context) error                      { return errOnView("Stop") }
func (*view) Reload(context.Context, ...factory.Option) error { return errOnView("Reload") }
func (*view) Remove(context.Context, runtime.Object) error    { return errOnView("Remove") }
func (*view) Follow() (func(), error)                         { return nil, errOnView("FollowNamespaces") }

func (*view) ReloadAll(context.Context, []config.Member, []func(*config.Config)) error {
	return errOnView("Reload")
}
