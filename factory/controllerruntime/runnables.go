package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// runnables is what has been added to a manager or a round, but for servers. It starts and stops them in the
// order of controller-runtime's manager, which itself could neither give up a sync nor run twice.
type runnables struct {
	// In the order of their start. rounds is used only by a manager.
	clusters, others, warmups, rounds, leaderOnly *group
	syncTimeout                                   time.Duration

	mu sync.Mutex
	// caches are the manager's own, and those of its clusters that have not stopped.
	caches []*cache.Cache
}

// hasCache is how controller-runtime's manager knows a cluster.
type hasCache interface{ GetCache() cache.Cache }

// newRunnables calls base for each group, as controller-runtime does.
func newRunnables(base func() context.Context, syncTimeout time.Duration, failed func(error)) *runnables {
	made := func() *group { return newGroup(underManager(base()), failed) }
	return &runnables{clusters: made(), others: made(), warmups: made(), rounds: made(), leaderOnly: made(), syncTimeout: syncTimeout}
}

func (rs *runnables) groups() []*group {
	return []*group{rs.warmups, rs.others, rs.leaderOnly, rs.rounds, rs.clusters}
}

// needsLeader reports whether controller-runtime's manager would start r only once it is elected.
func needsLeader(r manager.Runnable) bool {
	switch r := r.(type) {
	case hasCache:
		return false
	case manager.LeaderElectionRunnable:
		return r.NeedLeaderElection()
	default:
		return true
	}
}

func (rs *runnables) add(r manager.Runnable) error {
	if cluster, ok := r.(hasCache); ok {
		forget := rs.addCache(cluster.GetCache())
		return rs.clusters.add(nameOf(r), func(ctx context.Context) error {
			defer forget()
			return r.Start(ctx)
		})
	}
	if warm, ok := r.(interface{ Warmup(context.Context) error }); ok {
		if err := rs.warmups.add("the warm-up of "+nameOf(r), warm.Warmup); err != nil {
			return err
		}
	}
	if needsLeader(r) {
		return rs.leaderOnly.add(nameOf(r), r.Start)
	}
	return rs.others.add(nameOf(r), r.Start)
}

func (rs *runnables) addCache(c cache.Cache) (forget func()) {
	if ours, ok := c.(*informerCache); ok {
		ours.syncTimeout.Store(int64(rs.syncTimeout))
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.caches = append(rs.caches, &c)
	return func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		rs.caches = slices.DeleteFunc(rs.caches, func(other *cache.Cache) bool { return other == &c })
	}
}

func (rs *runnables) allCaches() (caches []cache.Cache) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, c := range rs.caches {
		caches = append(caches, *c)
	}
	return caches
}

// start runs the clusters and, once every cache has synced, all that needs no leader. It returns false
// if ctx ends first, or with the cause if a cache cannot sync.
func (rs *runnables) start(ctx context.Context) (bool, error) {
	caches := rs.allCaches() // A cluster that is added later holds up nothing, and ends nothing.
	rs.clusters.setOpen(true)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errs := make([]error, len(caches))
	var waiting sync.WaitGroup
	for n, c := range caches {
		waiting.Go(func() {
			if ours, ok := c.(*informerCache); ok {
				errs[n] = ours.awaitFirstSync(ctx)
			} else if !c.WaitForCacheSync(ctx) && ctx.Err() == nil {
				errs[n] = fmt.Errorf("the %T did not sync", c)
			}
			if errs[n] != nil {
				cancel(errs[n])
			}
		})
	}
	if waiting.Wait(); ctx.Err() != nil {
		return false, errors.Join(errs...)
	}
	rs.others.setOpen(true)
	rs.warmups.setOpen(true)
	rs.rounds.setOpen(true)
	return true, nil
}

// stop cancels each group once the one before has returned, or ctx has ended.
func (rs *runnables) stop(ctx context.Context) {
	rs.warmups.stop(nil)
	for _, together := range [][]*group{{rs.others}, {rs.leaderOnly, rs.rounds}, {rs.clusters, rs.warmups}} {
		for _, g := range together {
			g.stop(nil)
		}
		for _, g := range together {
			g.wait(ctx)
		}
	}
}

// abort cancels all the groups at once. It does not wait.
func (rs *runnables) abort(cause error) {
	for _, g := range rs.groups() {
		g.stop(cause)
	}
}

// wait is that of all the groups.
func (rs *runnables) wait(ctx context.Context) (stillRunning []string) {
	for _, g := range rs.groups() {
		stillRunning = append(stillRunning, g.wait(ctx)...)
	}
	return stillRunning
}

// whyNotSynced returns what keeps informers of our caches from syncing, or nil if nothing is known to.
func (rs *runnables) whyNotSynced() error {
	var errs []error
	for _, c := range rs.allCaches() {
		if ours, ok := c.(*informerCache); ok {
			errs = append(errs, ours.whyNotSynced())
		}
	}
	return errors.Join(errs...)
}

func nameOf(r manager.Runnable) string {
	switch r := r.(type) {
	case everyTerm:
		return nameOf(r.Runnable)
	case manager.RunnableFunc:
		return "the runnable " + runtime.FuncForPC(reflect.ValueOf(r).Pointer()).Name()
	case *manager.Server:
		return fmt.Sprintf("the server %q", r.Name)
	}
	if name, ok := controllerName(r); ok {
		return fmt.Sprintf("the controller %q", name)
	}
	return fmt.Sprintf("the runnable %T", r)
}

// controllerName reads that of one of controller-runtime's controllers, whose type is a private
// detail that a test pins.
func controllerName(r manager.Runnable) (string, bool) {
	v := reflect.Indirect(reflect.ValueOf(r))
	if v.Kind() != reflect.Struct || v.Type().PkgPath() != "sigs.k8s.io/controller-runtime/pkg/internal/controller" {
		return "", false
	}
	name := v.FieldByName("Name")
	return name.String(), name.Kind() == reflect.String
}
