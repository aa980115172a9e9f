package sharedinformer

import (
	"context"
	"errors"
	"time"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Reload is one informer's part in a reload. The driver's lock guards it. Its caller
// makes one call at a time, and ends with Abort.
type Reload struct {
	driver *driver
	spec   *Spec
	client watchset.ClientChange
	// narrowing says how it can take objects that still exist from handlers that have not agreed, or is "".
	narrowing string
	// endDeferral is set by Seal, for a reload that is narrowing.
	endDeferral func()

	// jobs are the probes or catch-ups that the last step asked for.
	jobs []job
	// stepped is the moment of that step. A stream that it halted has read nothing later.
	stepped listwatch.Moment
	// woken is closed when the phase has changed. It is nil if nobody waits for that.
	woken chan struct{}
}

// PinSelectors keeps each stream to its selectors if its tweak now gives others. A tweak
// may read a variable that the program has changed for a reload, and that may yet fail.
func (i *Informer) PinSelectors() {
	for _, s := range i.driver.snapshot().desired.streams {
		s.pinSelectors()
	}
}

// NewReload begins a change to spec. It makes no request.
func (i *Informer) NewReload(spec Spec) (*Reload, error) {
	i.PinSelectors()
	d := &i.driver
	r := &Reload{driver: d}
	d.lock()
	old, taken := d.spec, d.reload != nil
	if !taken {
		d.reload, r.spec = r, d.shard.apply(&spec)
		r.spec.rebuildFor(d.callbacks.rebuilds)
		d.changes.Store(&changeLog{latest: map[string]string{}})
	}
	d.mu.Unlock()
	if taken {
		return nil, errors.New("another factory has this informer too, and is reloading it")
	}
	if r.client = spec.clientChange(old); !spec.LeftScopeAsDelete {
		d.lock()
		r.narrowing = d.machine.Narrowing(r.spec.proposal(r.client))
		d.mu.Unlock()
	}
	return r, nil
}

func (r *Reload) proposalLocked() watchset.Event { return r.spec.proposal(r.client) }

// Prepare syncs the new streams, waits at the barrier, and then pauses the streams that
// they replace until they have caught up. If it returns nil and the reload is not
// [Reload.Prepared], or if the error is [ErrOverdue], it may be called again. That lets
// the paused streams go on.
func (r *Reload) Prepare(ctx context.Context, barrier *Barrier) error {
	phase, err := watchset.Outdated, error(nil)
	for phase == watchset.Outdated && err == nil {
		phase, err = r.advance(ctx, r.proposalLocked)
	}
	if err != nil {
		return err
	}
	barrier.arrive()

	r.driver.lock()
	phase, _ = r.driver.machine.Reload()
	mustWait, woken := phase == watchset.Synced && len(r.driver.machine.Proposed()) > 0, r.nextWakeLocked()
	r.driver.mu.Unlock()
	if mustWait && !barrier.wait(ctx, woken) {
		return nil // Another informer is to blame, or this one has been stopped or restarted.
	}

	limited, cancel := context.WithTimeout(ctx, barrier.pauseLimit)
	defer cancel()
	_, err = r.advance(limited, func() watchset.Event { return watchset.Pause{} })
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return overdue{err}
	}
	return err
}

// advance gives the state machine an event, and returns once the reload has left Syncing or
// CatchingUp. If ctx ends first, the error says which streams it was waiting for, and why.
func (r *Reload) advance(ctx context.Context, eventLocked func() watchset.Event) (watchset.ReloadPhase, error) {
	d := r.driver
	d.lock()
	woken := r.nextWakeLocked()
	r.jobs = nil
	d.stepLocked(eventLocked())
	r.stepped = listwatch.Now()
	phase, err := d.machine.Reload()
	jobs, current := r.jobs, d.session
	d.mu.Unlock()
	if phase != watchset.Syncing && phase != watchset.CatchingUp {
		return phase, err
	}

	outcome, problems := current.runJobs(ctx, woken, "the reload of "+d.description, jobs)
	for outcome != jobFailed && ctx.Err() == nil && !r.await(ctx, woken) {
		// A watch that follows failed ones comes to count as open by lasting, with no event.
		for _, s := range r.awaited() {
			if status := s.loop.Status(); status.Watching {
				d.step(ctx, s.answered(status))
			}
		}
	}

	d.lock()
	phase, err = d.machine.Reload()
	d.mu.Unlock()
	if phase == watchset.Syncing {
		problems = because(problems, r.Progress())
	} else if phase != watchset.CatchingUp {
		return phase, err
	}
	return phase, because(context.Cause(ctx), problems)
}

func (r *Reload) await(ctx context.Context, woken <-chan struct{}) bool {
	select {
	case <-woken:
		return true
	case <-ctx.Done():
	case <-time.After(time.Second):
	}
	return false
}

func (r *Reload) nextWakeLocked() <-chan struct{} {
	r.woken = make(chan struct{})
	return r.woken
}

func (r *Reload) wakeLocked() {
	if r.woken != nil {
		close(r.woken)
		r.woken = nil
	}
}

// awaited returns the proposed streams that the reload is waiting for.
func (r *Reload) awaited() (streams []*stream) {
	d := r.driver
	d.lock()
	defer d.mu.Unlock()
	for _, id := range d.machine.Proposed() {
		if d.machine.Awaits(id) {
			streams = append(streams, d.streams[id])
		}
	}
	return streams
}

// Progress says what Prepare is waiting for, or returns nil if it cannot tell.
func (r *Reload) Progress() error { return problemsOf(r.awaited()) }

// Prepared reports whether the reload can be committed. That holds until the next Start.
func (r *Reload) Prepared() bool {
	r.driver.lock()
	defer r.driver.mu.Unlock()
	phase, _ := r.driver.machine.Reload()
	return phase == watchset.Prepared
}

// Commit makes the spec the informer's. It neither blocks nor calls the program's code. If
// the store cuts over, handlers hear of that only once gate is closed.
func (r *Reload) Commit(gate <-chan struct{}) CutOver {
	d := r.driver
	d.lock()
	defer d.mu.Unlock()
	if d.session != nil {
		d.former.note(d.spec)
	}
	d.spec = r.spec
	if d.session == nil && r.spec.transform() != d.callbacks.overrides {
		// SetTransform may still be called, and must then replace this spec's transform.
		d.callbacks.transform, d.callbacks.overrides = config.Value(r.spec.transform()), r.spec.transform()
	}
	d.publisher.Configure(r.spec.Resync, r.spec.Backlog)
	old := d.desired
	due := d.actLocked(watchset.Commit{})
	if d.desired != old { // No snapshot has it yet.
		d.desired.takesOver = due && run.IsClosed(old.served)
		if r.endDeferral != nil {
			d.afterCutOver, r.endDeferral = append(d.afterCutOver, r.endDeferral), nil
		}
	}
	d.reload = nil
	d.changes.Store(nil)
	for _, s := range d.desired.streams {
		s.follow(r.spec)
	}
	if !due {
		return CutOver{}
	}
	d.gate = gate
	return CutOver{stored: d.due.stored, done: d.cutOverSoonLocked(), ended: d.session.Done()}
}

// Abort undoes the reload, unless it has been committed. It is the last call either way.
func (r *Reload) Abort() {
	d := r.driver
	d.lock()
	if d.reload == r {
		d.stepLocked(watchset.Abort{})
		d.reload = nil
		d.changes.Store(nil)
	}
	endDeferral := r.endDeferral
	r.endDeferral = nil
	d.mu.Unlock()
	if endDeferral != nil {
		endDeferral()
	}
}
