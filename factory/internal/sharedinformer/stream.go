package sharedinformer

import (
	"context"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// stream is the list/watch loop of one namespace, or of all. What it is doing is known
// only to the state machine.
type stream struct {
	informer *identity
	id       watchset.ID
	key      watchset.Key
	sink     sink
	pipeline object.Pipeline
	loop     Loop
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
	tuning.OptionalNamespace = spec.Scope.Policy(s.key.Namespace, tuning.Optional).OptionalNamespace
	s.loop.Tune(tuning)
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
func (s *stream) oneAtATime(transform cache.TransformFunc, turn run.Turn) cache.TransformFunc {
	if transform == nil {
		return nil
	}
	return func(obj any) (result any, err error) {
		err = context.Canceled
		turn.Do(*s.runContext.Load(), func(context.Context) { result, err = transform(obj) })
		return result, err
	}
}

// answered returns the event for a state, and its failure if it has one.
func (s *stream) answered(state retry.State, failure *listwatch.Error) watchset.Answered {
	event := watchset.Answered{Stream: s.id, State: state}
	if failure != nil {
		event.Err = s.explain(failure)
	}
	return event
}
