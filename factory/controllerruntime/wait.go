package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// access is an entry as one caller sees it: directly, or through the view of its round.
type access struct {
	*entry
	// views and view are nil outside a round.
	views *views
	view  *entryView
	// namespace is set for a read that does not wait for the kind's other namespaces.
	namespace *sharedinformer.Namespace
}

func (c *informerCache) access(ctx context.Context, e *entry) (a access, err error) {
	if a = (access{entry: e, views: c.viewsFor(ctx)}); a.views != nil {
		a.view, err = a.views.of(e)
	}
	return a, err
}

// shown returns the informer that the caller's handlers and indexes go to.
func (a access) shown() toolscache.SharedIndexInformer {
	if a.view != nil {
		return a.view.View
	}
	return a.informer
}

func (a access) watch() {
	if a.view != nil {
		a.view.watch()
	} else if !a.watchedOutsideRounds.Swap(true) {
		a.watchers.Add(1)
	}
}

// pending returns what the caller must wait for before it reads, or nil.
func (a access) pending() *proof {
	switch {
	case a.view != nil:
		return a.view.pending()
	case a.informer.HasSynced():
		return nil
	default:
		return &proof{a.informer.HasSyncedChecker().Done(), a.firstWait()}
	}
}

// wait returns once the caller may read. If the server refuses the kind, it waits until the timeout
// in case a role is on its way, and after that every call fails at once for as long as that lasts.
func (a access) wait(ctx context.Context, timeout time.Duration) error {
	if a.pending() == nil {
		return nil
	}
	return a.await(ctx, a.views, a.pending, func(p *proof) error {
		err, waited := a.failure(), time.Since(p.began)
		if apierrors.IsNotFound(err) && waited >= timeout {
			return a.errNoKind(err)
		}
		// A kind that has had objects and is gone would be unknown to the mapper of a new process, at once.
		// An earlier 404 does not show that, since the CRD may have come back during the back-off.
		if recent := a.informer.ProofFailureSince(p.began); apierrors.IsNotFound(recent) && a.informer.HasSynced() && waited >= checkEvery {
			return a.errNoKind(recent)
		}
		return a.refusalAfter(timeout, p, err)
	})
}

// errNoKind does not wrap the 404, or a missing CRD would pass for an object that is not found.
func (e *entry) errNoKind(notFound error) error {
	return fmt.Errorf("%w: %s", &meta.NoKindMatchError{GroupKind: e.gvk.GroupKind(), SearchedVersions: []string{e.gvk.Version}}, notFound.Error())
}

// refusalAfter returns a failure, if that needs somebody to cure it and has outlasted the timeout.
func (e *entry) refusalAfter(timeout time.Duration, p *proof, err error) error {
	if time.Since(p.began) >= timeout && !mayPass(err) {
		return fmt.Errorf("the %T Informer did not sync in %v: %w", e.example, timeout, err)
	}
	return nil
}

// await returns nil once nothing is pending, or the first error of giveUp. vs is nil outside a round.
func (e *entry) await(ctx context.Context, vs *views, pending func() *proof, giveUp func(*proof) error) error {
	var roundOver <-chan struct{}
	if vs != nil {
		roundOver = vs.ctx.Done()
	}
	for p := pending(); p != nil; p = pending() {
		current := e.informer.Current()
		switch {
		case run.IsClosed(roundOver):
			return vs.errOver(e)
		case ctx.Err() != nil:
			return e.errTimeout(context.Cause(ctx), e.informer.Progress())
		case current == nil:
			return e.errTimeout(errors.New("the cache has stopped"), nil)
		case current.Err() != nil:
			return e.errTimeout(fmt.Errorf("the informer is stopped: %w", current.Err()), nil)
		}
		if err := giveUp(p); err != nil {
			return err
		}
		select {
		case <-p.done:
		case <-roundOver:
		case <-ctx.Done():
		case <-current.Done():
		case <-time.After(checkEvery - time.Since(p.began)%checkEvery):
		}
	}
	return nil
}

// errTimeout is controller-runtime's error, with the cause in its message.
func (e *entry) errTimeout(cause, progress error) error {
	message := fmt.Sprintf("failed waiting for %T Informer to sync: %v", e.example, cause)
	if progress != nil {
		message += "; " + progress.Error()
	}
	return apierrors.NewTimeoutError(message, 0)
}

// failure returns what keeps the informer from its first sync, or from being proved fresh. It is nil if nothing has failed.
func (e *entry) failure() error {
	if err := e.informer.Failure(); err != nil {
		return err
	}
	return e.informer.ProofFailure()
}

// mayPass reports whether a failure, which may be nil, is that of an outage, and so needs nobody to cure it.
func mayPass(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		code := status.Status().Code
		return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusGone || code == http.StatusRequestTimeout
	}
	_, network := errors.AsType[net.Error](err)
	return err == nil || network
}
