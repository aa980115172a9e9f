package listwatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/coalesce"
	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

const (
	// gatherFor is how long a check waits for the peers that have lost the same connection.
	gatherFor = 50 * time.Millisecond
	// catchUpPatience is how long a watch gets to explain one more difference from a list.
	catchUpPatience      = 500 * time.Millisecond
	triesWhileUnverified = 3
)

// checker finds out whether the server was restored from a backup while no watch was open. It is
// used by Run and, during a watch, by one goroutine beside it.
type checker struct {
	requests  *requester
	converter *converter
	writer    *writer

	// restore fires if the server is found to have gone back since the last list.
	restore signal
	// interrupted says that a watch has failed, or a run resumed, since the last list.
	interrupted bool
	// uncheckedSince is when that last happened, or 0 once the server's version has been checked.
	// uncheckedVersion is the last that the server had sent by then.
	uncheckedSince   coalesce.Moment
	uncheckedVersion string
	// verified is when the contents were last compared, and verifications how often of late.
	verified      time.Time
	verifications int
}

func (k *checker) noteList(restore signal) {
	k.restore, k.interrupted, k.uncheckedSince = restore, false, 0
}

func (k *checker) noteInterruption(resumes, mustVerify bool) {
	k.interrupted, k.uncheckedSince, k.uncheckedVersion = resumes, coalesce.Now(), k.writer.resume.applied()
	if mustVerify {
		k.writer.markUnverified()
	}
}

// showsRestore reports whether the server's latest version is the first sign that it has gone
// back. If so it tells the peers, whose versions the server may have passed again.
func (k *checker) showsRestore(latest string) bool {
	applied := k.writer.resume.applied()
	if !Orderable(applied) || !Orderable(latest) || Reached(latest, applied) || k.restore.Err() != nil {
		return false
	}
	k.restore.fire(retry.RestoredError(latest, applied))
	return true
}

// checkVersion makes sure, after an interruption, that the server is not behind us. A server
// accepts a watch from its future, and says nothing. If it is behind, all of the peers list again.
func (k *checker) checkVersion(ctx context.Context, src source.Source) {
	since, sent := k.uncheckedSince, k.uncheckedVersion
	if since == 0 || !Orderable(sent) || k.mustList() {
		return
	}
	sleep(ctx, gatherFor)
	// A client that may only watch cannot check, so the error is of no use.
	_ = k.requests.keepTrying(ctx, k.worthRetrying(), func() error {
		defer func() { since = coalesce.Now() }() // The next try must not share this one's failure.
		version, err := k.requests.cachedVersion(ctx, src, since)
		behind := func() bool { return err == nil && Orderable(version) && !Reached(version, sent) }
		if behind() {
			// The cache may only lag, or have seen no write to this resource since our last list.
			version, err = k.requests.latestVersion(ctx, src, since)
		}
		if behind() {
			k.restore.fire(retry.RestoredError(version, sent))
		}
		return err
	})
	if ctx.Err() == nil {
		k.uncheckedSince = 0
	}
}

// mustList reports whether only a list can verify the sink. That list finds a server that is behind us, too.
func (k *checker) mustList() (must bool) {
	if k.converter.writeOnly {
		k.writer.read(func(c *contents) { must = c.unverified })
	}
	return must
}

// verify compares the sink with a list of metadata, after a failure at which client-go would
// have listed again. A restored server may have passed our version, so only its contents can
// tell. verify returns an error if the loop must list.
func (k *checker) verify(ctx context.Context, src source.Source, paged bool) error {
	var needed bool
	k.writer.read(func(c *contents) { needed = c.unverified })
	if !needed || k.restore.Err() != nil {
		return nil
	}
	if time.Since(k.verified) > retry.BackoffWindow {
		k.verifications = 0
	}
	sleep(ctx, time.Until(k.verified.Add(k.requests.tuner.policy().ErrorDelay(k.verifications))))
	if ctx.Err() != nil {
		return nil
	}
	k.verified, k.verifications = time.Now(), k.verifications+1
	if k.converter.writeOnly {
		return fmt.Errorf("%w: the store cannot be read", retry.ErrUnverified)
	}
	if k.converter.options.Filter != nil {
		return fmt.Errorf("%w: a filter needs whole objects", retry.ErrUnverified)
	}

	defer k.writer.trackChanges(false)
	var target *inventory
	if err := k.requests.keepTrying(ctx, k.worthRetrying(), func() (err error) {
		// This is the list that client-go would make: the server's cache can answer it.
		var first metav1.ListOptions
		if version := k.writer.trackChanges(true); Orderable(version) {
			first.ResourceVersion, first.ResourceVersionMatch = version, metav1.ResourceVersionMatchNotOlderThan
		}
		if paged {
			first.Limit = metadataPageSize
		}
		target, err = k.requests.takeInventory(ctx, src, first, k.converter)
		return err
	}); err != nil {
		return fmt.Errorf("%w: %w", retry.ErrUnverified, err)
	}

	// A key on which the two differ is in order if the watch brings an event for it.
	var differing []string
	k.writer.read(func(c *contents) { differing = target.differences(c) })
	for before := len(differing) + 1; ; sleep(ctx, catchUpPatience) {
		k.writer.read(func(c *contents) { differing = slices.DeleteFunc(differing, c.changedKeys.Has) })
		switch len(differing) {
		case 0:
			return k.writer.write(ctx, func() { k.writer.unverified = false })
		case before:
			return fmt.Errorf("%w: the server differs on %s", retry.ErrUnverified, differing[0])
		}
		before = len(differing)
	}
}

// worthRetrying returns the rule for the retries of one check. While the sink is unverified there
// are few, since the list that follows a failed check works on any server.
func (k *checker) worthRetrying() func(error) bool {
	var failures int
	return func(err error) (again bool) {
		failures++
		k.writer.read(func(c *contents) { again = !c.unverified || failures < triesWhileUnverified })
		return again && mayPass(err)
	}
}

// mayPass reports whether a check that has failed is worth making again.
func mayPass(err error) bool {
	why := retry.Classify(err)
	refused := apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
	return why != retry.Ahead && why != retry.Expired && !refused
}

// applyChecked is the writer's apply after an interruption. It returns an error if the event
// cannot follow from what the sink holds.
func (k *checker) applyChecked(ctx context.Context, event Event, hash uint64) error {
	item := event.Item
	var stored object.Record
	var found, excused bool
	k.writer.read(func(c *contents) {
		stored, found = c.sink.Get(item.Key)
		excused = stored.ByProgram || c.resume.isTransient(item.Stamp.Version) || c.quarantine.get(item.Key) != nil
	})
	var contradiction error
	switch {
	case excused:
	case found && (event.Type == watch.Added || stored.Stamp.Recreated(item.Stamp)):
		k.restore.fire(fmt.Errorf("%w: it has another %s than the one it had sent", retry.ErrRestored, item.Key))
		return context.Cause(k.restore)
	case !found && event.Type != watch.Added && k.converter.options.Filter == nil:
		// The program may have taken it out of the store. So handlers get the event, and the peers go on.
		k.writer.markUnverified()
		contradiction = fmt.Errorf("%w: the server has changed %s, which is not stored", retry.ErrUnverified, item.Key)
	}
	return cmp.Or(k.writer.apply(ctx, event, hash), contradiction)
}
