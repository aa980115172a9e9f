package sharedinformer

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// stream is the list/watch loop of one namespace, or of all. What it is doing is known
// only to the state machine.
type stream struct {
	id   watchset.ID
	key  watchset.Key
	sink sink
	loop Loop
	// shard is the selector that it was opened with, or nil.
	shard sharding.Selector

	spec atomic.Pointer[Spec] // the latest that it belongs to
	// pinned says that its tweak has come to give other selectors than those in its key.
	pinned atomic.Bool

	// running keeps a run of the loop from starting before the last has returned.
	running    run.Turn
	runContext atomic.Pointer[context.Context] // of the run that has that turn
	halt       context.CancelFunc              // guarded by the driver's lock
}

// follow takes on what a spec can change without a new list.
func (s *stream) follow(spec *Spec) {
	s.spec.Store(spec)
	tuning := spec.Tuning
	tuning.OptionalNamespace = s.isOptional(spec)
	s.loop.Tune(tuning)
}

// isOptional reports whether spec makes the stream's namespace optional.
func (s *stream) isOptional(spec *Spec) bool {
	return s.key.Namespace != metav1.NamespaceAll && spec.Scope[s.key.Namespace].Optional
}

func (s *stream) target() watchset.Target { return s.spec.Load().Scope.For(s.key.Namespace) }

func (s *stream) tweak(options *metav1.ListOptions) {
	if tweak := s.target().Tweak; tweak != nil {
		tweak(options)
	}
	if s.pinned.Load() {
		s.key.Selection.Impose(options)
	}
	if s.key.Except != "" {
		others := ",metadata.namespace!=" + strings.ReplaceAll(s.key.Except, ",", ",metadata.namespace!=")
		options.FieldSelector = strings.TrimPrefix(options.FieldSelector+others, ",")
	}
}

func (s *stream) pinSelectors() {
	if selection, _ := config.Select(s.target().Tweak); selection != s.key.Selection.OfTweak() {
		s.pinned.Store(true)
	}
}

// oneAtATime keeps an informer's streams from calling a transform at once, which
// client-go's informer never does.
func (s *stream) oneAtATime(transform cache.TransformFunc) cache.TransformFunc {
	if transform == nil {
		return nil
	}
	return func(obj any) (result any, err error) {
		err = context.Canceled
		s.sink.transforming.Do(*s.runContext.Load(), func(context.Context) { result, err = transform(obj) })
		return result, err
	}
}

// absent reports whether a 404 or a 403 is all that the stream needs to have heard.
func (s *stream) absent(status listwatch.Status) bool {
	spec := s.spec.Load()
	return (status.Missing && spec.Tuning.Optional) || (status.IsForbidden() && s.isOptional(spec))
}

// answered reduces a loop's status to what the state machine cares about.
func (s *stream) answered(status listwatch.Status) watchset.Answered {
	event := watchset.Answered{Stream: s.id, Answer: watchset.Failed}
	if status.Watching {
		event.Answer = watchset.Watching
	}
	if status.Err == nil {
		return event
	}
	event.Err = s.explain(status.Err)
	incurable := apierrors.IsBadRequest(status.Err) || apierrors.IsUnauthorized(status.Err)
	switch {
	case errors.Is(status.Err, retry.ErrClusterScoped):
		event.Answer = watchset.ClusterScoped
	case status.IsForbidden() && status.Polling:
		event.Answer = watchset.WatchForbidden
	case status.IsForbidden():
		event.Answer = watchset.Forbidden
	case incurable && status.Polling:
		event.Answer = watchset.WatchRefused
	case incurable:
		event.Answer = watchset.Refused
	case status.Missing:
		event.Answer = watchset.NotFound
	case status.Polling:
		event.Answer = watchset.WatchFailed
	}
	return event
}
