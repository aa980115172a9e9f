package foreign

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// errorLife is how long an error stands if client-go, which retries at least once
// a minute and never says that it has succeeded, does not repeat it.
const errorLife = 70 * time.Second

// loop runs one foreign informer after another, and knows what can be told from outside them.
type loop struct {
	sources  *sources
	options  sharedinformer.LoopOptions
	writer   writer
	optional atomic.Bool

	mu       sync.Mutex
	informer cache.SharedIndexInformer // the latest
	listed   bool                      // it is running, and has listed
	status   listwatch.Status
	failedAt time.Time
	failedOn string // the informer's version at that time
}

// running has the informers that loops are running, by their stores' addresses,
// which a wrapper does not hide. Such an informer ends with its loop, so no other
// loop can depend on it.
var running sync.Map

func (l *loop) Run(ctx context.Context, _ sharedinformer.SourceFactory) error {
	informer := l.sources.next()
	if informer == nil || isRunByALoop(informer) || informer.IsStopped() {
		return errors.New("its constructor was called again and did not return a new informer")
	}

	// These fail only if the constructor has started the informer. As in client-go,
	// it then keeps what it has.
	if l.options.Transform != nil {
		_ = informer.SetTransform(l.options.Transform)
	}
	if own := inspect(informer); own.known || l.options.ErrorHandler != nil {
		_ = informer.SetWatchErrorHandlerWithContext(l.errorHandler(ctx, informer, own.onError))
	}
	h := &handler{writer: &l.writer, ctx: ctx, first: map[string]object.Record{}}
	registration, err := informer.AddEventHandler(l.confine(ctx, informer, h))
	if err != nil {
		return fmt.Errorf("its constructor returned an informer that takes no handler: %w", err)
	}
	// A proof reads the informer's insides, so it must not find one that is still being set up.
	l.edit(func() { l.informer, l.status.Err = informer, nil })
	defer l.edit(func() { l.listed = false })

	run.Host(func() {
		select {
		case <-registration.HasSyncedChecker().Done():
			h.publish(informer.LastSyncResourceVersion(), func() {
				l.edit(func() { l.status, l.listed = listwatch.Status{Lists: l.status.Lists + 1}, true })
			})
			// client-go never says that a watch has opened, so a list stands for that.
			l.options.OnStatus(ctx, listwatch.Status{Condition: retry.Policy{}.Condition(retry.Watching, true)})
			l.options.OnStatus(ctx, l.Status())
		case <-ctx.Done():
		}
	}, func() {
		runAlone(ctx, informer)
		<-ctx.Done() // The informer's Run returns at once if the constructor has started it.
		err = informer.RemoveEventHandler(registration)
	})
	return err
}

func isRunByALoop(informer cache.SharedIndexInformer) bool {
	_, found := running.Load(storeAddress(informer))
	return found
}

func runAlone(ctx context.Context, informer cache.SharedIndexInformer) {
	if at := storeAddress(informer); at != 0 {
		running.Store(at, informer)
		defer running.Delete(at)
	}
	informer.RunWithContext(ctx)
}

func (l *loop) edit(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *loop) errorHandler(ctx context.Context, informer cache.SharedIndexInformer, next cache.WatchErrorHandlerWithContext) cache.WatchErrorHandlerWithContext {
	switch {
	case l.options.ErrorHandler != nil:
		next = l.options.ErrorHandler
	case reflect.ValueOf(next).Pointer() == reflect.ValueOf(cache.DefaultWatchErrorHandler).Pointer():
		next = nil // Ours gives the cure too.
	}
	next = l.options.Guard(next)
	return func(_ context.Context, r *cache.Reflector, err error) {
		failure := &listwatch.Error{Verb: "watch", Resource: l.options.Description, Err: err}
		if inner := errors.Unwrap(err); inner != nil && strings.HasPrefix(err.Error(), "failed to list") {
			failure.Verb, failure.Err = "list", inner
		}
		version, wasUp := informer.LastSyncResourceVersion(), l.Status().Condition.State == retry.Watching
		l.edit(func() {
			if wasUp {
				l.status.Down = time.Now()
			}
			l.status.Err, l.failedAt, l.failedOn = failure, time.Now(), version
		})
		status := l.Status()
		if l.options.OnStatus(ctx, status); !status.Condition.Excused {
			next(ctx, r, err)
		}
	}
}

func (l *loop) current() (informer cache.SharedIndexInformer, listed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.informer, l.listed
}

func (l *loop) Version() string {
	if informer, _ := l.current(); informer != nil {
		return informer.LastSyncResourceVersion()
	}
	return ""
}

// Applied waits for a write in progress. It knows no version of the sink.
func (l *loop) Applied() string {
	l.writer.mu.Lock()
	defer l.writer.mu.Unlock()
	return ""
}

// Tune takes Optional. The rest is client-go's to decide.
func (l *loop) Tune(tuning listwatch.Tuning) { l.optional.Store(tuning.Optional) }

// Probe is never called, since the server is unknown and so no loop outlives its client.
func (*loop) Probe(context.Context, sharedinformer.SourceFactory, func(*listwatch.Error) bool) error {
	return errors.ErrUnsupported
}

func (l *loop) Status() listwatch.Status {
	version := l.Version()
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.status
	s.LastContact, s.GlobalScheme, s.Fake = config.Value(l.writer.lastContact.Load()), l.sources.globalScheme, l.sources.fake
	state := retry.Syncing
	if l.listed && (s.Err == nil || version != l.failedOn || time.Since(l.failedAt) > errorLife) {
		state, s.Err, s.Down = retry.Watching, nil, time.Time{}
	} else if s.Err != nil {
		state = retry.StateAfter(s.Err, false)
	}
	s.Condition = retry.Policy{Optional: l.optional.Load()}.Condition(state, s.Lists > 0)
	return s
}
