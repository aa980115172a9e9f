package listwatch

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// Our own requests are those that client-go would not make: checks, proofs, probes and
// discovery. They stay outside the client's rate limiter, which the program's calls need,
// and have a cap on how many are in flight instead.

const (
	// OwnRequestLimit is that cap.
	OwnRequestLimit = 16
	// slotTime is how long a request counts against the cap. Otherwise a few that hang
	// would hold up those for every other resource.
	slotTime = 10 * time.Second
	// anyVersion is one that every server with numbered versions has reached. For "0" it
	// would ignore the limit.
	anyVersion = "1"
)

type ownKey struct{}

func isOwn(ctx context.Context) bool { return ctx.Value(ownKey{}) != nil }

// own waits for a slot, and returns the context for one of our own requests.
func (r *requester) own(ctx context.Context) (_ context.Context, done func(), err error) {
	limit := r.tuner.get().OwnRequests
	if limit == nil {
		limit = r.defaultLimit()
	}
	release, err := limit.acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	release = sync.OnceFunc(release)
	slow := time.AfterFunc(slotTime, release)
	return context.WithValue(ctx, ownKey{}, true), func() {
		slow.Stop()
		release()
	}, nil
}

// readOwnPage is readPage for one of our own requests.
func (r *requester) readOwnPage(ctx context.Context, read pageReader, options metav1.ListOptions, visit func(payload) error) (metav1.ListMeta, error) {
	ctx, done, err := r.own(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer done()
	return r.readPage(ctx, read, options, visit)
}

// listOne lists the metadata of at most one object, and returns the version of that list. For
// anyVersion the server's cache answers at once. For "" the version is the server's latest.
func (r *requester) listOne(ctx context.Context, source Source, version string, selected bool) (string, error) {
	options := r.selecting(metav1.ListOptions{Limit: 1})
	if version != "" {
		options.ResourceVersion, options.ResourceVersionMatch = version, metav1.ResourceVersionMatchNotOlderThan
	}
	list := func(options metav1.ListOptions) (string, error) {
		position, err := r.readOwnPage(ctx, source.listMetadata, options, func(payload) error { return nil })
		return position.ResourceVersion, err
	}
	broad := withoutSelectors(options)
	if selected || r.needsSelectors.Load() {
		broad = options
	}
	found, err := list(broad)
	if err != nil && broad != options && classify(err) == rejected && !apierrors.IsInternalError(err) && !apierrors.IsUnauthorized(err) {
		found, err = list(options)
		r.needsSelectors.Store(err == nil)
	}
	if version != "" && (apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || classify(err) == expired) {
		return r.listOne(ctx, source, "", selected) // The server has no such list.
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
func (r *requester) latestVersion(ctx context.Context, source Source, since Moment) (string, error) {
	return r.peers.head.ask(ctx, since, holdsForPeers, func() (string, error) { return r.listOne(ctx, source, "", false) })
}

// cachedVersion is latestVersion for the server's cache, which may lag, and costs less.
func (r *requester) cachedVersion(ctx context.Context, source Source, since Moment) (string, error) {
	return r.peers.cached.ask(ctx, since, holdsForPeers, func() (string, error) { return r.listOne(ctx, source, anyVersion, false) })
}

// IsClusterScoped asks discovery about the resource of a source that has a namespace. It makes
// no request if the source is for a kind that is known to have namespaces. A resource that is
// not installed gives a 404.
func IsClusterScoped(ctx context.Context, source Source) (bool, error) {
	if !source.abilities().mayBeClusterScoped {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, ownKey{}, true), slotTime)
	defer cancel()
	return source.isClusterScoped(ctx)
}

// explainNotFound returns ErrClusterScoped in place of a 404 that a namespace has caused.
// since is from before the request that got err.
func (r *requester) explainNotFound(ctx context.Context, source Source, since Moment, err error) error {
	if classify(err) != missing || !source.abilities().mayBeClusterScoped {
		return err
	}
	// Without an answer, the 404 stands.
	if clusterScoped, _ := r.peers.clusterScoped.ask(ctx, since, holdsForPeers, func() (bool, error) {
		ctx, done, err := r.own(ctx)
		if err != nil {
			return false, err
		}
		defer done()
		ctx, cancel := context.WithTimeout(ctx, openWithin)
		defer cancel()
		return source.isClusterScoped(ctx)
	}); clusterScoped {
		return ErrClusterScoped
	}
	return err
}
