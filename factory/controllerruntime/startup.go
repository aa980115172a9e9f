package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
)

const (
	// defaultSyncTimeout is that of controller-runtime's controllers.
	defaultSyncTimeout = 2 * time.Minute
	// checkEvery is how often a wait looks whether its informers are failing.
	checkEvery = time.Second
)

// WaitForCacheSync implements cache.Cache. It leaves out the kinds that only reads have asked for. Every
// controller calls it as it starts, so one of those that cannot sync would stop them all.
func (c *informerCache) WaitForCacheSync(ctx context.Context) bool {
	ctx = c.withLogger(ctx)
	select {
	case <-c.entries.started:
	case <-ctx.Done():
	}
	if !run.IsClosed(c.entries.started) {
		return false
	}
	if vs := c.viewsFor(ctx); vs != nil {
		for _, v := range c.watchedBy(vs) {
			if p := v.pending(); p != nil && v.entry.await(ctx, vs, v.pending, func(*proof) error { return nil }) != nil && v.entry.removed.Err() == nil {
				return false
			}
		}
		return vs.ctx.Err() == nil
	}
	_, err := c.set.WaitForSyncOf(ctx, func(of config.Key) bool {
		e := c.entries.get(key{of.GVK, of.Representation})
		return e != nil && e.watchers.Load() > 0
	})
	return err == nil
}

// watchedBy returns a round's views of the informers that it watches in this cache.
func (c *informerCache) watchedBy(vs *views) []*entryView {
	return slices.DeleteFunc(vs.all(), func(v *entryView) bool { return v.entry.set != c.set || !v.watched.Load() })
}

// awaitFirstSync is WaitForCacheSync, until ctx ends. After the timeout it returns the cause if an informer is
// failing. A list that is only slow may take as long as it needs, and so may an outage after a lost lease.
func (c *informerCache) awaitFirstSync(ctx context.Context) error {
	for wait := c.timeout(); ; wait = checkEvery {
		bounded, cancel := context.WithTimeout(ctx, wait)
		synced := c.WaitForCacheSync(bounded)
		if !synced {
			<-bounded.Done()
		}
		if cancel(); synced || ctx.Err() != nil {
			return nil //nolint:nilerr // The end of ctx is no failure to sync.
		}
		if err := c.failures(c.viewsFor(ctx)); err != nil {
			return fmt.Errorf("the cache did not sync in %v: %w", c.timeout(), err)
		}
	}
}

// failures returns those of the watched informers that have yet to sync, or to be proved fresh for a round.
func (c *informerCache) failures(vs *views) error {
	var errs []error
	if vs != nil {
		for _, v := range c.watchedBy(vs) {
			if err := v.entry.failure(); v.pending() != nil && (!v.entry.informer.HasSynced() || !mayPass(err)) {
				errs = append(errs, err)
			}
		}
		return errors.Join(errs...)
	}
	for _, e := range c.entries.list() {
		if e.watchers.Load() > 0 && !e.informer.HasSynced() {
			errs = append(errs, e.failure())
		}
	}
	return errors.Join(errs...)
}

// refusedRequests has why the last request for each informer failed, as when its CRD is missing.
type refusedRequests struct {
	mu    sync.Mutex
	byKey map[key]error
}

func (r *refusedRequests) note(of key, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.byKey, of); err != nil {
		r.byKey[of] = err
	}
}

// whyNotSynced returns what keeps informers from their first sync, or nil if nothing is known to.
func (c *informerCache) whyNotSynced() error {
	c.refused.mu.Lock()
	refused := slices.Collect(maps.Values(c.refused.byKey))
	c.refused.mu.Unlock()
	return errors.Join(append([]error{c.failures(nil)}, refused...)...)
}

// withCause adds to a controller's "timed out waiting for cache to be synced" the reason for it.
func withCause(err error, whyNotSynced func() error) error {
	if !strings.Contains(err.Error(), "caches to sync") {
		return err
	}
	if cause := whyNotSynced(); cause != nil {
		return fmt.Errorf("%w\n%w", cause, err) // The cause is first, for errors.As to find its status.
	}
	return err
}

type underManagerKey struct{}

// underManager marks the context of what one of our managers runs.
func underManager(ctx context.Context) context.Context {
	return context.WithValue(ctx, underManagerKey{}, true)
}

// isUnderManager reports whether a cache's Start comes from a manager. How controller-runtime's own is
// known is a private detail, which a test pins.
func isUnderManager(ctx context.Context) bool {
	_, found := run.FindCaller(func(function string) bool {
		return strings.HasPrefix(function, "sigs.k8s.io/controller-runtime/pkg/manager.(*runnableGroup).")
	})
	return found || ctx.Value(underManagerKey{}) != nil
}
