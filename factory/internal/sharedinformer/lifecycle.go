package sharedinformer

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
)

type lifecycle int

const (
	// created: it has never run, and belongs to no factory.
	created lifecycle = iota
	// adopted: it has never run, and belongs to a factory.
	adopted
	// running: it will be stopped when its run ends.
	running
	// stopped: its factory may start it again.
	stopped
	// lastRun: it will be ended when its run ends.
	lastRun
	// ended: it will never run again, and has let go of its handlers.
	ended
)

// session is one run of an informer.
type session struct {
	*run.Run
	// restart says that there was a run before, so the store may be stale.
	restart bool
	// fresh says that a wait has seen the store catch up during this run.
	fresh atomic.Bool
}

// lock takes the driver's lock, and notices a run that has ended. So whoever has closed
// a stop channel finds the informer stopped.
func (d *driver) lock() {
	d.mu.Lock()
	if (d.state != running && d.state != lastRun) || d.session.Err() == nil {
		return
	}
	d.stepLocked(watchset.Stop{})
	if d.state == lastRun {
		d.endLocked()
	} else {
		d.state = stopped
	}
}

func (d *driver) endLocked() {
	d.state = ended
	d.publisher.Close()
}

// snapshot is a driver at one moment.
type snapshot struct {
	state   lifecycle
	session *session
	desired *generation
}

func (d *driver) snapshot() snapshot {
	d.lock()
	defer d.mu.Unlock()
	return snapshot{d.state, d.session, d.desired}
}

// setSpecLocked is for a driver that has no streams. Its state machine forgets any reload.
func (d *driver) setSpecLocked(spec *Spec) {
	spec = d.shard.apply(spec)
	d.machine = watchset.New(spec.Scope, spec.Tuning.Optional)
	d.spec, d.callbacks.overrides = spec, spec.transform()
	d.publisher.Configure(spec.Resync, spec.Backlog)
}

func (d *driver) startLocked(ctx context.Context, state lifecycle) *run.Run {
	r := run.Start(ctx, "the end of the informer for "+d.description, func() { d.snapshot() })
	d.state, d.session = state, &session{Run: r, restart: d.session != nil}
	d.publisher.Start(r)
	d.actLocked(watchset.Start{})
	if d.due != nil { // It may be left from the last run.
		d.cutOverSoonLocked()
	}
	return r
}

// Adopt puts the informer under a factory. The factory's transform and shard selector replace
// the constructor's, as in client-go. An informer that has run keeps its spec until a reload.
func (i *Informer) Adopt(spec Spec) {
	d := &i.driver
	d.lock()
	defer d.mu.Unlock()
	if d.state > adopted || d.reload != nil {
		return
	}
	if transform := config.Value(spec.transform()); transform != nil {
		d.callbacks.transform = transform
	}
	if config.Value(spec.Shard) != nil {
		d.shard.selector = nil
	}
	d.shard.overrides = spec.Shard
	d.state = adopted
	d.setSpecLocked(&spec)
}

// Run implements cache.SharedInformer.
func (i *Informer) Run(stopCh <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stopCh)) }

// RunWithContext implements cache.SharedInformer. Only a factory restarts an
// informer, so any call but the first returns at once.
func (i *Informer) RunWithContext(ctx context.Context) {
	// A factory may yet adopt it, and must then know what its stream selects.
	own := watchset.Target{Tweak: i.config.Tweak}
	if i.driver.snapshot().state == created {
		own.Selection, _ = config.Select(own.Tweak) // The server answers for a malformed selector.
	}
	var r *run.Run
	d := &i.driver
	d.lock()
	switch d.state {
	case created:
		d.setSpecLocked(i.config.spec(own))
		r = d.startLocked(ctx, lastRun)
	case adopted:
		r = d.startLocked(ctx, running)
	default:
	}
	d.mu.Unlock()
	if r == nil {
		klog.FromContext(ctx).Info("Warning: the informer has started before, and Run starts it only once", "type", i.description)
		return
	}
	r.Wait()
}

// Start begins a new run of an adopted informer and returns it, or returns nil if the
// informer is running or has ended.
func (i *Informer) Start(ctx context.Context) *run.Run {
	d := &i.driver
	d.lock()
	defer d.mu.Unlock()
	if d.state != adopted && d.state != stopped {
		return nil
	}
	return d.startLocked(ctx, running)
}

// Retire rules out further runs. The current one goes on until it is ended.
func (i *Informer) Retire() {
	d := &i.driver
	d.lock()
	defer d.mu.Unlock()
	if d.state == running || d.state == lastRun {
		d.state = lastRun
	} else {
		d.endLocked()
	}
}

// WasRetired reports whether further runs are ruled out.
func (i *Informer) WasRetired() bool { return i.driver.snapshot().state >= lastRun }

// Current returns the latest run, or nil.
func (i *Informer) Current() *run.Run {
	if s := i.driver.snapshot().session; s != nil {
		return s.Run
	}
	return nil
}

// HasStarted reports whether the informer has ever run. Callers find it by type
// assertion, as on client-go's informer.
func (i *Informer) HasStarted() bool { return i.Current() != nil }

// IsStopped implements cache.SharedInformer. A restart makes it false again.
func (i *Informer) IsStopped() bool {
	r := i.Current()
	return r != nil && r.Err() != nil
}
