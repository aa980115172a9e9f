package sharedinformer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Name is the informer's resource as kubectl takes it, or else its description.
func (p *identity) Name() string {
	if p.config.Resource.Empty() {
		return p.description
	}
	return config.Name(p.config.Resource)
}

func (s *stream) name() string {
	if s.key.Namespace == "" || s.key.Namespace == config.NoNamespace {
		return s.informer.Name()
	}
	return fmt.Sprintf("%s in namespace %q", s.informer.Name(), s.key.Namespace)
}

// explain words a failure for an operator.
func (s *stream) explain(failure *listwatch.Error) error {
	return fmt.Errorf("failed to %s %s: %w%s", failure.Verb, s.name(), failure.Err, s.cure(failure.Err))
}

// onError is the error handler of an informer on which none was set. Unless the spec has one, it
// logs the cure: most programs wait on HasSynced, which gives no error, so the log is all that
// their operators see.
func (s *stream) onError(ctx context.Context, names *cache.Reflector, err error) {
	if handler := s.spec.Load().OnError; handler != nil {
		handler(ctx, names, err)
		return
	}
	if cure := s.cure(err); cure != "" {
		err = fmt.Errorf("%w%s", err, cure)
	}
	listwatch.HandleError(ctx, s.loop.Status(), names, err)
}

func (s *stream) cure(err error) string {
	resource := s.informer.config.Resource
	switch {
	case apierrors.IsUnauthorized(err):
		return " (the server does not accept the client's credentials)"
	case apierrors.IsNotFound(err):
		return " (its CRD may be missing, or may not serve this version)"
	case !apierrors.IsForbidden(err):
		return ""
	case resource.Empty():
		return ` (grant the verbs "list" and "watch" on it)`
	}
	where := "with a ClusterRoleBinding"
	if s.key.Namespace != "" {
		where = fmt.Sprintf("in namespace %q", s.key.Namespace)
	}
	return fmt.Sprintf(` (grant the verbs "list" and "watch" on resource %q in API group %q %s)`, resource.Resource, resource.Group, where)
}

// problem returns why the stream is not up to date, or nil if it knows of no reason.
func (s *stream) problem() error {
	switch status := s.loop.Status(); {
	case status.Condition.Excused, s.key.Namespace == config.NoNamespace && status.Err == nil:
		return nil
	case status.Listing && status.Received > 0, status.Listing && status.Err == nil:
		progress := fmt.Errorf("still listing %s: %d objects so far", s.name(), status.Received)
		if status.Err == nil {
			return progress
		}
		return oneLine([]error{s.explain(status.Err), progress})
	case status.Err != nil:
		return s.explain(status.Err)
	case status.ProofErr != nil:
		return s.explain(status.ProofErr)
	case status.Lists == 0:
		return fmt.Errorf("no list of %s yet", s.name())
	default:
		return nil
	}
}

func problemsOf(streams []*stream) error {
	errs := make([]error, len(streams))
	for n, s := range streams {
		errs[n] = s.problem()
	}
	return oneLine(errs)
}

// Progress says what a wait is waiting for, or returns nil if it cannot tell.
func (i *Informer) Progress() error { return problemsOf(i.driver.snapshot().desired.streams) }

// ProofFailure returns why the proofs of freshness that are in progress keep failing, or nil.
func (i *Informer) ProofFailure() error { return i.ProofFailureSince(time.Time{}) }

// ProofFailureSince is ProofFailure without the errors from before some time.
func (i *Informer) ProofFailureSince(since time.Time) error {
	var errs []error
	for _, s := range i.driver.snapshot().desired.streams {
		if !s.loop.Status().ProofFailedAt.Before(since) {
			errs = append(errs, s.proofFailure())
		}
	}
	return oneLine(errs)
}

func (s *stream) proofFailure() error {
	if failure := s.loop.Status().ProofErr; failure != nil {
		return s.explain(failure)
	}
	return nil
}

// Failure returns the last error of each stream that is not working, or nil if there is none.
func (i *Informer) Failure() error {
	now := i.driver.snapshot()
	if now.session != nil && errors.Is(now.session.Err(), ErrCannotRun) {
		return now.session.Err()
	}
	var errs []error
	for _, s := range now.desired.streams {
		errs = append(errs, s.failure())
	}
	return oneLine(errs)
}

// failure is nil once a list is coming in, although a stream keeps its error until it has a watch again.
func (s *stream) failure() error {
	status := s.loop.Status()
	if receiving := status.Listing && status.Received > 0; status.Err != nil && !receiving && !status.Condition.Excused {
		return s.explain(status.Err)
	}
	return nil
}

// because joins why a wait ended and what held it up. Either may be nil.
func because(cause, problem error) error { return oneLine([]error{cause, problem}) }

// oneLine is errors.Join, with semicolons.
func oneLine(errs []error) error {
	if errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(errs) == 0 {
		return nil
	}
	return joined(errs)
}

type joined []error

func (j joined) Error() string {
	texts := make([]string, len(j))
	for n, err := range j {
		texts[n] = err.Error()
	}
	return strings.Join(texts, "; ")
}

func (j joined) Unwrap() []error { return j }
