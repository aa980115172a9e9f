package sharedinformer

import (
	"context"
	"errors"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/retry"
)

func (d *driver) specOfLocked(s *stream) *Spec {
	if d.machine.IsProposed(s.id) {
		return d.reload.spec
	}
	return d.spec
}

func (d *driver) openLocked(open watchset.Open) {
	s := &stream{informer: d.identity, id: open.Stream, key: open.Key, running: run.NewTurn(), halt: func() {}}
	spec := d.specOfLocked(s)
	if s.key.Namespace == metav1.NamespaceAll || !spec.Scope[s.key.Namespace].InShard {
		s.shard = spec.selector
	}
	s.sink = sink{contents: d.contents, stream: store.NewStream(s.key, s.shard), namespace: s.key.Namespace, onListed: func() { d.listed(s) }}
	if d.machine.IsProposed(s.id) {
		s.sink.proposedIn = d.changes.Load()
	}
	transform := d.callbacks.transform
	if s.key.Objects.Transform != d.callbacks.overrides {
		transform = config.Value(s.key.Objects.Transform)
	}
	if ofView := d.callbacks.ofView; ofView != nil && s.key.Objects.Transform == ofView.overrides {
		transform = ofView.apply
	}
	s.pipeline = object.Pipeline{
		Fields:            config.Value(s.key.Objects.Keep).Fields,
		Filter:            config.Value(s.key.Selection.Filter),
		DropManagedFields: config.Value(s.key.Objects.DropManagedFields),
		Complete:          d.config.Complete,
		ShareEqualParts:   config.Value(s.key.Objects.ShareEqualParts),
		Transform:         s.oneAtATime(transform, d.transforming),
		Index:             d.store.Index,
		Encoder:           d.config.Encoder,
	}
	var shard string
	if config.Shards(s.shard) {
		s.pipeline.Keep, shard = keepShard(s.shard, d.config.Example), s.shard.String()
	}
	options := LoopOptions{
		Options: listwatch.Options{
			Description: d.description,
			Example:     d.config.Example,
			Tweak:       s.tweak,
			Check:       func(ctx context.Context, obj metav1.Object) error { return d.checkResourceScope(ctx, s, obj) },
			Pipeline:    s.pipeline,
			Shard:       shard,
			Table:       d.table,
			Peers:       d.peersLocked(s.key.Epoch),
			Failures:    &d.failures,
			Consistent:  open.Consistent || d.session.consistent,
			OnStatus:    func(ctx context.Context, status listwatch.Status) { d.statusChanged(ctx, s, status) },
		},
		Key:          s.key,
		Selector:     s.shard,
		ErrorHandler: d.callbacks.onError,
		Guard:        func(h cache.WatchErrorHandlerWithContext) cache.WatchErrorHandlerWithContext { return d.guard(s, h) },
	}
	s.loop = spec.Sources.NewLoop(&s.sink, options)
	s.follow(spec)
	d.streams[s.id] = s
}

func (d *driver) statusChanged(ctx context.Context, s *stream, status listwatch.Status) {
	if status.GlobalScheme != "" && !d.loggedScheme.Swap(true) {
		klog.FromContext(ctx).Info("This informer reads the clientset's global scheme, so a late AddToScheme can crash it unless scheme.Isolate was called at start-up",
			"type", d.description, "reason", status.GlobalScheme)
	}
	if status.Condition.State == retry.ClusterScoped {
		d.wasClusterScoped.Store(true)
	}
	d.step(ctx, s.answered(status.Condition.State, status.Err))
}

// peersLocked returns what the streams of one server share.
func (d *driver) peersLocked(epoch watchset.Epoch) *listwatch.Peers {
	if d.peers[epoch] == nil {
		// Any other is of a server that has been left, or that a failed reload proposed.
		maps.DeleteFunc(d.peers, func(other watchset.Epoch, _ *listwatch.Peers) bool {
			return len(d.desired.streams) == 0 || other != d.desired.streams[0].key.Epoch
		})
		d.peers[epoch] = &listwatch.Peers{}
	}
	return d.peers[epoch]
}

// guard makes an informer's streams call their error handler one at a time. It keeps the
// errors of a proposed stream from it: some handlers exit, and a failed reload must do no harm.
func (d *driver) guard(s *stream, handler cache.WatchErrorHandlerWithContext) cache.WatchErrorHandlerWithContext {
	return func(ctx context.Context, names *cache.Reflector, err error) {
		d.lockAndNoticeStop()
		proposed, current, handlers := d.machine.IsProposed(s.id), d.session, d.errorHandlersOfViewsLocked()
		d.mu.Unlock()
		switch {
		case proposed:
			klog.FromContext(ctx).V(2).Info("A reload's new source failed", "err", err)
			return
		case handler != nil:
			handlers = append(handlers, handler)
		case len(handlers) == 0:
			handlers = append(handlers, s.onError)
		}
		// A handler gets the run's context, since a reload that it calls may end the stream's.
		d.reporting.Do(ctx, func(context.Context) {
			for _, handle := range handlers {
				handle(current.Context(), names, err)
			}
		})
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
	d.lockAndNoticeStop()
	proposed := d.machine.IsProposed(s.id)
	d.mu.Unlock()
	if !proposed && !errors.Is(err, errLoopPanicked) {
		utilruntime.HandleErrorWithContext(ctx, err, "The informer cannot run", "type", d.description)
		err = fmt.Errorf("%w: %w", ErrCannotRun, err)
	}
	d.step(ctx, watchset.CannotRun{Stream: s.id, Err: err})
}
