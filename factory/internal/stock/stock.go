// Package stock fills a sink from informers that a caller's constructor makes
// without this module. Each of those runs once, so every run takes a new one, and
// the sink works out the difference.
package stock

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// errorLife is how long an error stands if client-go, which retries at least once
// a minute and never says that it has succeeded, does not repeat it.
const errorLife = 70 * time.Second

// Options configure a Loop. Where one is nil, an informer keeps its own.
type Options struct {
	Description string
	Transform   cache.TransformFunc
	OnError     cache.WatchErrorHandlerWithContext
	// Context returns what an error handler is given.
	Context func() context.Context
	// Quiet says that an error is for OnStatus only.
	Quiet    func() bool
	OnStatus func(context.Context, listwatch.Status)
}

// Loop is to a stock informer what a reflector is to a source.
type Loop struct {
	sink    listwatch.Sink
	options Options

	// writing makes a write to the sink, and the check that its run is live, one step.
	writing sync.Mutex

	mu       sync.Mutex
	informer cache.SharedIndexInformer // the latest
	listed   bool                      // it has
	optional bool
	status   listwatch.Status
	failedAt time.Time
	failedOn string // the informer's version at the time
}

// New returns a loop that writes to sink.
func New(sink listwatch.Sink, options Options) *Loop { return &Loop{sink: sink, options: options} }

// running has the informers that loops are running, by their stores' addresses,
// which a wrapper does not hide. Such an informer ends with its loop, so no other
// loop can depend on it.
var running sync.Map

func isRunByALoop(informer cache.SharedIndexInformer) bool {
	_, found := running.Load(storeAddress(informer))
	return found
}

func run(ctx context.Context, informer cache.SharedIndexInformer) {
	if at := storeAddress(informer); at != 0 {
		running.Store(at, informer)
		defer running.Delete(at)
	}
	informer.RunWithContext(ctx)
}

// Run runs informer until ctx ends.
func (l *Loop) Run(ctx context.Context, informer cache.SharedIndexInformer) error {
	if informer == nil || isRunByALoop(informer) || informer.IsStopped() {
		return errors.New("its constructor was called again and did not return a new informer")
	}
	l.mu.Lock()
	l.informer, l.listed, l.status.Err = informer, false, nil
	l.mu.Unlock()
	defer l.edit(func() { l.listed = false })

	// These fail only if the constructor has started the informer. As in client-go,
	// it then keeps what it has.
	if l.options.Transform != nil {
		_ = informer.SetTransform(l.options.Transform)
	}
	if own := inspect(informer); own.known || l.options.OnError != nil {
		_ = informer.SetWatchErrorHandlerWithContext(l.errorHandler(informer, own.onError))
	}
	h := &handler{loop: l, ctx: ctx, staged: map[string]listwatch.Item{}}
	registration, err := informer.AddEventHandler(h)
	if err != nil {
		return fmt.Errorf("its constructor returned an informer that takes no handler: %w", err)
	}

	var lister sync.WaitGroup
	lister.Go(func() {
		select {
		case <-registration.HasSyncedChecker().Done():
			h.publish(informer.LastSyncResourceVersion())
			l.options.OnStatus(ctx, l.Status())
		case <-ctx.Done():
		}
	})
	run(ctx, informer)
	<-ctx.Done() // It returns at once if its maker runs it.
	lister.Wait()
	return informer.RemoveEventHandler(registration)
}

func (l *Loop) edit(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *Loop) errorHandler(informer cache.SharedIndexInformer, next cache.WatchErrorHandlerWithContext) cache.WatchErrorHandlerWithContext {
	switch {
	case l.options.OnError != nil:
		next = l.options.OnError
	case next == nil:
		next = cache.DefaultWatchErrorHandler
	}
	return func(ctx context.Context, r *cache.Reflector, err error) {
		failure := &listwatch.Error{Verb: "watch", Resource: l.options.Description, Err: err}
		if inner := errors.Unwrap(err); inner != nil && strings.HasPrefix(err.Error(), "failed to list") {
			failure.Verb, failure.Err = "list", inner
		}
		version, wasUp, optional := informer.LastSyncResourceVersion(), l.Status().Watching, false
		l.edit(func() {
			if wasUp {
				l.status.Down = time.Now()
			}
			l.status.Err, l.status.Missing, l.failedAt, l.failedOn = failure, apierrors.IsNotFound(err), time.Now(), version
			optional = l.optional
		})
		l.options.OnStatus(ctx, l.Status())
		if !l.options.Quiet() && (!optional || !apierrors.IsNotFound(err)) {
			next(l.options.Context(), r, err)
		}
	}
}

func (l *Loop) current() cache.SharedIndexInformer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.informer
}

// Version returns the informer's latest version.
func (l *Loop) Version() string {
	if informer := l.current(); informer != nil {
		return informer.LastSyncResourceVersion()
	}
	return ""
}

// Applied waits for a write in progress. It knows no version of the sink.
func (l *Loop) Applied() string {
	l.writing.Lock()
	defer l.writing.Unlock()
	return ""
}

// Tune takes Optional. The rest is client-go's to decide.
func (l *Loop) Tune(tuning listwatch.Tuning) { l.edit(func() { l.optional = tuning.Optional }) }

// Status returns what can be told from outside the informer.
func (l *Loop) Status() listwatch.Status {
	version := l.Version()
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.status
	if l.listed && (s.Err == nil || version != l.failedOn || time.Since(l.failedAt) > errorLife) {
		s.Watching, s.Missing, s.Err, s.Down = true, false, nil, time.Time{}
	}
	return s
}

// handler holds back an informer's first list until it is whole, and then passes
// on each change.
type handler struct {
	loop *Loop
	ctx  context.Context
	// staged is guarded by the loop's writing. It is nil once published.
	staged map[string]listwatch.Item
	// later has the changes that came between the list and its publication.
	later []listwatch.Event
}

func (h *handler) OnAdd(obj any, initial bool) { h.apply(watch.Added, obj, initial) }
func (h *handler) OnDelete(obj any)            { h.apply(watch.Deleted, obj, false) }

// OnUpdate drops resyncs, which are for the sink's owner to make, and what a relist
// found unchanged.
func (h *handler) OnUpdate(old, obj any) {
	if was := itemOf(old); !SamePointer(old, obj) && (was.Stamp.Version == "" || !was.Same(itemOf(obj))) {
		h.apply(watch.Modified, obj, false)
	}
}

func (h *handler) apply(kind watch.EventType, obj any, initial bool) {
	l := h.loop
	l.writing.Lock()
	defer l.writing.Unlock()
	item := itemOf(obj)
	switch {
	case h.ctx.Err() != nil:
	case h.staged == nil:
		l.sink.Apply(listwatch.Event{Type: kind, Item: item})
	case initial:
		h.staged[item.Key] = item
	default:
		h.later = append(h.later, listwatch.Event{Type: kind, Item: item})
	}
	l.edit(func() { l.status.LastContact = time.Now() })
}

func (h *handler) publish(version string) {
	l := h.loop
	l.writing.Lock()
	defer l.writing.Unlock()
	if h.ctx.Err() != nil {
		return
	}
	list := listwatch.NewList(len(h.staged))
	for _, key := range slices.Sorted(maps.Keys(h.staged)) {
		item := h.staged[key]
		old, found := l.sink.Get(key)
		item.Unchanged = found && item.Stamp.Version != "" && old.Same(item)
		list.Put(item)
	}
	l.edit(func() {
		l.status = listwatch.Status{Lists: l.status.Lists + 1, LastContact: time.Now()}
		l.listed = true
	})
	// The informer's version may be ahead of its first list, and of these changes.
	if len(h.later) > 0 {
		version = ""
	}
	list.Version = version
	l.sink.Replace(list)
	for _, event := range h.later {
		l.sink.Apply(event)
	}
	h.staged, h.later = nil, nil
}
