package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/watchlist"

	"github.com/safeinformer/safeinformer/internal/retry"
)

// abandonAfter is how long a caller's function gets to notice a cancellation.
const abandonAfter = 100 * time.Millisecond

// FromListerWatcher returns a source that calls lw, unless that is from this package. See [TweakOf].
//
// If lw declares that it lacks watch-list semantics, as client-go's fakes do, it
// is taken for a fake: every run starts with a plain list. A call that ignores
// the end of its context is abandoned.
func FromListerWatcher(lw cache.ListerWatcher) Source {
	if d, ok := lw.(*direct); ok {
		return d.source
	}
	fake := watchlist.DoesClientNotSupportWatchListSemantics(lw)
	return &callerSource{lw: cache.ToListerWatcherWithContext(lw), fake: fake}
}

// callerSource reads through code that we do not control.
type callerSource struct {
	lw   cache.ListerWatcherWithContext
	fake bool
	// globalScheme is as in [Abilities].
	globalScheme string
}

func (s *callerSource) Abilities() Abilities {
	return Abilities{Abilities: retry.Abilities{StreamsLists: !s.fake, Resumes: !s.fake}, GlobalScheme: s.globalScheme}
}

func (*callerSource) Server() string { return "" }

func (*callerSource) IsClusterScoped(context.Context) (bool, error) { return false, nil }

func (s *callerSource) List(ctx context.Context, options metav1.ListOptions, visit func(Payload) error) (metav1.ListMeta, error) {
	page, err := callOrAbandon(ctx,
		func() (runtime.Object, error) { return s.lw.ListWithContext(ctx, options) },
		func(runtime.Object) {})
	if err != nil {
		return metav1.ListMeta{}, err
	}
	return visitPage(page, visit)
}

func visitPage(page runtime.Object, visit func(Payload) error) (metav1.ListMeta, error) {
	if page == nil || IsTable(page) {
		return metav1.ListMeta{}, fmt.Errorf("the reply is a %T, not a list of objects", page)
	}
	position, err := meta.ListAccessor(page)
	if err != nil {
		return metav1.ListMeta{}, fmt.Errorf("the reply is a %T: %w", page, err)
	}
	// Each item gets its own allocation, so that none pins the whole page.
	err = meta.EachListItemWithAlloc(page, func(obj runtime.Object) error { return visit(decoded{obj}) })
	listMeta := metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}
	if sharded, ok := position.(metav1.ShardedListInterface); ok {
		listMeta.ShardInfo = sharded.GetShardInfo()
	}
	return listMeta, err
}

func (s *callerSource) ListMetadata(ctx context.Context, options metav1.ListOptions, visit func(Payload) error) (metav1.ListMeta, error) {
	return s.List(ctx, options, visit)
}

func (s *callerSource) Watch(ctx context.Context, options metav1.ListOptions) (Stream, error) {
	w, err := callOrAbandon(ctx,
		func() (watch.Interface, error) {
			w, err := s.lw.WatchWithContext(ctx, options)
			if w == nil && err == nil {
				err = errors.New("the watch function returned neither a watch nor an error")
			}
			return w, err
		},
		watch.Interface.Stop)
	if err != nil {
		return nil, err
	}
	if _, overflows := w.(*watch.RaceFreeFakeWatcher); overflows || s.fake {
		return newQueuedStream(ctx, w), nil
	}
	return &channelStream{ctx: ctx, watch: w, events: w.ResultChan()}, nil
}

// callOrAbandon returns what call returns and panics if it panics. If call is
// still running shortly after ctx has ended, it is left behind, and a result
// that it produces later goes to discard.
func callOrAbandon[T any](ctx context.Context, call func() (T, error), discard func(T)) (T, error) {
	type result struct {
		value    T
		err      error
		panicked any
	}
	results, abandoned := make(chan result), make(chan struct{})
	go func() {
		r := result{err: errors.New("the list or watch function ended its goroutine")}
		defer func() {
			r.panicked = recover()
			select {
			case results <- r:
			case <-abandoned:
				if r.err == nil {
					discard(r.value)
				}
			}
		}()
		r.value, r.err = call()
	}()

	var r result
	select {
	case r = <-results:
	case <-ctx.Done():
		select {
		case r = <-results:
		case <-time.After(abandonAfter):
			close(abandoned)
			r.err = context.Cause(ctx)
		}
	}
	if r.panicked != nil {
		panic(r.panicked)
	}
	return r.value, r.err
}

type channelStream struct {
	ctx     context.Context
	watch   watch.Interface
	events  <-chan watch.Event
	current decoded // valid until the next event, as any payload is
	ending  bool
	unread  int // once ending: the buffered events still to hand out
}

func (s *channelStream) Next() (watch.EventType, Payload, error) {
	event, err := s.receive()
	s.current = decoded{event.Object}
	return event.Type, &s.current, err
}

func (s *channelStream) Buffered() bool { return len(s.events) > 0 }

// receive hands out what was already buffered when the context ended. A fake
// cannot send those events again.
func (s *channelStream) receive() (watch.Event, error) {
	if s.Buffered() && s.ctx.Err() == nil {
		// In a burst, this is several times cheaper than choosing between two channels.
		select {
		case event, open := <-s.events:
			if open {
				return event, nil
			}
		default:
		}
	}
	if !s.ending {
		select {
		case event, open := <-s.events:
			if !open {
				return event, io.EOF
			}
			return event, nil
		case <-s.ctx.Done():
			s.ending, s.unread = true, len(s.events)
		}
	}
	if s.unread > 0 {
		s.unread--
		select {
		case event, open := <-s.events:
			if open {
				return event, nil
			}
		default:
		}
	}
	return watch.Event{}, context.Cause(s.ctx)
}

// closesItsChannel reports whether w has a goroutine that outlives Stop, and closes
// the channel as it ends. That of watch.Filter ends only if it is drained. Other
// watches need not ever close theirs.
func closesItsChannel(w watch.Interface) bool {
	_, decodes := w.(*watch.StreamWatcher)
	return decodes || reflect.TypeOf(w).String() == "*watch.filteredWatch"
}

func (s *channelStream) Close() {
	s.watch.Stop()
	if !closesItsChannel(s.watch) {
		return
	}
	giveUp := time.After(abandonAfter)
	for open := true; open; {
		select {
		case _, open = <-s.events:
		case <-giveUp:
			return
		}
	}
}
