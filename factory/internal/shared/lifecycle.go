package shared

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// ErrCannotRun is in the cause of a run that ended because it had no source.
// Unlike a stopped informer, that one is tried again by any Start.
var ErrCannotRun = errors.New("the informer cannot run")

// session is one run of an informer.
type session struct {
	*run.Run
	// restart says that there was a run before, so the store may be stale.
	restart bool
	// fresh says that a wait has seen the store catch up during this run.
	fresh atomic.Bool
	// endResync is guarded by the informer's mu. It is nil if there is no resync.
	endResync context.CancelFunc
}

// Run implements cache.SharedInformer.
func (i *Informer) Run(stopCh <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stopCh)) }

// RunWithContext implements cache.SharedInformer. Only a factory restarts an
// informer, so any call but the first returns at once.
func (i *Informer) RunWithContext(ctx context.Context) {
	var r *run.Run
	i.mu.Lock()
	if i.current == nil && !i.retired {
		r = i.startLocked(ctx)
		i.retired = !i.adopted // With no factory, nothing can start it again.
	}
	i.mu.Unlock()
	if r == nil {
		klog.FromContext(ctx).Info("Warning: the informer has started before, and Run starts it only once", "type", i.description)
		return
	}
	_ = run.Call{}.Wait(context.Background(), r) // Only its context can fail a wait.
}

// Start begins a new run and returns it, or returns nil if the informer is
// running or retired.
func (i *Informer) Start(ctx context.Context) *run.Run {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.retired || i.runningLocked() {
		return nil
	}
	return i.startLocked(ctx)
}

func (i *Informer) startLocked(ctx context.Context) *run.Run {
	if i.current == nil {
		i.wantLocked(i.arrangeLocked(nil))
	}
	r := run.Start(ctx, "the end of the informer for "+i.description, i.releaseIfOver)
	i.current = &session{Run: r, restart: i.current != nil}
	i.runs = append(slices.DeleteFunc(i.runs, (*run.Run).Finished), r)

	for _, f := range i.wanted.Load().feeds {
		f.startLocked(i.current)
	}
	if i.current.restart {
		i.settleSoonLocked() // A reload may only have taken namespaces away.
	}
	r.Go("the mutation detector of "+i.description, func(ctx context.Context) {
		i.detecting.Do(ctx, func(ctx context.Context) { i.mutations.Run(ctx.Done()) })
	})
	i.startResyncLocked()
	for _, l := range *i.listeners.Load() {
		l.startIn(r)
	}
	return r
}

// Retire rules out further runs. The current one goes on until it is ended.
func (i *Informer) Retire() {
	i.mu.Lock()
	i.retired = true
	i.mu.Unlock()
	i.releaseIfOver()
}

// releaseIfOver lets go of the handlers once none can ever be called again.
func (i *Informer) releaseIfOver() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.overLocked() {
		for _, l := range *i.listeners.Swap(new([]*listener)) {
			l.remove()
		}
	}
}

func (i *Informer) runningLocked() bool { return i.current != nil && i.current.Err() == nil }

func (i *Informer) overLocked() bool { return i.retired && !i.runningLocked() }

// Current returns the latest run, or nil.
func (i *Informer) Current() *run.Run {
	if s := i.session(); s != nil {
		return s.Run
	}
	return nil
}

// Unfinished returns the runs that may still have goroutines.
func (i *Informer) Unfinished() []*run.Run {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.runs)
}

func (i *Informer) session() *session {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.current
}

// HasStarted reports whether the informer has ever run. Callers find it by type
// assertion, as on client-go's informer.
func (i *Informer) HasStarted() bool { return i.session() != nil }

// IsStopped implements cache.SharedInformer. A restart makes it false again.
func (i *Informer) IsStopped() bool {
	s := i.session()
	return s != nil && s.Err() != nil
}
