package sharedinformer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// driver gives events to an informer's state machine, and carries out its actions.
type driver struct {
	*parts

	// mu is taken by lock. It is never held into the store, or the program's code.
	mu        sync.Mutex
	state     lifecycle
	session   *session // the latest run; nil until the first
	spec      *Spec    // in force
	callbacks callbacks
	machine   watchset.Set
	streams   map[watchset.ID]*stream
	desired   *generation
	due       *generation // waits for its cut-over; nil if none does
	reload    *Reload     // nil if there is none
}

// generation is one set of desired streams. It does not change.
type generation struct {
	streams []*stream
	// served is closed when the store shows them, and superseded when others are desired.
	served, superseded chan struct{}
}

func newGeneration(streams []*stream) *generation {
	return &generation{streams, make(chan struct{}), make(chan struct{})}
}

// callbacks are what the program has set on the informer itself.
type callbacks struct {
	onError   cache.WatchErrorHandlerWithContext
	transform cache.TransformFunc
	// overrides is the option that transform stands in for, until a reload passes another.
	overrides *cache.TransformFunc
}

// step reports an event of a stream, unless ctx, which is that of its loop, has ended.
func (d *driver) step(ctx context.Context, event watchset.Event) {
	d.lock()
	defer d.mu.Unlock()
	if ctx.Err() == nil {
		d.stepLocked(event)
	}
}

// stepLocked carries out what follows from an event. It leaves a cut-over to a task.
func (d *driver) stepLocked(event watchset.Event) {
	if d.actLocked(event) {
		d.cutOverSoonLocked()
	}
}

// listed makes any cut-over on the stream's own goroutine, before the first event of its
// watch. Handlers are to get that as an event, and not as part of the list.
func (d *driver) listed(s *stream) {
	d.lock()
	due := d.actLocked(watchset.Listed{Stream: s.id})
	d.mu.Unlock()
	if due {
		d.cutOver()
	}
}

// actLocked carries out every action but a cut-over, and reports whether one has become due.
func (d *driver) actLocked(event watchset.Event) (due bool) {
	for _, action := range d.machine.Step(event) {
		switch a := action.(type) {
		case watchset.Open:
			d.openLocked(a)
		case watchset.Run:
			d.runLocked(d.streams[a.Stream])
		case watchset.Halt:
			d.streams[a.Stream].halt()
		case watchset.Retire:
			d.streams[a.Stream].halt() // There is no wait, since its own error handler may be the caller.
			delete(d.streams, a.Stream)
		case watchset.Desire:
			close(d.desired.superseded)
			d.desired = newGeneration(d.streamsLocked(a.Streams))
		case watchset.CutOver:
			d.due, due = d.desired, true
		case watchset.Fail:
			d.session.Cancel(a.Err)
		case watchset.Probe:
			d.reload.addProbe(d.streams[a.Stream])
		case watchset.CatchUp:
			d.reload.addCatchUp(d.streams[a.Stream], d.streamsLocked(a.Replaces))
		case watchset.Wake:
			d.reload.wakeLocked()
		}
	}
	return due
}

func (d *driver) streamsLocked(ids []watchset.ID) []*stream {
	streams := make([]*stream, len(ids))
	for n, id := range ids {
		streams[n] = d.streams[id]
	}
	return streams
}

func (d *driver) specOfLocked(s *stream) *Spec {
	if d.machine.IsProposed(s.id) {
		return d.reload.spec
	}
	return d.spec
}

func (d *driver) openLocked(open watchset.Open) {
	s := &stream{id: open.Stream, key: open.Key, running: run.NewTurn(), halt: func() {}}
	s.sink = sink{parts: d.parts, stream: store.NewStream(s.key), onListed: func() { d.listed(s) }}
	transform := d.callbacks.transform
	if s.key.Objects.Transform != d.callbacks.overrides {
		transform = config.Value(s.key.Objects.Transform)
	}
	spec := d.specOfLocked(s)
	s.loop = spec.Sources.NewLoop(&s.sink, LoopOptions{
		Options: listwatch.Options{
			Description:       d.description,
			Example:           d.config.Example,
			Tweak:             s.tweak,
			DropManagedFields: config.Value(s.key.Objects.DropManagedFields),
			Transform:         s.oneAtATime(transform),
			Consistent:        open.Consistent,
			OnStatus:          func(ctx context.Context, status listwatch.Status) { d.step(ctx, s.answered(status)) },
		},
		Key:          s.key,
		ErrorHandler: d.callbacks.onError,
		Guard:        func(h cache.WatchErrorHandlerWithContext) cache.WatchErrorHandlerWithContext { return d.guard(s, h) },
	})
	s.follow(spec)
	d.streams[s.id] = s
}

// guard makes an informer's streams call their error handler one at a time. It keeps the
// errors of a proposed stream from it: some handlers exit, and a failed reload must do no harm.
func (d *driver) guard(s *stream, handler cache.WatchErrorHandlerWithContext) cache.WatchErrorHandlerWithContext {
	return func(ctx context.Context, names *cache.Reflector, err error) {
		d.lock()
		proposed, current := d.machine.IsProposed(s.id), d.session
		d.mu.Unlock()
		if proposed {
			klog.FromContext(ctx).V(2).Info("A reload's new source failed", "err", err)
			return
		}
		// The handler gets the run's context, since a reload that it calls may end the stream's.
		d.reporting.Do(ctx, func(context.Context) { handler(current.Context(), names, err) })
	}
}

// ErrCannotRun is in the cause of a run that ended because it had no source.
// Unlike a stopped informer, that one is tried again by any Start.
var ErrCannotRun = errors.New("the informer cannot run")

// errLoopPanicked is seen only in a program that has chosen to survive panics.
var errLoopPanicked = errors.New("the list/watch loop panicked")

func (d *driver) runLocked(s *stream) {
	s.halt()
	ctx, halt := context.WithCancel(d.session.Context())
	spec := d.specOfLocked(s)
	s.halt = halt
	s.follow(spec)
	d.session.Go("the list/watch loop of "+d.description+", or its transform, index function or error handler", func(context.Context) {
		err := errLoopPanicked
		defer func() { d.loopEnded(ctx, s, err) }()
		s.running.Do(ctx, func(ctx context.Context) {
			s.runContext.Store(&ctx)
			err = s.loop.Run(ctx, spec.Sources)
		})
	})
}

func (d *driver) loopEnded(ctx context.Context, s *stream, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	d.lock()
	proposed := d.machine.IsProposed(s.id)
	d.mu.Unlock()
	if !proposed && !errors.Is(err, errLoopPanicked) {
		utilruntime.HandleErrorWithContext(ctx, err, "The informer cannot run", "type", d.description)
		err = fmt.Errorf("%w: %w", ErrCannotRun, err)
	}
	d.step(ctx, watchset.Answered{Stream: s.id, Answer: watchset.CannotRun, Err: err})
}

// cutOverSoonLocked makes the cut-over that is due in a task, since it calls index functions.
// The channel is closed when that is over. If the run has ended, the next Start tries again.
func (d *driver) cutOverSoonLocked() <-chan struct{} {
	current, done := d.session, make(chan struct{})
	started := current.Go("an index function of "+d.description, func(context.Context) {
		err := errLoopPanicked
		defer func() {
			if err != nil {
				current.Cancel(err)
			}
			close(done)
		}()
		d.cutOver()
		err = nil
	})
	if !started {
		close(done)
	}
	return done
}

// cutOver returns once the store has made the cut-over that is due, if there is one.
func (d *driver) cutOver() {
	d.publisher.PublishCutOver(func() ([]store.Delta, chan<- struct{}) {
		d.lock()
		due := d.due
		d.mu.Unlock()
		if due == nil {
			return nil, nil
		}
		streams := make([]*store.Stream, len(due.streams))
		for n, s := range due.streams {
			streams[n] = s.sink.stream
		}
		deltas := d.store.CutOver(streams)
		d.lock()
		defer d.mu.Unlock()
		if d.due == due {
			d.due = nil
		}
		return deltas, due.served
	})
}
