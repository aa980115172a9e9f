package shared

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Name is the informer's resource as kubectl takes it, or else its description.
func (i *Informer) Name() string {
	if i.config.Resource.Empty() {
		return i.description
	}
	return config.Name(i.config.Resource)
}

func (f *feed) name() string {
	if f.namespace == "" {
		return f.informer.Name()
	}
	return fmt.Sprintf("%s in namespace %q", f.informer.Name(), f.namespace)
}

// explain words a failure for an operator.
func (f *feed) explain(failure *listwatch.Error) error {
	return fmt.Errorf("failed to %s %s: %w%s", failure.Verb, f.name(), failure.Err, f.cure(failure.Err))
}

func (f *feed) cure(err error) string {
	resource := f.informer.config.Resource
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
	if f.namespace != "" {
		where = fmt.Sprintf("in namespace %q", f.namespace)
	}
	return fmt.Sprintf(` (grant the verbs "list" and "watch" on resource %q in API group %q %s)`, resource.Resource, resource.Group, where)
}

// problem returns why the feed is not up to date, or nil if it knows of no reason.
func (f *feed) problem() error {
	switch status := f.loop.Status(); {
	case f.absent(status):
		return nil
	case status.Listing && status.Received > 0, status.Listing && status.Err == nil:
		progress := fmt.Errorf("still listing %s: %d objects so far", f.name(), status.Received)
		if status.Err == nil {
			return progress
		}
		return oneLine([]error{f.explain(status.Err), progress})
	case status.Err != nil:
		return f.explain(status.Err)
	case status.Lists == 0:
		return fmt.Errorf("no list of %s yet", f.name())
	default:
		return nil
	}
}

func problems(feeds []*feed) error {
	errs := make([]error, len(feeds))
	for n, f := range feeds {
		errs[n] = f.problem()
	}
	return oneLine(errs)
}

// Progress says what a wait is waiting for, or returns nil if it cannot tell.
func (i *Informer) Progress() error { return problems(i.wanted.Load().feeds) }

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
