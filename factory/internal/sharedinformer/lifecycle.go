package sharedinformer

import (
	"context"
	"errors"
	"slices"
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
	// stopped: its factory, a view or Run may start it again.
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
	// consistent says that the first lists are of the server's latest state, since a view asked for the run.
	consistent bool
	// fresh says that a wait has seen the store catch up during this run.
	fresh atomic.Bool
}

// owner is the start of an informer by its factory, or by its own Run. Views start it beside that.
type owner struct {
	hold *run.Hold // nil if it has not been started so in the current run
	// byRun says that the hold is from Run, which a factory's Shutdown does not wait for.
	byRun bool
	// ever says that there has been a hold.
	ever bool
}

// lockAndNoticeStop takes the driver's lock, and tells the state machine if the run has ended.
// So whoever has closed a stop channel finds the informer stopped.
func (d *driver) lockAndNoticeStop() {
	d.mu.Lock()
	d.noticeEndLocked()
}

func (d *driver) noticeEndLocked() {
	if (d.state != running && d.state != lastRun) || d.session.Err() == nil {
		return
	}
	d.stepLocked(watchset.Stop{})
	d.owner.hold = nil
	for _, v := range d.views {
		if v.session != nil {
			v.session.Cancel(d.session.Err())
		}
	}
	if d.state == lastRun {
		d.endLocked()
	} else {
		d.state = stopped
	}
}

func (d *driver) endLocked() {
	d.state = ended
	d.publisher.Close()
	for _, v := range d.views {
		v.handlers.Close()
	}
}

// snapshot is a driver at one moment.
type snapshot struct {
	state   lifecycle
	session *session
	desired *generation
}

func (d *driver) snapshot() snapshot {
	d.lockAndNoticeStop()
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

// startLocked begins a run that lasts while any of the holds does.
func (d *driver) startLocked(state lifecycle, consistent bool, holds ...*run.Hold) {
	r := d.trackLocked(run.Start("the end of the informer for "+d.description, func() { d.snapshot() }, holds...))
	d.state, d.session = state, &session{Run: r, restart: d.session != nil, consistent: consistent && d.session == nil}
	d.publisher.Start(r)
	d.actLocked(watchset.Start{})
	if d.due != nil { // It may be left from the last run.
		d.cutOverSoonLocked()
	}
	for _, v := range d.views {
		v.beginLocked(d.session.consistent)
	}
}

func (d *driver) trackLocked(r *run.Run) *run.Run {
	d.runs = append(slices.DeleteFunc(d.runs, (*run.Run).Finished), r)
	return r
}

// holdLocked keeps an adopted informer running for as long as a hold lasts, and starts it if need be.
// It is false if further runs are ruled out.
func (d *driver) holdLocked(hold *run.Hold, consistent bool) bool {
	if d.state == running && d.session.Extend(hold) {
		return true
	}
	if d.noticeEndLocked(); d.state != adopted && d.state != stopped {
		return false
	}
	d.startLocked(running, consistent, append([]*run.Hold{hold}, d.holdsOfViewsLocked()...)...)
	return true
}

// holdForOwnerLocked is holdLocked for the factory, or for the informer's own Run.
func (d *driver) holdForOwnerLocked(hold *run.Hold) bool {
	d.dropEndedTransformLocked()
	if !d.holdLocked(hold, false) {
		return false
	}
	if d.spec.rebuilds != d.callbacks.rebuilds {
		d.rebuildSoonLocked()
	}
	return true
}

func (d *driver) holdsOfViewsLocked() (holds []*run.Hold) {
	for _, v := range d.views {
		if v.hold.Lasts() && !v.options.Passive {
			holds = append(holds, v.hold)
		}
	}
	return holds
}

// Adopt puts the informer under a factory. The factory's transform and shard selector replace
// the constructor's, as in client-go. An informer that has run keeps its spec until a reload.
func (i *Informer) Adopt(spec Spec) {
	d := &i.driver
	d.lockAndNoticeStop()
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

// RunWithContext implements cache.SharedInformer. It resumes a factory's informer that has stopped.
// One that no factory owns runs once, as client-go's does.
func (i *Informer) RunWithContext(ctx context.Context) {
	// A factory may yet adopt it, and must then know what its stream selects.
	own := watchset.Target{Tweak: i.config.Tweak}
	if i.driver.snapshot().state == created {
		own.Selection, _ = config.Select(own.Tweak) // The server answers for a malformed selector.
	}
	d, hold, started := &i.driver, run.NewHold(ctx), true
	d.lockAndNoticeStop()
	if d.state == created {
		d.setSpecLocked(i.config.spec(own))
		d.startLocked(lastRun, false, hold)
	} else {
		started = !d.owner.hold.Lasts() && d.holdForOwnerLocked(hold)
	}
	if started {
		d.owner = owner{hold: hold, byRun: true, ever: true}
	}
	current := d.session
	d.mu.Unlock()
	if !started {
		i.warnNotRun(ctx)
		return
	}
	select {
	case <-current.Done():
	case <-ctx.Done():
	}
	if current.Err() != nil { // Otherwise a view keeps it running.
		current.Wait()
	}
}

func (i *Informer) warnNotRun(ctx context.Context) {
	klog.FromContext(ctx).Info("Warning: Run does nothing, since the informer is running already or can never run again", "type", i.description)
}

// Start runs an adopted informer under a hold of its factory's, and reports whether it did. It does not
// if the informer has been started and not stopped, or has ended. It resumes one that was stopped on
// purpose only if revive is set, and otherwise returns [ErrStoppedOnPurpose].
func (i *Informer) Start(hold *run.Hold, revive bool) (bool, error) {
	d := &i.driver
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	switch {
	case d.owner.hold.Lasts():
		return false, nil
	case d.owner.ever && !revive && !errors.Is(d.session.Err(), ErrCannotRun):
		return false, ErrStoppedOnPurpose
	case !d.holdForOwnerLocked(hold):
		return false, nil
	}
	d.owner = owner{hold: hold, ever: true}
	return true, nil
}

// ErrStoppedOnPurpose says that an informer's own stop channel has closed.
var ErrStoppedOnPurpose = errors.New("its own stop channel has closed")

// RunsUnder reports whether the informer is running because of a hold that was passed to Start.
func (i *Informer) RunsUnder(hold *run.Hold) bool {
	i.driver.lockAndNoticeStop()
	defer i.driver.mu.Unlock()
	return i.driver.owner.hold == hold && hold.Lasts()
}

// ResumeForViews starts an informer that was stopped although views still want it to run.
func (i *Informer) ResumeForViews() {
	d := &i.driver
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	if holds := d.holdsOfViewsLocked(); d.state == stopped && len(holds) > 0 {
		d.startLocked(running, false, holds...)
	}
}

// Stop ends the current run, whoever has started it. It does not wait.
func (i *Informer) Stop(cause error) {
	d := &i.driver
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	if d.session != nil {
		d.session.Cancel(cause)
		d.noticeEndLocked()
	}
}

// Runs returns the runs that may have goroutines, but not one that the program's own call of Run keeps going.
func (i *Informer) Runs() []*run.Run {
	d := &i.driver
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.runs), func(r *run.Run) bool { return r == d.session.Run && d.owner.byRun && d.owner.hold.Lasts() })
}

// Retire rules out further runs. The current one goes on until it is ended.
func (i *Informer) Retire() {
	d := &i.driver
	d.lockAndNoticeStop()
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
