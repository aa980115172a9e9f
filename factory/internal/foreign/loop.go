package foreign

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// errorLife is how long an error stands if client-go, which retries at least once
// a minute and never says that it has succeeded, does not repeat it.
const errorLife = 70 * time.Second

// standIn returns an informer of ours that has no objects, runs the foreign one, and syncs when that does.
func standIn(informer cache.SharedIndexInformer, c Constructor, why error) *sharedinformer.Informer {
	foreign := &sharedinformer.Foreign{Informer: informer, Why: why.Error()}
	return sharedinformer.New(sharedinformer.Config{
		SharedIndexInformerOptions: cache.SharedIndexInformerOptions{ObjectDescription: c.Description},
		Sources:                    &sources{foreign: foreign},
		FixedScope:                 true,
		Foreign:                    foreign,
	})
}

type sources struct {
	foreign *sharedinformer.Foreign
	hasLoop atomic.Bool
}

func (*sources) Server(watchset.Key) string { return "" }

func (*sources) IsClusterScoped(context.Context, watchset.Key) (bool, error) { return false, nil }

func (s *sources) NewLoop(sink listwatch.Sink, options sharedinformer.LoopOptions) sharedinformer.Loop {
	l := &loop{Foreign: s.foreign, sink: sink, options: options}
	l.spent.Store(s.hasLoop.Swap(true))
	return l
}

// loop runs a foreign informer, and knows what can be told from outside it.
type loop struct {
	*sharedinformer.Foreign
	sink    listwatch.Sink
	options sharedinformer.LoopOptions
	// spent says that the informer has run, or is another loop's to run.
	spent    atomic.Bool
	optional atomic.Bool

	mu       sync.Mutex
	status   listwatch.Status
	failedAt time.Time
	failedOn string // the informer's version at that time
}

func (l *loop) Run(ctx context.Context, _ sharedinformer.SourceFactory) error {
	if l.spent.Swap(true) || l.Informer.IsStopped() {
		return l.Refuse("it cannot list or run again")
	}
	if selector := l.options.Selector; config.Shards(selector) {
		if informer, ok := l.Informer.(shardable); !ok || informer.SetShardSelector(selector) != nil {
			return l.Refuse("a shard cannot apply to it")
		}
	}
	if own, known := errorHandlerOf(l.Informer); known {
		_ = l.Informer.SetWatchErrorHandlerWithContext(l.errorHandler(ctx, own)) // One that has started keeps its own.
	}
	klog.FromContext(ctx).Info("This informer runs as on client-go: once, and without the factory's options for back-off, decoding and backlogs",
		"type", l.options.Description, "reason", l.Why)

	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() {
		select {
		case <-l.Informer.HasSyncedChecker().Done():
			l.listed(ctx)
		case <-ctx.Done():
		}
	})
	run.Host(func() { l.Informer.RunWithContext(ctx) })
	<-ctx.Done() // That returns at once if the program has started the informer.
	return nil
}

func (l *loop) listed(ctx context.Context) {
	l.edit(func() { l.status = listwatch.Status{Lists: 1} })
	l.sink.Replace(listwatch.NewList(0))
	l.options.OnStatus(ctx, l.Status())
}

func (l *loop) edit(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// errorHandler notes each failure, and then calls next, or for nil the default handler.
func (l *loop) errorHandler(ctx context.Context, next cache.WatchErrorHandlerWithContext) cache.WatchErrorHandlerWithContext {
	next = l.options.Guard(next)
	return func(_ context.Context, r *cache.Reflector, err error) {
		failure := &listwatch.Error{Verb: "watch", Resource: l.options.Description, Err: err}
		if inner := errors.Unwrap(err); inner != nil && strings.HasPrefix(err.Error(), "failed to list") {
			failure.Verb, failure.Err = "list", inner
		}
		version, wasUp := l.Version(), l.Status().Condition.State == retry.Watching
		l.edit(func() {
			if wasUp {
				l.status.Down = time.Now()
			}
			l.status.Err, l.failedAt, l.failedOn = failure, time.Now(), version
		})
		status := l.Status()
		if l.options.OnStatus(ctx, status); !status.Condition.Excused {
			l.options.Failures.Add(err)
			next(ctx, r, err)
		}
	}
}

func (l *loop) Status() listwatch.Status {
	version := l.Version()
	l.mu.Lock()
	defer l.mu.Unlock()
	s, state := l.status, retry.Syncing
	if s.Lists > 0 && (s.Err == nil || version != l.failedOn || time.Since(l.failedAt) > errorLife) {
		state, s.Err, s.Down = retry.Watching, nil, time.Time{} // The informer's status shows that as unknown.
	} else if s.Err != nil {
		state = retry.StateAfter(s.Err, false)
	}
	s.Condition = retry.Policy{Optional: l.optional.Load()}.Condition(state, s.Lists > 0)
	return s
}

func (l *loop) Version() string { return l.Informer.LastSyncResourceVersion() }
func (*loop) Applied() string   { return "" }

// Tune takes Optional. The rest is client-go's to decide.
func (l *loop) Tune(tuning listwatch.Tuning) { l.optional.Store(tuning.Optional) }

func (l *loop) WaitForFresh(context.Context, listwatch.Moment) error {
	return l.Refuse("it cannot be proved fresh")
}

// WaitForVersion leaves its callers to make do with the first list.
func (*loop) WaitForVersion(context.Context, string, listwatch.Moment) error { return nil }

// Probe is never called, since the informer keeps its client.
func (*loop) Probe(context.Context, sharedinformer.SourceFactory, func(*listwatch.Error) bool) error {
	return fmt.Errorf("probe a foreign informer: %w", errors.ErrUnsupported)
}
