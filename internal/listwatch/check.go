package listwatch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// heldAfter is how long a watch may have no reply, from a server that answers other
	// requests, before it counts as open. Some proxies hold the headers until the first event.
	heldAfter = 3 * time.Second
	// gatherFor is how long a check waits for the peers that have lost the same connection.
	gatherFor = 50 * time.Millisecond
	// catchUpPatience is how long a watch gets to explain one more difference from a list.
	catchUpPatience = 500 * time.Millisecond
)

// interruption is a time in which the server may have been restored from a backup.
type interruption struct {
	// ended is when the watch failed or the run began. It is 0 if there is nothing to check.
	ended Moment
	// version is the last that the server had sent by then.
	version string
}

// startChecks makes the requests that run beside a resumed watch, and never hold it up.
// The returned function ends the watch, and waits for them.
func (a *attempt) startChecks(w *openWatch, afterList bool) (end func()) {
	var running sync.WaitGroup
	requested := Now()
	running.Go(func() {
		defer utilruntime.HandleCrashWithContext(w.ctx)
		select {
		case <-w.answered:
		case <-time.After(heldAfter):
			var err error
			if !afterList {
				_, err = a.requests.cachedVersion(w.ctx, a.source, requested)
			}
			if err == nil && w.presumeOpen() {
				a.health.watchOpened(true)
			}
		case <-w.ctx.Done():
		}
		select {
		case <-w.answered:
			a.checkVersion(w.ctx)
			if err := a.verify(w.ctx); err != nil {
				w.cancel(err)
			}
		case <-w.ctx.Done():
		}
	})
	return func() {
		w.cancel(nil)
		running.Wait()
	}
}

// checkVersion makes sure, after an interruption, that the server is not behind us. A server accepts a
// watch from its future, and says nothing. If it is behind, all of the peers list again.
func (a *attempt) checkVersion(ctx context.Context) {
	since, sent := a.server.unchecked.ended, a.server.unchecked.version
	if since == 0 || !Orderable(sent) {
		return
	}
	sleep(ctx, gatherFor)
	// A client that may only watch cannot check, so the error is of no use.
	_ = a.keepTrying(ctx, func() error {
		defer func() { since = Now() }() // The next try must not share this one's failure.
		version, err := a.requests.cachedVersion(ctx, a.source, since)
		behind := func() bool { return err == nil && Orderable(version) && !Reached(version, sent) }
		if behind() {
			// The cache may only lag, or have seen no write to this resource since our last list.
			version, err = a.requests.latestVersion(ctx, a.source, since)
		}
		if behind() {
			a.server.history.end(restored(version, sent))
		}
		return err
	})
	if ctx.Err() == nil {
		a.server.unchecked = interruption{}
	}
}

// verify compares the sink with a list of metadata, after a failure at which client-go would
// have listed again. A restored server may have passed our version, so only its contents can
// tell. verify returns an error if the loop must list.
func (a *attempt) verify(ctx context.Context) error {
	var needed bool
	a.writer.read(func(c *contents) { needed = c.unverified })
	if !needed || a.server.history.Err() != nil {
		return nil
	}
	if time.Since(a.server.verified) > backoffWindow {
		a.server.verifications = 0
	}
	sleep(ctx, time.Until(a.server.verified.Add(a.tuner.get().errorDelay(a.server.verifications))))
	if ctx.Err() != nil {
		return nil
	}
	a.server.verified, a.server.verifications = time.Now(), a.server.verifications+1
	if a.options.Filter != nil {
		return fmt.Errorf("%w: a filter needs whole objects", errUnverified)
	}

	defer a.writer.trackChanges(false)
	var target *inventory
	if err := a.keepTrying(ctx, func() (err error) {
		// This is the list that client-go would make: the server's cache can answer it.
		var first metav1.ListOptions
		if version := a.writer.trackChanges(true); Orderable(version) {
			first.ResourceVersion, first.ResourceVersionMatch = version, metav1.ResourceVersionMatchNotOlderThan
		}
		if a.server.pagesLists {
			first.Limit = metadataPageSize
		}
		target, err = a.takeInventory(ctx, a.source, first)
		return err
	}); err != nil {
		return fmt.Errorf("%w: %w", errUnverified, err)
	}

	// A key on which the two differ is in order if the watch brings an event for it.
	var differing []string
	a.writer.read(func(c *contents) { differing = target.differences(c) })
	for before := len(differing) + 1; ; sleep(ctx, catchUpPatience) {
		a.writer.read(func(c *contents) { differing = slices.DeleteFunc(differing, c.changedKeys.Has) })
		switch len(differing) {
		case 0:
			return a.writer.write(ctx, func() { a.writer.unverified = false })
		case before:
			return fmt.Errorf("%w: the server differs on %s", errUnverified, differing[0])
		}
		before = len(differing)
	}
}

// keepTrying repeats a request with the usual back-off, until it succeeds or cannot.
func (a *attempt) keepTrying(ctx context.Context, request func() error) error {
	for retries := (backoff{}); ctx.Err() == nil; {
		err := request()
		why := classify(err)
		if err == nil || why == ahead || why == expired || apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
			return err
		}
		var delay time.Duration
		retries, delay = retries.after(err, 0, a.tuner.get(), rand.Float64())
		sleep(ctx, delay)
	}
	return context.Cause(ctx)
}

// checkEvent returns an error for an event that cannot follow from what the sink holds.
func (a *attempt) checkEvent(kind watch.EventType, item Item) error {
	var stored Item
	var found, excused bool
	a.writer.read(func(c *contents) {
		stored, found = c.sink.Get(item.Key)
		excused = stored.ByProgram || c.resume.isTransient(item.Stamp.Version) || c.quarantine.get(item.Key) != nil
	})
	switch {
	case excused:
	case found && (kind == watch.Added || stored.Stamp.Recreated(item.Stamp)):
		a.server.history.end(fmt.Errorf("%w: it has another %s than the one it had sent", errRestored, item.Key))
		return context.Cause(a.server.history)
	case !found && kind != watch.Added && a.options.Filter == nil:
		// The program may have taken it out of the store, so this says nothing about the peers.
		return fmt.Errorf("%w: the server has changed %s, which is not stored", errUnverified, item.Key)
	}
	return nil
}
