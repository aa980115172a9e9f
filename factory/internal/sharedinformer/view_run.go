package sharedinformer

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

var (
	errViewShutDown = errors.New("the view has been shut down")
	errRetired      = errors.New("the informer's factory has been shut down, or has removed it")
)

// viewSession is one run of a view. It ends with the view's hold, or with the informer's run.
type viewSession struct {
	*run.Run
	// fresh is closed once the store has been proved fresh as of the run's beginning.
	fresh chan struct{}
}

func (v *View) current() *viewSession {
	v.driver.lockAndNoticeStop()
	defer v.driver.mu.Unlock()
	return v.session
}

// Start runs the view until ctx or the view ends, and starts or resumes the informer. It reports
// whether it did: not if the view is running already, or can never run again.
func (v *View) Start(ctx context.Context) bool {
	d := &v.driver
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	if v.retired || v.ctx.Err() != nil || d.state >= lastRun || (v.hold.Lasts() && (d.state == running || v.options.Passive)) {
		return false
	}
	d.dropEndedTransformLocked()
	v.hold = run.NewLimitedHold(ctx, v.ctx)
	if !v.options.Passive {
		d.holdLocked(v.hold, !v.options.Unproved)
	}
	if d.state == running {
		v.beginLocked(false)
	}
	return true
}

// beginLocked gives a view that has been started a run, unless it has one. The informer is running.
// listsAreFresh says that its first lists are yet to be made, and will be of the server's latest state.
func (v *View) beginLocked(listsAreFresh bool) {
	if !v.hold.Lasts() || (v.session != nil && v.session.Err() == nil) {
		return
	}
	d := &v.driver
	s, shared := &viewSession{d.trackLocked(run.Start("the end of a view of "+d.description, func() {}, v.hold)), make(chan struct{})}, d.session
	v.session, v.runs = s, append(slices.DeleteFunc(v.runs, (*run.Run).Finished), s.Run)
	s.Go("the freshness check of a view of "+d.description, func(ctx context.Context) {
		if v.catchUp(ctx, shared, listsAreFresh || v.options.Unproved) {
			v.opening.Do(ctx, func(context.Context) {
				v.handlers.Open(s.Run)
				close(s.fresh)
			})
		}
	})
}

// catchUp returns true once the store is fit for the view, or false if a run ends first.
func (v *View) catchUp(ctx context.Context, shared *session, syncWillDo bool) bool {
	d := &v.driver
	return d.retry(ctx, func() error {
		for d.needsRebuild() {
			if err := v.options.Rebuild(ctx); err != nil {
				return err
			}
			syncWillDo = false
		}
		if syncWillDo {
			select {
			case <-v.publisher.Synced():
			case <-ctx.Done():
			}
			return nil
		}
		err := v.waitFor(ctx, shared, proveAsFarAsPossible)
		if shared.Err() != nil {
			d.snapshot() // This ends the view's run too.
		}
		return err
	})
}

// Run implements cache.SharedInformer.
func (v *View) Run(stopCh <-chan struct{}) { v.RunWithContext(wait.ContextForChannel(stopCh)) }

// RunWithContext implements cache.SharedInformer. It returns once the view's handlers have.
func (v *View) RunWithContext(ctx context.Context) {
	if !v.Start(ctx) {
		v.warnNotRun(ctx)
	} else if s := v.current(); s != nil {
		s.Wait()
	}
}

// HasStarted reports whether the view has ever been started.
func (v *View) HasStarted() bool {
	v.driver.lockAndNoticeStop()
	defer v.driver.mu.Unlock()
	return v.hold != nil
}

// IsStopped implements cache.SharedInformer.
func (v *View) IsStopped() bool {
	v.driver.lockAndNoticeStop()
	defer v.driver.mu.Unlock()
	return v.hold != nil && (!v.hold.Lasts() || (v.session != nil && v.session.Err() != nil))
}

// WasRetired reports whether further runs of the view are ruled out.
func (v *View) WasRetired() bool { return v.ctx.Err() != nil || v.Informer.WasRetired() }

// Retire rules out further starts of the view, and returns its runs that may have goroutines.
func (v *View) Retire() []*run.Run {
	v.driver.lockAndNoticeStop()
	defer v.driver.mu.Unlock()
	v.retired = true
	return slices.Clone(v.runs)
}

// WaitForSync waits until the store has been proved fresh as of the view's latest start.
func (v *View) WaitForSync(ctx context.Context) error {
	s := v.current()
	if s == nil {
		return v.whyNeverRan()
	}
	select {
	case <-s.fresh:
	case <-s.Done():
	case <-ctx.Done():
	}
	if run.IsClosed(s.fresh) {
		return nil
	}
	return because(whyNot(ctx, s.Run), v.Progress())
}

func (v *View) whyNeverRan() error {
	switch {
	case v.ctx.Err() != nil:
		return context.Cause(v.ctx)
	case v.Informer.WasRetired():
		return errRetired
	case v.HasStarted():
		return errors.New("the informer is stopped: its stop channel was closed before the start")
	default:
		return errNeverStarted
	}
}

// WaitForFresh is that of the informer, for a view that is running. The view has synced by then.
func (v *View) WaitForFresh(ctx context.Context) error {
	switch s := v.current(); {
	case s == nil:
		return v.whyNeverRan()
	case s.Err() != nil:
		return whyNot(ctx, s.Run)
	}
	if err := v.Informer.WaitForFresh(ctx); err != nil {
		return err
	}
	return v.WaitForSync(ctx)
}
