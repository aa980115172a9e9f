package listwatch

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const (
	// heldAfter is how long a watch may have no reply, from a server that answers other
	// requests, before it counts as open. Some proxies hold the headers until the first event.
	heldAfter = 3 * time.Second
	// gatherFor is how long a check waits for the peers that have lost the same connection.
	gatherFor = 50 * time.Millisecond
)

// escort makes the requests that run beside a watch from a version, and never hold it up.
// The returned function ends the watch, and waits for them.
func (a *attempt) escort(w *openWatch, afterList bool) (end func()) {
	var running sync.WaitGroup
	requested := Now()
	running.Go(func() {
		defer utilruntime.HandleCrashWithContext(w.ctx)
		select {
		case <-w.answered:
		case <-time.After(heldAfter):
			if !afterList && a.requests.served(w.ctx, a.source, requested) != nil {
				break
			}
			if w.presumeOpen() {
				a.health.watchOpened(true)
			}
		case <-w.ctx.Done():
		}
		select {
		case <-w.answered:
			a.checkNotRestored(w.ctx, w.options.ResourceVersion)
		case <-w.ctx.Done():
		}
	})
	return func() {
		w.cancel(nil)
		running.Wait()
	}
}

// checkNotRestored makes sure, after a gap, that the server is not behind us. It accepts a
// watch from its future, and says nothing. If it is behind, all of the peers list again.
func (a *attempt) checkNotRestored(ctx context.Context, from string) {
	since := a.server.uncheckedSince
	if since == 0 || !Orderable(from) {
		return
	}
	sleep(ctx, gatherFor)
	for retries := (backoff{}); ctx.Err() == nil; {
		reached, err := a.requests.peers.reached.ask(ctx, since, holdsForPeers, func() (string, error) { return a.versionReached(ctx, from) })
		switch {
		case ctx.Err() != nil || a.server.history.Err() != nil:
			return
		case err == nil && Orderable(reached) && !Reached(reached, from):
			since = Now() // The answer was to a peer that is not as far on.
		case err == nil, apierrors.IsForbidden(err), apierrors.IsMethodNotSupported(err):
			a.server.uncheckedSince = 0 // A client that may only watch cannot check.
			return
		default:
			var delay time.Duration
			retries, delay = retries.after(err, 0, a.tuner.get(), rand.Float64())
			since = Now()
			sleep(ctx, delay)
		}
	}
}

// versionReached returns a version that the server has reached, and ends the peers' history
// if that is not from or later.
func (a *attempt) versionReached(ctx context.Context, from string) (string, error) {
	version, err := a.requests.cachedVersion(ctx, a.source, from)
	behind := func() bool { return err == nil && Orderable(version) && !Reached(version, from) }
	if classify(err) == ahead || behind() {
		// The cache may only lag, or have seen no write to this resource since our last list.
		version, err = a.requests.head(ctx, a.source)
	}
	if behind() {
		a.server.history.end(restored(version, from))
	}
	return version, err
}
