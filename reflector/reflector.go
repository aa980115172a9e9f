package reflector

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/naming"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// Reflector keeps a store equal to one collection on an API server, as [cache.Reflector] does.
// Set its fields before it runs.
type Reflector struct {
	// WatchListPageSize, unless it is zero, is the limit of every page of a list.
	WatchListPageSize int64
	// ShouldResync, if set, is asked before each resync.
	ShouldResync func() bool

	options cache.ReflectorOptions
	lw      cache.ListerWatcher
	// names is what client-go's error handler reads the name and the type from. It never runs.
	names  *cache.Reflector
	writer storeWriter
	loop   *listwatch.Loop
	// running has a value during a run.
	running chan struct{}
}

// New takes what [cache.NewReflector] does.
func New(lw cache.ListerWatcher, expectedType any, store cache.ReflectorStore, resyncPeriod time.Duration) *Reflector {
	return NewWithOptions(lw, expectedType, store, cache.ReflectorOptions{ResyncPeriod: resyncPeriod})
}

// NewNamed takes what [cache.NewNamedReflector] does.
func NewNamed(name string, lw cache.ListerWatcher, expectedType any, store cache.ReflectorStore, resyncPeriod time.Duration) *Reflector {
	return NewWithOptions(lw, expectedType, store, cache.ReflectorOptions{Name: name, ResyncPeriod: resyncPeriod})
}

// NewWithOptions takes what [cache.NewReflectorWithOptions] does. The options' Backoff, if set, gives the delay after
// every failure, in an outage too. Their Clock times the resyncs, and their Logger is for a context that has none.
func NewWithOptions(lw cache.ListerWatcher, expectedType any, store cache.ReflectorStore, options cache.ReflectorOptions) *Reflector {
	if options.Name == "" {
		options.Name = naming.GetNameFromCallsite("/reflector/reflector.go")
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	r := &Reflector{options: options, lw: lw, running: make(chan struct{}, 1)}
	r.names = cache.NewReflectorWithOptions(&cache.ListWatch{}, expectedType, nil, cache.ReflectorOptions{Name: options.Name, TypeDescription: options.TypeDescription})

	example, _ := expectedType.(runtime.Object)
	loop := listwatch.Options{
		Description: r.TypeDescription(), Example: example, Tweak: r.tweak,
		OnError: func(ctx context.Context, err error) { listwatch.HandleError(ctx, r.loop.Status(), r.names, err) },
	}
	if options.Backoff != nil {
		loop.Backoff = options.Backoff.DelayWithReset(options.Clock, retry.BackoffWindow)
	}
	r.loop = listwatch.NewWriteOnly(&r.writer, loop)
	r.writer.store, r.writer.name, r.writer.resumePoint = store, options.Name, r.loop.Version
	return r
}

func (r *Reflector) tweak(options *metav1.ListOptions) {
	if options.TimeoutSeconds == nil && r.WatchListPageSize != 0 { // Only a watch has a timeout.
		options.Limit = r.WatchListPageSize
	}
	listwatch.RaiseWatchTimeout(options, r.options.MinWatchTimeout)
	if tweak := source.TweakOf(r.lw); tweak != nil {
		tweak(options)
	}
}

// Name returns the one in the options, or else where the reflector was made.
func (r *Reflector) Name() string { return r.names.Name() }

// TypeDescription returns the one in the options, or else that of the expected type.
func (r *Reflector) TypeDescription() string { return r.names.TypeDescription() }

// LastSyncResourceVersion returns the version of the last list, change or bookmark that the store was given.
func (r *Reflector) LastSyncResourceVersion() string {
	if version := r.writer.version.Load(); version != nil {
		return *version
	}
	return ""
}

// Run is [Reflector.RunWithContext] until stopCh is closed.
func (r *Reflector) Run(stopCh <-chan struct{}) { r.RunWithContext(wait.ContextForChannel(stopCh)) }

// RunWithContext lists, and then watches until ctx ends. It never gives up. Once it has returned, no call of the store is in progress.
//
// It may be called again, and first waits for the last run to return. As in client-go, each run begins with a
// call of the store's Replace, which may be how a program learns that the store is current again.
func (r *Reflector) RunWithContext(ctx context.Context) { r.run(ctx, r.loop.RelistOnRun) }

// Resume is [Reflector.RunWithContext] for a store that still holds what the last run left. It gives the store
// only the changes since then, unless the server no longer has them or there has been no list.
func (r *Reflector) Resume(ctx context.Context) { r.run(ctx, func() {}) }

func (r *Reflector) run(ctx context.Context, prepare func()) {
	select {
	case r.running <- struct{}{}:
		defer func() { <-r.running }()
	case <-ctx.Done():
		return
	}
	if _, err := logr.FromContext(ctx); err != nil && r.options.Logger != nil {
		ctx = logr.NewContext(ctx, *r.options.Logger)
	}
	if r.lw == nil || r.writer.store == nil {
		utilruntime.HandleErrorWithContext(ctx, errors.New("its ListerWatcher or its store is nil"), "The reflector cannot run", "reflector", r.Name())
		return
	}
	var resyncs sync.WaitGroup
	defer resyncs.Wait()
	ctx, cancel := context.WithCancel(ctx) // A panic of the store's must end the resyncs.
	defer cancel()
	if r.options.ResyncPeriod > 0 {
		resyncs.Go(func() { r.resyncUntilDone(ctx) })
	}
	prepare()
	r.writer.run = ctx
	r.loop.Run(ctx, source.FromListerWatcher(r.lw))
}

func (r *Reflector) resyncUntilDone(ctx context.Context) {
	defer utilruntime.HandleCrashWithContext(ctx)
	timer := r.options.Clock.NewTimer(r.options.ResyncPeriod)
	defer timer.Stop()
	for {
		select {
		case <-timer.C():
		case <-ctx.Done():
			return
		}
		if r.writer.version.Load() != nil && (r.ShouldResync == nil || r.ShouldResync()) {
			if err := r.writer.store.Resync(); err != nil {
				utilruntime.HandleErrorWithContext(ctx, err, "The store has failed to resync", "reflector", r.Name())
			}
		}
		timer.Reset(r.options.ResyncPeriod)
	}
}

// storePatience is how long a wait whose context has ended gets to say why. It is longer than a ListerWatcher gets to notice that.
const storePatience = 200 * time.Millisecond

// WaitForFresh returns nil once the store has been given at least what the server held at the time of the
// call. That takes a run in progress, and a list unless the watch reaches the server's version by itself.
// If ctx ends first, the error wraps its cause and the last failure.
func (r *Reflector) WaitForFresh(ctx context.Context) error {
	// The proof takes turns with the calls of the store, which may block. It ends with ctx once that call has returned.
	since, result := listwatch.Now(), make(chan error, 1)
	go func() {
		defer utilruntime.HandleCrashWithContext(ctx)
		result <- r.loop.WaitForFresh(ctx, since)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(storePatience):
		return fmt.Errorf("%w; a call of the store has not returned", context.Cause(ctx))
	}
}
