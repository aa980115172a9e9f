package listwatch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	// headPatience is how long a quiet watch gets to reach the server's version.
	headPatience = 25 * time.Millisecond
	// changePatience is how long it gets to bring changes that are known to exist.
	changePatience = 3 * time.Second
	// metadataPageSize is large because each page spends a rate limiter token.
	metadataPageSize = 5000
	// logEvery is the least time between two log lines of one wait.
	logEvery = 4 * time.Second
)

// WaitForFresh returns nil once the sink holds at least what the server held at
// the time of the call. That takes a Run in progress. If ctx ends first, the
// error wraps its cause and the last failure.
//
// A watch has no mark for "caught up", so WaitForFresh tries three proofs, the
// cheapest first:
//
//  1. The watch reaches the server's current version. Writes to other
//     collections can put that out of its reach.
//  2. The sink comes to match a consistent list of names and versions.
//  3. Run makes a consistent list. For a fake this is the only proof.
func (r *Loop) WaitForFresh(ctx context.Context) error {
	w := r.newWaiter()
	defer w.leave()

	var retries backoff
	var failure *Error
	logged := time.Now()
	for w.await(ctx, 0, w.mirror.provableLocked) {
		began := time.Now()
		err := w.prove(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		failure = &Error{Verb: "list", Err: err, Resource: r.options.Description}
		if time.Since(logged) >= logEvery {
			logged = time.Now()
			klog.FromContext(ctx).Info("Cannot yet tell whether a cache is fresh", "err", failure)
		}
		var delay time.Duration
		retries, delay = retries.after(err, time.Since(began), r.tuning(), rand.Float64())
		pause, cancel := context.WithTimeout(ctx, delay)
		answered := w.await(pause, 0, w.answeredLocked)
		cancel()
		if answered {
			return nil
		}
		if ctx.Err() != nil {
			break
		}
	}
	if failure == nil {
		failure = r.Status().Err
	}
	if failure == nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w; last error: %w", context.Cause(ctx), failure)
}

// WaitForVersion is WaitForFresh for a caller who needs only a version that the
// server has sent before. It makes no request if the watch gets there promptly.
func (r *Loop) WaitForVersion(ctx context.Context, version string) error {
	m := r.mirror
	if (waiter{Loop: r}).await(ctx, headPatience, func() bool {
		return m.listed && m.source.abilities().resumes && reached(cmp.Or(m.proven, m.applied), version)
	}) {
		return nil
	}
	return r.WaitForFresh(ctx)
}

// waiter is one call of WaitForFresh.
type waiter struct {
	*Loop
	ticket uint64
}

func (r *Loop) newWaiter() waiter {
	m := r.mirror
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tickets++
	m.waiters++
	return waiter{Loop: r, ticket: m.tickets}
}

func (w waiter) leave() {
	w.mirror.mu.Lock()
	defer w.mirror.mu.Unlock()
	w.mirror.waiters--
}

func (w waiter) answeredLocked() bool { return w.mirror.answered >= w.ticket }

// await evaluates done under the mirror's lock after every change. It returns
// false if ctx ends first or, unless patience is 0, nothing changes for that long.
//
// Patience does not run out during a list. One that began before the wait may be
// of an older state, which would undo a proof made meanwhile.
func (w waiter) await(ctx context.Context, patience time.Duration, done func() bool) bool {
	m := w.mirror
	for {
		m.mu.Lock()
		if done() {
			m.mu.Unlock()
			return true
		}
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		changed, listing := m.changed, m.listing
		m.mu.Unlock()

		var quiet <-chan time.Time
		if patience > 0 && !listing {
			quiet = time.After(patience)
		}
		select {
		case <-changed:
		case <-quiet:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// prove returns nil once the sink is fresh, or the error of a request.
func (w waiter) prove(ctx context.Context) error {
	m := w.mirror
	m.mu.Lock()
	source, applied, absent, answered := m.source, m.applied, m.absent, w.answeredLocked()
	m.mu.Unlock()
	if answered {
		return nil
	}
	if absent || !orderable(applied) || !source.abilities().resumes {
		return w.proveByList(ctx)
	}

	head, err := w.head(ctx, source)
	if classify(err) == missing && w.tuning().Optional {
		return w.proveByList(ctx)
	}
	if err != nil {
		return err
	}
	if !reached(head, applied) {
		// The server is behind us, so its versions and ours mean different things.
		return w.proveByList(ctx)
	}
	caughtUp := func() bool { return w.answeredLocked() || reached(m.applied, head) || reached(m.proven, head) }
	if w.await(ctx, headPatience, caughtUp) {
		return nil
	}

	target, err := w.inventory(ctx, source)
	if err != nil {
		return err
	}
	if w.await(ctx, changePatience, func() bool { return caughtUp() || m.matchLocked(target) }) {
		return nil
	}
	return w.proveByList(ctx)
}

func (w waiter) proveByList(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	m := w.mirror
	m.mu.Lock()
	m.wanted = max(m.wanted, w.ticket)
	if m.interrupt != nil && !w.answeredLocked() {
		m.interrupt()
	}
	m.mu.Unlock()
	if w.await(ctx, 0, w.answeredLocked) {
		return nil
	}
	return context.Cause(ctx)
}

// inventory is what the server held at one version.
type inventory struct {
	version string
	stamps  map[string]Stamp
	// differing are keys on which the sink disagreed when last compared.
	differing []string
}

func (w waiter) inventory(ctx context.Context, source Source) (*inventory, error) {
	release, err := w.tuning().Lists.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer release()

	target := &inventory{}
	target.version, err = eachPage(ctx, metav1.ListOptions{Limit: metadataPageSize}, func(ctx context.Context, page metav1.ListOptions) (metav1.ListMeta, error) {
		if page.Continue == "" {
			target.stamps = map[string]Stamp{}
		}
		return w.readPage(ctx, source.listMetadata, w.consistent(page), func(p payload) error {
			_, metadata, err := decodeWithMetadata(p)
			if err == nil {
				target.stamps[cache.MetaObjectToName(metadata).String()] = stampOf(metadata)
			}
			return err
		})
	})
	return target, err
}

// matchLocked reports whether the sink holds exactly the inventory and, if so,
// keeps it from going back to anything older.
func (m *mirror) matchLocked(target *inventory) bool {
	differs := func(key string) bool {
		item, stored := m.sink.Get(key)
		if f := m.aside.get(key); f != nil {
			item.Stamp, stored = f.stamp, true
		}
		stamp, listed := target.stamps[key]
		return stored != listed || item.Stamp != stamp
	}
	// This runs after every event, so it looks at the whole sink only when the last
	// known difference is gone.
	for ; len(target.differing) > 0; target.differing = target.differing[1:] {
		if differs(target.differing[0]) {
			return false
		}
	}
	for _, key := range slices.AppendSeq(append(m.sink.Keys(), m.aside.keys()...), maps.Keys(target.stamps)) {
		if differs(key) {
			target.differing = append(target.differing, key)
		}
	}
	if len(target.differing) > 0 {
		return false
	}
	if reached(target.version, m.applied) && !reached(m.applied, target.version) && !reached(m.proven, target.version) {
		m.proven = target.version
	}
	return true
}
