package listwatch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/internal/coalesce"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

const (
	// headPatience is how long a quiet watch gets to reach the server's version.
	headPatience = 25 * time.Millisecond
	// changePatience is how long it gets to bring changes that are known to exist.
	changePatience = 3 * time.Second
	// logEvery is the least time between two log lines of one wait.
	logEvery = 4 * time.Second
)

// run is one call of Run.
type run struct {
	src source.Source
	err func() error // the Err of its context
}

// prover shows that the sink is fresh. A watch has no mark for "caught up", so there
// are three proofs, the cheapest first:
//
//  1. The watch reaches the server's current version. Writes to other
//     collections can put that out of its reach.
//  2. The sink comes to match a consistent list of names and versions.
//  3. Run makes a consistent list. For a fake this is the only proof.
type prover struct {
	requests  *requester
	converter *converter
	writer    *writer
	waiters   *waiters
	health    *health
	// run is the latest. It is set before the first list.
	run         atomic.Pointer[run]
	inventories coalesce.Request[*inventory]
}

func (p *prover) waitForVersion(ctx context.Context, version string, since coalesce.Moment) error {
	if Orderable(version) && p.await(ctx, &waiter{}, headPatience, func(c *contents) bool {
		return c.lastList == listed && p.run.Load().src.Abilities().Resumes && Reached(c.resume.rightAt(), version)
	}) {
		return nil
	}
	return p.waitForFresh(ctx, since)
}

func (p *prover) waitForFresh(ctx context.Context, since coalesce.Moment) (err error) {
	w := p.waiters.join(since)
	defer func() {
		if p.waiters.leave(w) == 0 {
			p.inventories.Forget()
		}
		if err == nil {
			p.health.proved(nil)
		}
	}()

	// The source of an ended run may have credentials that were withdrawn.
	provable := func(c *contents) bool { return c.lastList != neverListed && p.run.Load().err() == nil }
	var retries retry.Backoff
	var failure *retry.Error
	logged := time.Now()
	for ctx.Err() == nil && p.await(ctx, w, 0, provable) {
		began := time.Now()
		err := p.prove(ctx, w, since)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		if failure == nil {
			defer p.health.retryProof()()
		}
		failure = p.requests.failure("list", err)
		p.health.proved(failure)
		since = coalesce.Now()
		if time.Since(logged) >= logEvery && !p.health.snapshot().InOutage {
			logged = time.Now()
			klog.FromContext(ctx).Info("Cannot yet tell whether a cache is fresh", "err", failure)
		}
		var delay time.Duration
		retries, delay = retries.After(err, time.Since(began), p.requests.tuner.policy(), rand.Float64())
		select {
		case <-time.After(delay):
		case <-w.answered:
			return nil
		case <-ctx.Done():
		}
	}
	if failure == nil {
		failure = p.health.snapshot().Err
	}
	if failure == nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w; last error: %w", context.Cause(ctx), failure)
}

// await evaluates done after every write, and returns true once that does or a list
// has answered w. It returns false if ctx ends first or, unless patience is 0, nothing
// is written for that long.
//
// Patience does not run out during a list. One that began before the wait may be
// of an older state, which would undo a proof made meanwhile.
func (p *prover) await(ctx context.Context, w *waiter, patience time.Duration, done func(*contents) bool) bool {
	for !w.isAnswered() {
		var isDone bool
		changed, listing := p.writer.inspect(func(c *contents) { isDone = done(c) })
		if isDone {
			return true
		}
		var quiet <-chan time.Time
		if patience > 0 && !listing {
			quiet = time.After(patience)
		}
		select {
		case <-changed:
		case <-w.answered:
		case <-quiet:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// prove returns nil once the sink is fresh, or the error of a request.
func (p *prover) prove(ctx context.Context, w *waiter, since coalesce.Moment) error {
	var applied string
	var lastList listResult
	p.writer.read(func(c *contents) { applied, lastList = c.resume.applied(), c.lastList })
	src := p.run.Load().src
	if w.isAnswered() {
		return nil
	}
	status := p.health.snapshot()
	if lastList == absent || !Orderable(applied) || !src.Abilities().Resumes || status.HasNoWatch() || status.Restored || status.Condition.Excused {
		return p.proveByList(ctx, w)
	}

	appliedAt := coalesce.Now()
	head, err := p.requests.latestVersion(ctx, src, since)
	if err == nil && Orderable(head) && !Reached(head, applied) {
		// The watch may have moved on since a peer asked.
		head, err = p.requests.latestVersion(ctx, src, appliedAt)
	}
	if p.requests.tuner.policy().Accepts(err) {
		return p.proveByList(ctx, w)
	}
	if err != nil {
		return err
	}
	if !Reached(head, applied) {
		// The server is behind us, so its versions and ours mean different things.
		return p.proveByList(ctx, w)
	}
	reachedHead := func(c *contents) bool { return !c.unverified && Reached(c.resume.rightAt(), head) }
	if p.await(ctx, w, headPatience, reachedHead) {
		return nil
	}
	if p.converter.writeOnly {
		return p.proveByList(ctx, w)
	}

	target, err := p.inventories.Do(ctx, since, func() (*inventory, error) {
		first := metav1.ListOptions{Limit: metadataPageSize}
		if p.converter.options.OneName && p.health.streamed.Load() {
			// This server's cache can reach any version, and is at this one. A consistent list would wait again, as in [RecentList].
			first.ResourceVersion, first.ResourceVersionMatch = head, metav1.ResourceVersionMatchNotOlderThan
		}
		return p.requests.takeInventory(ctx, src, first, p.converter)
	})
	if p.requests.tuner.policy().Accepts(err) {
		return p.proveByList(ctx, w)
	}
	if err != nil {
		return err
	}
	if p.await(ctx, w, changePatience, func(c *contents) bool {
		if !reachedHead(c) && target.matches(c) {
			c.resume.prove(target.version) // From here on, the sink must not go back to anything older.
			return true
		}
		return reachedHead(c)
	}) {
		return nil
	}
	return p.proveByList(ctx, w)
}

func (p *prover) proveByList(ctx context.Context, w *waiter) error {
	if ctx.Err() == nil {
		p.waiters.askForList(w)
	}
	select {
	case <-w.answered:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
