package sharedinformer

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// viewTransform is a transform that a view has set. The store is shared, so it shapes every reader's objects.
// It stays after its view has ended, until the next view sets another, or a view or the factory starts with none.
type viewTransform struct {
	// view is the context of the latest view to have set it. The driver's lock guards it.
	view context.Context
	// overrides is the option that it stands in for, until a reload passes another.
	overrides *cache.TransformFunc
	// function is replaced when the transform is, since old streams run on until new ones have listed.
	function atomic.Pointer[cache.TransformFunc]
}

func (t *viewTransform) apply(obj any) (any, error) {
	if transform := *t.function.Load(); transform != nil {
		return transform(obj)
	}
	return obj, nil
}

// SetTransform implements cache.SharedInformer. Unless the informer has this same func value already,
// every object is read again. It is refused if that would change objects under a reader that expects none.
func (v *View) SetTransform(transform cache.TransformFunc) error {
	d := &v.driver
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	current := d.callbacks.ofView
	running := func(other *View) bool { return other.hold.Lasts() }
	switch {
	case v.hold != nil:
		return errStarted
	case v.ctx.Err() != nil:
		return fmt.Errorf("set a transform: the view has ended: %w", context.Cause(v.ctx))
	// Two reflect.Values of funcs are equal only if they hold the same closure.
	case current != nil && reflect.ValueOf(*current.function.Load()) == reflect.ValueOf(transform):
		current.view = v.ctx
		return nil
	case current == nil && transform == nil:
		return nil
	case v.options.Rebuild == nil, slices.ContainsFunc(d.views, running), current == nil && d.owner.hold.Lasts():
		return fmt.Errorf("%w, for its factory or another view: give the transform to the factory, with WithTransform", errStarted)
	}
	d.replaceViewTransformLocked(transform)
	d.callbacks.rebuild = v.options.Rebuild
	d.callbacks.ofView = &viewTransform{view: v.ctx, overrides: d.spec.transform()}
	d.callbacks.ofView.function.Store(&transform)
	return nil
}

// dropEndedTransformLocked is called for a start by somebody who has not asked for the transform of an earlier view.
func (d *driver) dropEndedTransformLocked() {
	current := d.callbacks.ofView
	if current != nil && current.view.Err() != nil && !slices.ContainsFunc(d.views, func(v *View) bool { return v.hold.Lasts() }) {
		d.replaceViewTransformLocked(d.callbacks.transform)
		d.callbacks.ofView = nil
	}
}

// rebuildSoonLocked reads the objects again in a task of the current run, whose waits cover that.
func (d *driver) rebuildSoonLocked() {
	rebuild, done := d.callbacks.rebuild, make(chan struct{})
	d.rebuilt = done
	if !d.session.Go("the new list of "+d.description, func(ctx context.Context) {
		defer close(done)
		d.retry(ctx, func() error {
			if !d.needsRebuild() {
				return nil
			}
			return rebuild(ctx)
		})
	}) {
		close(done)
	}
}

// awaitRebuild returns once no rebuild of the factory's is in progress, or ctx has ended.
func (d *driver) awaitRebuild(ctx context.Context) {
	d.lockAndNoticeStop()
	rebuilt := d.rebuilt
	d.mu.Unlock()
	if rebuilt != nil {
		select {
		case <-rebuilt:
		case <-ctx.Done():
		}
	}
}

// retry calls try until it succeeds, and reports whether it has before ctx ended.
func (d *driver) retry(ctx context.Context, try func() error) bool {
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Steps: 6, Cap: 30 * time.Second}
	for {
		err := try()
		if ctx.Err() != nil || err == nil {
			return ctx.Err() == nil
		}
		utilruntime.HandleErrorWithContext(ctx, err, "An informer cannot catch up; will retry", "type", d.description)
		select {
		case <-time.After(backoff.Step()):
		case <-ctx.Done():
		}
	}
}

func (d *driver) replaceViewTransformLocked(next cache.TransformFunc) {
	if current := d.callbacks.ofView; current != nil {
		current.function.Store(&next)
	}
	if d.session != nil {
		d.callbacks.rebuilds++
	}
}

// needsRebuild reports whether the store may have objects that another transform has shaped.
func (d *driver) needsRebuild() bool {
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	return d.spec.rebuilds != d.callbacks.rebuilds
}

// rebuildFor gives the streams other keys than they had before the last change of a view's transform.
func (s *Spec) rebuildFor(rebuilds int) {
	s.rebuilds = rebuilds
	for namespace, target := range s.Scope {
		target.Objects.Relists += rebuilds
		s.Scope[namespace] = target
	}
}

// SetWatchErrorHandler implements cache.SharedInformer.
func (v *View) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	return v.SetWatchErrorHandlerWithContext(withContext(handler))
}

// SetWatchErrorHandlerWithContext implements cache.SharedInformer. The handler is called while the view runs.
func (v *View) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	v.driver.lockAndNoticeStop()
	defer v.driver.mu.Unlock()
	if v.hold != nil {
		return errStarted
	}
	v.onError = handler
	return nil
}

func (d *driver) errorHandlersOfViewsLocked() (handlers []cache.WatchErrorHandlerWithContext) {
	for _, v := range d.views {
		if v.onError != nil && v.hold.Lasts() {
			handlers = append(handlers, v.onError)
		}
	}
	return handlers
}
