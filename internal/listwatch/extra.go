package listwatch

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/safeinformer/safeinformer/internal/coalesce"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// Extra requests are those that client-go would not make: checks, proofs, probes and
// discovery. They stay outside the client's rate limiter, which the program's calls need,
// and have a cap on how many are in flight instead.

const (
	// ExtraRequestLimit is the cap on extra requests in flight.
	ExtraRequestLimit = 16
	// slotTime is how long a request counts against the cap. Otherwise a few that hang
	// would hold up those for every other resource.
	slotTime = 10 * time.Second
	// anyVersion is one that every server with numbered versions has reached. For "0" it
	// would ignore the limit.
	anyVersion = "1"
)

// beginExtra waits for a slot, and returns the context for an extra request.
func (r *requester) beginExtra(ctx context.Context) (_ context.Context, done func(), err error) {
	release, err := cmp.Or(r.tuner.get().ExtraRequests, r.defaultLimit).acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	release = sync.OnceFunc(release)
	slow := time.AfterFunc(slotTime, release)
	return source.Unthrottled(withoutCancellations(ctx)), func() {
		slow.Stop()
		release()
	}, nil
}

// readExtraPage is readPage for an extra request.
func (r *requester) readExtraPage(ctx context.Context, read pageReader, options metav1.ListOptions, visit func(source.Payload) error) (metav1.ListMeta, error) {
	ctx, done, err := r.beginExtra(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer done()
	return r.readPage(ctx, read, options, visit)
}

// keepTrying repeats a request with the usual back-off, until it succeeds or again returns false
// for its error. If ctx ends first, the error wraps its cause and the last failure.
func (r *requester) keepTrying(ctx context.Context, again func(error) bool, request func() error) (last error) {
	for backoff := (retry.Backoff{}); ctx.Err() == nil; {
		began := time.Now()
		switch err := request(); {
		case err != nil && ctx.Err() != nil:
		case err == nil || !again(err):
			return err
		default:
			var delay time.Duration
			backoff, delay = backoff.After(err, time.Since(began), r.tuner.policy(), rand.Float64())
			last = err
			sleep(ctx, delay)
		}
	}
	return errors.Join(context.Cause(ctx), last)
}

// listOne lists the metadata of at most one object, and returns the version of that list. For
// anyVersion the server's cache answers at once. For "" the version is the server's latest.
// The list has the loop's selectors only if selected is true, or the server refuses it without.
func (r *requester) listOne(ctx context.Context, src source.Source, version string, selected bool) (string, error) {
	options := r.selecting(metav1.ListOptions{Limit: 1})
	if version != "" {
		options.ResourceVersion, options.ResourceVersionMatch = version, metav1.ResourceVersionMatchNotOlderThan
	}
	list := func(options metav1.ListOptions) (string, error) {
		position, err := r.readExtraPage(ctx, src.ListMetadata, options, func(source.Payload) error { return nil })
		return position.ResourceVersion, err
	}
	broad := withoutSelectors(options)
	if selected || r.needsSelectors.Load() {
		broad = options
	}
	found, err := list(broad)
	if err != nil && broad != options && retry.Classify(err) == retry.Rejected && !apierrors.IsInternalError(err) && !apierrors.IsUnauthorized(err) {
		found, err = list(options)
		r.needsSelectors.Store(err == nil)
	}
	if version != "" && (apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || retry.Classify(err) == retry.Expired) {
		return r.listOne(ctx, src, "", selected) // The server has no such list.
	}
	return found, err
}

// withoutSelectors makes the first object match. A server that has no cache for the kind, as for
// Events, reads its storage until one does. The terms that stay are those that the server looks
// up directly, and that a role or the node authorizer may demand.
func withoutSelectors(options metav1.ListOptions) metav1.ListOptions {
	kept := fields.Set{}
	if selector, err := fields.ParseSelector(options.FieldSelector); err == nil {
		for _, field := range []string{"metadata.name", "spec.nodeName"} {
			if value, found := selector.RequiresExactMatch(field); found {
				kept[field] = value
			}
		}
	}
	options.LabelSelector, options.FieldSelector, options.ShardSelector = "", kept.AsSelector().String(), ""
	return options
}

// latestVersion returns the server's latest version, from a request that any of the peers began after since.
func (r *requester) latestVersion(ctx context.Context, src source.Source, since coalesce.Moment) (string, error) {
	return r.peers.latestVersion.Do(ctx, since, func() (string, error) { return r.listOne(ctx, src, "", false) })
}

// cachedVersion is latestVersion for the server's cache, which may lag, and costs less.
func (r *requester) cachedVersion(ctx context.Context, src source.Source, since coalesce.Moment) (string, error) {
	return r.peers.cachedVersion.Do(ctx, since, func() (string, error) { return r.listOne(ctx, src, anyVersion, false) })
}

// explainNotFound returns ErrClusterScoped in place of a 404 that a namespace has caused.
// since is from before the request that got err.
func (r *requester) explainNotFound(ctx context.Context, src source.Source, since coalesce.Moment, err error) error {
	if retry.Classify(err) != retry.Missing || !src.Abilities().MayBeClusterScoped {
		return err
	}
	// Without an answer, the 404 stands.
	if clusterScoped, _ := r.peers.clusterScoped.Do(ctx, since, func() (bool, error) {
		ctx, done, err := r.beginExtra(ctx)
		if err != nil {
			return false, err
		}
		defer done()
		return source.IsClusterScoped(ctx, src)
	}); clusterScoped {
		return retry.ErrClusterScoped
	}
	return err
}
