package ondemand

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// Unanswered is the error of an [Sources.Await] that was cut short.
type Unanswered struct {
	// Cause is why the wait ended, and Failure is the watch's last, or nil.
	Cause, Failure error
}

func (u *Unanswered) Error() string { return u.Cause.Error() }

var errStopped = errors.New("the cache has stopped")

// Await counts as a read of a name, and returns nil once the informer can answer for it, or can say why not.
// It opens a watch if it needs one. It waits out an outage, and returns a refusal as soon as there is one.
// lookup is the informer's, as the caller sees it.
func (s *Sources) Await(ctx context.Context, name cache.ObjectName, lookup func(key string) sharedinformer.Lookup) error {
	informer := s.config.Informer()
	for {
		desired := informer.LoopOf(name.Namespace)
		l, inScope := desired.Loop.(*Loop)
		if !inScope {
			return nil
		}
		w := l.watchOf(name)
		if w != nil {
			l.names.noteRead(w.demand)
		}
		shown := w.shownState() != nil
		if !shown && l.selected != nil && (lookup(name.String()).Stored || l.selected.Status().Condition.Excused) {
			return nil
		}
		if w == nil || w.demand.expired.Load() {
			var err error
			if w, err = l.names.open(l, name); err != nil {
				return err
			}
		}
		if shown && w.refusal.Load() == nil && run.IsClosed(desired.Stored) {
			return nil
		}
		if again, err := w.await(ctx, informer, desired); !again {
			return err
		}
	}
}

// await is the part of Await that waits. again says that the watch, or its loop, has been given up meanwhile.
func (w *watch) await(ctx context.Context, informer *sharedinformer.Informer, desired sharedinformer.DesiredLoop) (again bool, _ error) {
	current := informer.Current()
	if current == nil {
		return false, &Unanswered{Cause: errStopped}
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-desired.Superseded:
		case <-current.Done():
		case <-waiting.Done():
		}
	}()
	if refusal := w.refusal.Load(); refusal != nil && refusal.Condition.Excused {
		// The role may have been granted since. The wait fails only for reasons that are looked at below.
		_ = w.whileOpen(waiting, func(ctx context.Context) error { return w.inner.WaitForFresh(ctx, listwatch.Now()) })
	}
	if w.waitFor(waiting, w.answered); informer.HasSynced() {
		select {
		case <-desired.Stored:
		case <-waiting.Done():
		}
	}

	switch refusal := w.refusal.Load(); {
	case ctx.Err() != nil:
		return false, w.unanswered(context.Cause(ctx))
	case current.Err() != nil:
		return false, w.unanswered(errStopped)
	case run.IsClosed(desired.Superseded), !run.IsClosed(w.answered):
		return true, nil
	case refusal == nil, refusal.Condition.Excused && refusal.Condition.State == retry.NotInstalled:
		return false, nil
	default:
		return false, w.explain(refusal.Err)
	}
}

func (w *watch) unanswered(cause error) error {
	if failure := w.inner.Status().Err; failure != nil {
		return &Unanswered{cause, w.explain(failure)}
	}
	return &Unanswered{Cause: cause}
}

// explain words a failure for an operator.
func (w *watch) explain(failure *listwatch.Error) error {
	if apierrors.IsForbidden(failure) {
		return fmt.Errorf(`%w (grant the verbs "list" and "watch" on %s: a role with resourceNames will do)`, failure.Err, w.name)
	}
	return fmt.Errorf("%s: %w", w.name, failure.Err)
}
