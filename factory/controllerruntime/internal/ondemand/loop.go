package ondemand

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Loop is the watches of one stream.
type Loop struct {
	sources *Sources
	names   *Names
	options sharedinformer.LoopOptions
	// except has the namespaces that a stream of all leaves to others.
	except sets.Set[string]
	// selected is the loop of the stream's selectors, or nil if it has none.
	selected sharedinformer.Loop
	// byLabels is its label selector, or nil if it has a field selector too.
	byLabels labels.Selector
	// lastReport is when the error handler last heard from the watch of a name.
	lastReport atomic.Pointer[time.Time]

	// writing is held during each use of the sink.
	writing sync.Mutex
	sink    listwatch.Sink
	// listed is closed once the sink has had a list.
	listed chan struct{}
	// version is the one that the selector's watch has reached in the sink or, if there is none, the latest of any.
	version atomic.Pointer[string]

	// The lock of names guards these.
	watches map[cache.ObjectName]*watch
	run     *loopRun // nil between runs
	tuning  listwatch.Tuning
}

var _ sharedinformer.KeyedLoop = (*Loop)(nil)

// loopRun is one call of Run.
type loopRun struct {
	ctx   context.Context
	tasks sync.WaitGroup
}

func (r *loopRun) start(task func(context.Context)) {
	r.tasks.Go(func() {
		defer utilruntime.HandleCrashWithContext(r.ctx)
		task(r.ctx)
	})
}

// Run implements [sharedinformer.Loop]. A cache keeps its client for good, so the factory is the loop's own.
func (l *Loop) Run(ctx context.Context, _ sharedinformer.SourceFactory) error {
	ctx, cancel := context.WithCancel(ctx)
	r := &loopRun{ctx: ctx}
	l.names.join(l, r)
	defer func() {
		cancel()
		l.names.leave(l)
		r.tasks.Wait()
	}()
	r.start(l.expireUnread)

	// The first list of a reload takes the place of stored objects, so it must have them.
	if !run.IsClosed(l.listed) && l.sources.config.Informer().HasSynced() {
		for _, w := range l.allWatches() {
			if w.demand.everFound() {
				w.waitFor(ctx, w.ready)
			}
		}
	}
	if l.selected != nil {
		return l.selected.Run(ctx, l.sources.config.BySelector)
	}
	l.write(func() {
		if ctx.Err() == nil && !run.IsClosed(l.listed) {
			list := listwatch.NewList(0)
			list.Version = l.Version()
			l.replaceLocked(list)
		}
	})
	if ctx.Err() == nil {
		l.options.OnStatus(ctx, l.ownStatus())
	}
	<-ctx.Done()
	return nil
}

func (l *Loop) write(change func()) {
	l.writing.Lock()
	defer l.writing.Unlock()
	change()
}

// watchOf returns nil if the name has none.
func (l *Loop) watchOf(name cache.ObjectName) *watch {
	l.names.mu.RLock()
	defer l.names.mu.RUnlock()
	return l.watches[name]
}

func (l *Loop) watchOfKey(key string) *watch {
	name, _ := cache.ParseObjectName(key) // No watch has the empty name that an error gives.
	return l.watchOf(name)
}

func (l *Loop) allWatches() []*watch {
	l.names.mu.RLock()
	defer l.names.mu.RUnlock()
	return slices.Collect(maps.Values(l.watches))
}

// openLocked returns the watch of a name, and makes one if there is none.
func (l *Loop) openLocked(name cache.ObjectName, d *demand) *watch {
	if w := l.watches[name]; w != nil {
		return w
	}
	w := newWatch(l, name, d)
	l.watches[name] = w
	if w.inner.Tune(l.tuning); l.run != nil {
		w.start(l.run)
	}
	return w
}

// Tune implements [sharedinformer.Loop].
func (l *Loop) Tune(tuning listwatch.Tuning) {
	if l.selected != nil {
		l.selected.Tune(tuning)
	}
	// Rights differ by name, so a 403 is an answer about one name, and holds up no other.
	tuning.OptionalNamespace, tuning.Lists = true, cmp.Or(tuning.Lists, l.sources.lists)
	l.names.mu.Lock()
	defer l.names.mu.Unlock()
	if l.tuning != tuning {
		l.tuning = tuning
		for _, w := range l.watches {
			w.inner.Tune(tuning)
		}
	}
}

// Probe implements [sharedinformer.Loop].
func (l *Loop) Probe(ctx context.Context, _ sharedinformer.SourceFactory, retry func(*listwatch.Error) bool) error {
	if l.selected == nil {
		return nil
	}
	return l.selected.Probe(ctx, l.sources.config.BySelector, retry)
}

// Version implements [sharedinformer.Loop].
func (l *Loop) Version() string {
	if version := l.version.Load(); version != nil {
		return *version
	}
	return ""
}

// Applied implements [sharedinformer.Loop]. It waits for the writes of all the watches.
func (l *Loop) Applied() (version string) {
	for _, w := range l.allWatches() {
		w.inner.Applied()
	}
	if l.write(func() { version = l.Version() }); l.selected != nil {
		return l.selected.Applied()
	}
	return version
}
