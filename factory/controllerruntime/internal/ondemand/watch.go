package ondemand

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// reportEvery is the least time between two errors of a stream's names that reach the error handler.
// What fails for one name tends to fail for all.
const reportEvery = time.Second

// selectorPatience is the least time for which a selector's watch that lags can put off an expiry.
const selectorPatience = time.Hour

// watch is the list/watch loop of one name.
type watch struct {
	loop   *Loop
	name   cache.ObjectName
	demand *demand
	inner  sharedinformer.Loop
	sink   nameSink

	// ended is done once the loop no longer has the watch.
	ended context.Context
	end   context.CancelFunc
	// ready is closed by the first list, or by a 403 or a 404 that will do in its place. answered is
	// closed once the store shows that list, or there is a refusal.
	ready, answered         chan struct{}
	markReady, markAnswered func()
	// shown is nil until the watch owns its key in the store.
	shown atomic.Pointer[shownState]
	// refusal is the status since the server turned the watch away, or nil if it has had a list since.
	refusal atomic.Pointer[listwatch.Status]
}

// shownState is what a reader needs to know of a key that a watch owns.
type shownState struct {
	// version is the one that the watch has reached in the store.
	version string
	// rejected says that the object exists, and that a filter or a shard keeps it out.
	rejected bool
	// selected says that the selector's watch has the object too.
	selected bool
}

func newWatch(l *Loop, name cache.ObjectName, d *demand) *watch {
	w := &watch{loop: l, name: name, demand: d, ready: make(chan struct{}), answered: make(chan struct{})}
	w.sink = nameSink{watch: w, key: name.String()}
	w.ended, w.end = context.WithCancel(context.Background())
	w.markReady, w.markAnswered = sync.OnceFunc(func() { close(w.ready) }), sync.OnceFunc(func() { close(w.answered) })
	w.inner = l.sources.config.ByName.NewLoop(&w.sink, w.narrow(l.options))
	return w
}

// narrow turns the options of the stream into those of the name.
func (w *watch) narrow(stream sharedinformer.LoopOptions) sharedinformer.LoopOptions {
	o := stream
	o.Key.Namespace, o.Description = w.name.Namespace, stream.Description+" "+w.name.String()
	o.Consistent, o.OneName, o.OnStatus = true, true, w.onStatus
	o.Check = nil // The reader who asked for a name finds out that its kind has another scope.
	// A watch that stays open puts a late answer right. But no object may go back from a version that another has had.
	if w.loop.selected == nil && !w.demand.everFound() {
		o.Recent = &w.loop.sources.recent
	}
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, w.name.Name).String()
	o.Tweak = func(options *metav1.ListOptions) {
		w.loop.options.Tweak(options)
		options.LabelSelector, options.FieldSelector, options.ShardSelector = "", selector, ""
	}
	if whole := &w.loop.options; whole.Keep != nil {
		// The sink hears of what a filter rejects, so an object in another shard does not pass for absent.
		o.Shard, o.Keep, o.Filter = "", nil, func(obj metav1.Object) bool {
			inShard, _ := whole.InShard(obj) // An object that a selector fails on is in no shard.
			return inShard && (whole.Filter == nil || whole.Filter(obj))
		}
	}
	o.Guard = func(handler cache.WatchErrorHandlerWithContext) cache.WatchErrorHandlerWithContext {
		guarded := w.loop.options.Guard(handler)
		return func(ctx context.Context, names *cache.Reflector, err error) {
			last := w.loop.lastReport.Load()
			if (last == nil || time.Since(*last) >= reportEvery) && w.loop.lastReport.CompareAndSwap(last, new(time.Now())) {
				guarded(ctx, names, err)
			}
		}
	}
	return o
}

func (w *watch) start(r *loopRun) {
	r.start(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(source.Unthrottled(ctx))
		defer cancel()
		defer context.AfterFunc(w.ended, cancel)()
		if err := w.inner.Run(ctx, w.loop.sources.config.ByName); err != nil {
			w.refuse(listwatch.Status{Err: &listwatch.Error{Verb: "list", Resource: w.name.String(), Err: err}})
		}
	})
}

// shownState returns nil if there is no watch, or it does not own its key yet.
func (w *watch) shownState() *shownState {
	if w == nil {
		return nil
	}
	return w.shown.Load()
}

func (w *watch) onStatus(ctx context.Context, status listwatch.Status) {
	switch {
	case status.Condition.State == retry.ClusterScoped:
		w.loop.sources.config.OnOtherScope()
		w.refuse(status)
		w.loop.write(func() {
			if ctx.Err() == nil {
				w.expireLocked()
			}
		})
	case status.Err == nil:
	case status.Condition.Excused && w.sink.lapsed.Load():
		w.refuse(status)
		w.markReady()
	case !run.IsClosed(w.ready) && needsCure(status.Err):
		w.refuse(status)
	}
}

func (w *watch) refuse(status listwatch.Status) {
	w.refusal.Store(&status)
	w.markAnswered()
}

// needsCure reports whether a failure is none that a reader should wait out.
func needsCure(err error) bool {
	switch retry.Classify(err) {
	case retry.Missing, retry.BadObject:
		return true
	case retry.Rejected:
		return !apierrors.IsInternalError(err)
	default:
		return false
	}
}

// waitFor returns once signal is closed, or ctx or the watch has ended.
func (w *watch) waitFor(ctx context.Context, signal <-chan struct{}) {
	select {
	case <-signal:
	case <-w.ended.Done():
	case <-ctx.Done():
	}
}

// whileOpen calls wait with a context that also ends with the watch, which is then no error.
func (w *watch) whileOpen(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.ended, cancel)()
	if err := wait(ctx); w.ended.Err() == nil {
		return err
	}
	return nil
}

// closeLocked ends the watch, and leaves the store as it is. The caller holds the loop's writing.
func (w *watch) closeLocked() {
	w.end()
	w.loop.names.close(w)
}

// isExpiredLocked reports whether nobody has read the name for its lifetime. It also waits for the selector's watch to
// pass the name's last change, but not for ever: with no bookmarks, that watch's version moves only with its own objects.
func (w *watch) isExpiredLocked(lifetime time.Duration) bool {
	if w.sink.isAheadOfSelectorLocked() {
		if w.sink.selected != nil {
			return false // It has an earlier version, so it is sure to get that change.
		}
		lifetime += max(lifetime, selectorPatience)
	}
	return w.loop.names.unreadFor(w.demand) >= lifetime
}

// expireLocked ends the watch, and leaves its key as the selector alone would have it.
func (w *watch) expireLocked() {
	if w.ended.Err() == nil {
		w.sink.giveUpLocked()
		w.demand.expired.Store(true)
		w.closeLocked()
	}
}
