package shared

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/stock"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// loop is a reflector, or its stand-in for an informer that is not ours.
type loop interface {
	Version() string
	Applied() string
	Tune(listwatch.Tuning)
	Status() listwatch.Status
	WaitForFresh(context.Context) error
	WaitForVersion(ctx context.Context, version string) error
}

// feed is the list/watch loop of one namespace, and the sink that it writes to.
type feed struct {
	identity
	informer *Informer
	loop     loop
	run      func(context.Context, *Origin) error
	// running keeps a run from starting before the last has returned.
	running run.Turn
	context atomic.Pointer[context.Context] // of the run that has that turn
	session atomic.Pointer[session]         // which that run belongs to

	spec atomic.Pointer[Spec] // the latest that it serves
	// candidate says that it belongs to a reload that has not been committed.
	candidate atomic.Bool
	retired   atomic.Bool
	// pinned says that a reload has asked for another selection. The tweak may read a
	// variable that now gives that one, and the feed must keep to its own.
	pinned atomic.Bool
	// broken is why a candidate cannot run.
	broken atomic.Pointer[error]
	// told is a version up to which handlers have heard from an earlier feed.
	told atomic.Pointer[string]

	// Guarded by the informer's mu.
	origin *Origin
	halt   context.CancelFunc

	// Guarded by the informer's changes.
	live    bool    // it writes to the store
	shadow  *shadow // nil before the first list, and once live
	version string  // of the last write
	// inherits says that it went live on a 404, over objects that came from another
	// server or selector. Its first list shows which of them have left the scope.
	inherits bool
}

// newFeedLocked returns a feed that is not running. If consistent, its first list
// is not older than anything in the store.
func (i *Informer) newFeedLocked(id identity, spec Spec, consistent bool) *feed {
	f := &feed{identity: id, informer: i, running: run.NewTurn(), halt: func() {}}
	transform, onError := f.oneAtATime(i.transformLocked(spec)), i.onError
	if spec.Origin.Construct != nil {
		f.useStock(transform, onError)
	} else {
		f.useReflector(transform, onError, consistent)
	}
	f.followLocked(spec)
	return f
}

func (f *feed) useStock(transform cache.TransformFunc, onError cache.WatchErrorHandlerWithContext) {
	l := stock.New(f, stock.Options{
		Description: f.informer.description,
		Transform:   transform,
		OnError:     onError,
		Context:     f.handlerContext,
		Quiet:       f.candidate.Load,
		OnStatus:    f.onStatus,
	})
	f.loop, f.run = l, func(ctx context.Context, origin *Origin) error { return l.Run(ctx, origin.Construct()) }
}

func (f *feed) useReflector(transform cache.TransformFunc, onError cache.WatchErrorHandlerWithContext, consistent bool) {
	i := f.informer
	if onError == nil {
		onError = cache.DefaultWatchErrorHandler
	}
	// Error handlers take a client-go reflector, to read its names. It never runs.
	nameplate := cache.NewReflectorWithOptions(&cache.ListWatch{}, nil, nil,
		cache.ReflectorOptions{Name: "safeinformer", TypeDescription: i.description})
	r := listwatch.New(f, listwatch.Options{
		Description: i.description,
		Example:     i.config.Example,
		Tweak: func(options *metav1.ListOptions) {
			if tweak := f.spec.Load().Tweak; tweak != nil {
				tweak(options)
			}
			if f.pinned.Load() {
				f.selection.Impose(options)
			}
		},
		DropManagedFields: config.Value(f.build.DropManagedFields),
		Transform:         transform,
		Consistent:        consistent,
		OnStatus:          f.onStatus,
		OnError: func(ctx context.Context, err error) {
			if f.candidate.Load() {
				// Some handlers exit, and a failed reload must do no harm.
				klog.FromContext(ctx).V(2).Info("A reload's new source failed", "err", err)
				return
			}
			i.reporting.Do(ctx, func(context.Context) { onError(f.handlerContext(), nameplate, err) })
		},
	})
	f.loop, f.run = r, func(ctx context.Context, origin *Origin) error {
		source, err := origin.Connect(f.namespace, f.build)
		if err == nil {
			r.Run(ctx, source)
		}
		return err
	}
}

// handlerContext is for error handlers. It outlasts the feed's own, which a reload
// that the handler calls may end.
func (f *feed) handlerContext() context.Context { return f.session.Load().Context() }

// oneAtATime keeps an informer's feeds from calling a transform at once, which
// client-go's informer never does.
func (f *feed) oneAtATime(transform cache.TransformFunc) cache.TransformFunc {
	if transform == nil {
		return nil
	}
	return func(obj any) (result any, err error) {
		err = context.Canceled
		f.informer.transforming.Do(*f.context.Load(), func(context.Context) { result, err = transform(obj) })
		return result, err
	}
}

func (f *feed) onStatus(_ context.Context, status listwatch.Status) {
	f.informer.learnScope(f, status)
	if status.Missing {
		f.informer.settle()
	}
	f.informer.changed.broadcast()
}

// followLocked takes on what a spec can change without a new list.
func (f *feed) followLocked(spec Spec) {
	f.origin = spec.Origin
	f.spec.Store(&spec)
	f.loop.Tune(spec.Tuning)
}

var errLoopPanicked = errors.New("the list/watch loop panicked")

// startLocked runs the loop as a task of s, in place of any earlier run.
func (f *feed) startLocked(s *session) {
	f.halt()
	ctx, halt := context.WithCancel(s.Context())
	f.halt = halt

	origin, launch := f.origin, s.Go
	if origin.Construct != nil {
		launch = s.GoStock
	}
	launch("the list/watch loop of "+f.informer.description+", or its transform, index function or error handler", func(context.Context) {
		// This stands only after a panic that the program has chosen to survive.
		err := errLoopPanicked
		defer func() {
			if err != nil && ctx.Err() == nil {
				f.fail(ctx, s, err)
			}
		}()
		f.running.Do(ctx, func(ctx context.Context) {
			f.context.Store(&ctx)
			f.session.Store(s)
			err = f.run(ctx, origin)
		})
	})
}

func (f *feed) fail(ctx context.Context, s *session, err error) {
	switch {
	case f.candidate.Load():
		f.broken.Store(&err)
		f.informer.changed.broadcast()
	case errors.Is(err, errLoopPanicked):
		s.Cancel(err)
	default:
		utilruntime.HandleErrorWithContext(ctx, err, "The informer cannot run", "type", f.informer.description)
		s.Cancel(fmt.Errorf("%w: %w", ErrCannotRun, err))
	}
}

// retireLocked ends the feed for good. It does not wait, since the caller may be
// the feed's own error handler.
func (f *feed) retireLocked() {
	f.retired.Store(true)
	f.halt()
}

// absent reports whether a 404 is all that the feed needs to have heard.
func (f *feed) absent(status listwatch.Status) bool {
	return status.Missing && f.spec.Load().Tuning.Optional
}

// covers reports whether a key names an object in the feed's namespace.
func (f *feed) covers(key string) bool {
	rest, ok := strings.CutPrefix(key, f.namespace)
	return f.namespace == "" || (ok && strings.HasPrefix(rest, "/"))
}

func (f *feed) overlaps(other *feed) bool {
	return f.namespace == other.namespace || f.namespace == "" || other.namespace == ""
}
