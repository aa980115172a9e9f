package controllerruntime

import (
	"errors"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// cacheList has the caches from this package that a manager runs: its own, and other clusters'.
type cacheList struct {
	mu     sync.Mutex
	caches []*informerCache
}

// hasCache is how controller-runtime's manager knows a cluster.
type hasCache interface{ GetCache() cache.Cache }

func (l *cacheList) note(r manager.Runnable) {
	if cluster, ok := r.(hasCache); ok {
		if ours, ok := cluster.GetCache().(*informerCache); ok {
			l.add(ours)
		}
	}
}

func (l *cacheList) add(c *informerCache) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.caches = append(l.caches, c)
}

func (l *cacheList) all() []*informerCache {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.caches)
}

// giveUp ends the manager's wait for the first sync, which its own context does not.
func (l *cacheList) giveUp() {
	for _, c := range l.all() {
		c.startup.giveUp()
	}
}

func (l *cacheList) abandoned() bool {
	return slices.ContainsFunc(l.all(), func(c *informerCache) bool { return c.startup.abandoned.Err() != nil })
}

func (l *cacheList) whyNotSynced() error {
	var errs []error
	for _, c := range l.all() {
		errs = append(errs, c.whyNotSynced())
	}
	return errors.Join(errs...)
}
