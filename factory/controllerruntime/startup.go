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

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

const (
	// defaultSyncTimeout is that of controller-runtime's controllers.
	defaultSyncTimeout = 2 * time.Minute
	// checkEvery is how often a sync that has outlasted the timeout is checked for errors.
	checkEvery = time.Second
)

// startup knows why a cache has not synced, and when to stop waiting for it.
type startup struct {
	timeout time.Duration
	// abandoned ends once nothing is to wait for the sync any more.
	abandoned context.Context
	giveUp    context.CancelFunc

	mu sync.Mutex
	// refused has why the last request for an informer failed, as when its CRD is missing.
	refused map[key]error
}

func newStartup() startup {
	abandoned, giveUp := context.WithCancel(context.Background())
	return startup{timeout: defaultSyncTimeout, abandoned: abandoned, giveUp: giveUp, refused: map[key]error{}}
}

// watch returns nil once the entries have synced, or ctx has ended. After the timeout it
// returns the cause if one is failing. A list that is only slow may take as long as it needs.
func (s *startup) watch(ctx context.Context, entries []*entry) error {
	for wait := s.timeout; ; wait = checkEvery {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil
		}
		entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.informer.HasSynced() || e.informer.WasRetired() })
		if err := failuresOf(entries); err != nil {
			return fmt.Errorf("the cache did not sync in %v: %w", s.timeout, err)
		}
		if len(entries) == 0 {
			return nil
		}
	}
}

func failuresOf(entries []*entry) error {
	var errs []error
	for _, e := range entries {
		if !e.informer.HasSynced() {
			errs = append(errs, e.informer.Failure())
		}
	}
	return errors.Join(errs...)
}

func (s *startup) noteRequest(of key, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.refused, of); err != nil {
		s.refused[of] = err
	}
}

// whyNotSynced returns what keeps informers from their first sync, or nil if nothing is known to.
func (c *informerCache) whyNotSynced() error {
	c.startup.mu.Lock()
	refused := slices.Collect(maps.Values(c.startup.refused))
	c.startup.mu.Unlock()
	return errors.Join(append([]error{failuresOf(c.entries.list())}, refused...)...)
}

// calledByManager reports whether the caller is the check by which controller-runtime's manager
// waits for its caches. That is a private detail, which a test pins.
func calledByManager() bool {
	_, found := run.FindCaller(func(function string) bool {
		return strings.HasPrefix(function, "sigs.k8s.io/controller-runtime/pkg/manager.(*runnables).Add")
	})
	return found
}
