package listwatch

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func ignore(payload) error { return nil }

// head returns the server's latest version. Where its cache cannot prove that, it reads etcd.
func (r *requester) head(ctx context.Context, source Source) (string, error) {
	position, err := r.readOwnPage(ctx, source.listMetadata, r.consistent(metav1.ListOptions{Limit: 1}), ignore)
	return position.ResourceVersion, err
}

// cachedVersion returns the version of the server's cache, which the server waits for 3
// seconds to be at least notOlderThan. A server that has no such list is asked for its head.
func (r *requester) cachedVersion(ctx context.Context, source Source, notOlderThan string) (string, error) {
	options := r.consistent(metav1.ListOptions{Limit: 1})
	options.ResourceVersion, options.ResourceVersionMatch = notOlderThan, metav1.ResourceVersionMatchNotOlderThan
	position, err := r.readOwnPage(ctx, source.listMetadata, options, ignore)
	if apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || classify(err) == expired {
		return r.head(ctx, source)
	}
	return position.ResourceVersion, err
}

// sharedHead is head, from a request that any of the peers began after since.
func (r *requester) sharedHead(ctx context.Context, source Source, since Moment) (string, error) {
	return r.peers.head.ask(ctx, since, holdsForPeers, func() (string, error) { return r.head(ctx, source) })
}

// served returns nil if the server has answered for the resource since then.
func (r *requester) served(ctx context.Context, source Source, since Moment) error {
	_, err := r.peers.served.ask(ctx, since, holdsForPeers, func() (string, error) {
		return r.cachedVersion(ctx, source, anyVersion)
	})
	return err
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
