package factory_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory"
)

// caller is one goroutine's calls, and what they leave behind. The calls are drawn
// beforehand, since only the test's goroutine may draw or fail.
type caller struct {
	calls []func() error

	handlers, removed []*handler
	// scope is that of its last reload that succeeded, or nil.
	scope *scope
	err   error
}

// callAtOnce has several goroutines make calls, and waits for them.
func (w *world) callAtOnce(t *rapid.T) {
	<-w.reloaded
	if w.stopCh == nil {
		w.stopCh = make(chan struct{})
	}
	reloading := w.reloads && flip(t, "with reloads")
	callers := make([]*caller, rapid.IntRange(2, 4).Draw(t, "callers"))
	for n := range callers {
		c := &caller{}
		for range rapid.IntRange(1, 4).Draw(t, "calls") {
			c.calls = append(c.calls, w.drawCall(t, c, reloading))
		}
		callers[n] = c
	}

	var running sync.WaitGroup
	for _, c := range callers {
		running.Go(func() {
			for _, call := range c.calls {
				c.err = errors.Join(c.err, call())
			}
		})
	}
	running.Wait()

	var scopes []scope
	for n, c := range callers {
		if c.err != nil {
			t.Fatalf("caller %d: %v", n, c.err)
		}
		w.handlers, w.removed = append(w.handlers, c.handlers...), append(w.removed, c.removed...)
		if c.scope != nil {
			scopes = append(scopes, *c.scope)
		}
	}
	if scopes != nil {
		w.scopes = scopes
	}
}

// drawCall returns a call, which fails only if a promise was broken. A wait or a reload
// may well end in an error, since the server may be failing or another caller may stop
// the factory. reloading says whether the callers may reload.
func (w *world) drawCall(t *rapid.T, c *caller, reloading bool) func() error {
	names := []string{"write", "start", "stop", "wait for sync", "wait for fresh", "add handler", "remove handler", "status"}
	if reloading {
		names = append(names, "reload", "reload", "reload")
	}
	switch rapid.SampledFrom(names).Draw(t, "call") {
	case "write":
		return cannotFail(w.drawWrite(t))
	case "start":
		return cannotFail(w.startAll)
	case "stop":
		return withTimeout(time.Hour, w.all.Stop)
	case "wait for sync":
		return withTimeout(drawPatience(t), func(ctx context.Context) error {
			result := w.factory.WaitForCacheSyncWithContext(ctx)
			if result.Err == nil && len(result.Synced) > 0 && !w.cacti.Informer().HasSynced() {
				return errors.New("the sync wait succeeded, and HasSynced is false")
			}
			return nil
		})
	case "wait for fresh":
		return withTimeout(drawPatience(t), func(ctx context.Context) error {
			held, version := w.server.Snapshot()
			// A reload may swap in other streams between the wait and the check.
			if fresh := w.all.WaitForFresh(ctx) == nil; fresh && !reloading && !w.uninstalled {
				return w.checkAtLeast(held, version)
			}
			return nil
		})
	case "add handler":
		h := w.drawHandler(t)
		return func() (err error) {
			c.handlers = append(c.handlers, h)
			h.registration, err = w.cacti.Informer().AddEventHandler(h)
			return err
		}
	case "remove handler":
		return func() error {
			if len(c.handlers) == 0 {
				return nil
			}
			h := c.handlers[0]
			c.handlers, c.removed = c.handlers[1:], append(c.removed, h)
			return w.cacti.Informer().RemoveEventHandler(h.registration)
		}
	case "reload":
		reload, next := w.drawReload(t)
		return cannotFail(func() {
			if reload() == nil {
				c.scope = &next
			}
		})
	default:
		return func() error {
			if status := w.factory.InformerStatus(); len(status.Informers) != 1 || status.Informers[0].State == factory.Failed {
				return fmt.Errorf("the status is\n%v", status)
			}
			return nil
		}
	}
}

func cannotFail(call func()) func() error {
	return func() error {
		call()
		return nil
	}
}

func withTimeout(d time.Duration, call func(context.Context) error) func() error {
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), d)
		defer cancel()
		return call(ctx)
	}
}
