package listwatch

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// requester makes the options of one loop's requests, and reads its pages.
type requester struct {
	description string
	tweak       func(*metav1.ListOptions) // may be nil
	shard       string
	tuner       *tuner
	peers       *Peers
	// defaultLimit caps the extra requests if the tuning does not.
	defaultLimit *ListLimit
	// quietPages counts the pages that were given up for bringing nothing.
	quietPages atomic.Int32
	// needsSelectors says that the server refuses a list without the loop's selectors.
	needsSelectors atomic.Bool
}

func (r *requester) failure(verb string, err error) *retry.Error {
	return &retry.Error{Verb: verb, Resource: r.description, Err: err}
}

// tweaked returns options as the caller's tweak leaves them.
func (r *requester) tweaked(options metav1.ListOptions) metav1.ListOptions {
	options.ShardSelector = r.shard
	if r.tweak != nil {
		r.tweak(&options)
	}
	return options
}

// tweakAllowsStreaming reports whether the tweak leaves a streamed list able to
// finish: without bookmarks, the server never marks its end.
func (r *requester) tweakAllowsStreaming() bool {
	options := r.tweaked(streamedListOptions(""))
	return options.AllowWatchBookmarks && options.SendInitialEvents != nil && *options.SendInitialEvents
}

func streamedListOptions(notOlderThan string) metav1.ListOptions {
	return metav1.ListOptions{
		ResourceVersion:      notOlderThan,
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
		SendInitialEvents:    new(true),
		AllowWatchBookmarks:  true,
		TimeoutSeconds:       watchTimeout(),
	}
}

func (r *requester) watchOptions(from string) metav1.ListOptions {
	options := r.tweaked(metav1.ListOptions{ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: watchTimeout()})
	options.ResourceVersion = from
	return options
}

// selecting returns the tweaked options of a page, with the version and position that it has.
func (r *requester) selecting(page metav1.ListOptions) metav1.ListOptions {
	options := r.tweaked(page)
	options.ResourceVersion, options.ResourceVersionMatch = page.ResourceVersion, page.ResourceVersionMatch
	options.Limit, options.Continue = page.Limit, page.Continue
	return options
}

// pageReader is a source's list or listMetadata.
type pageReader func(context.Context, metav1.ListOptions, func(source.Payload) error) (metav1.ListMeta, error)

// readPage reads one page, and gives up on one that goes quiet. Each time that it
// does it grows more patient, so that a list that is only slow gets through.
func (r *requester) readPage(ctx context.Context, read pageReader, options metav1.ListOptions, visit func(source.Payload) error) (metav1.ListMeta, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := overdueAfter(options, pagePatience<<min(r.quietPages.Load(), 4))
	quiet := time.AfterFunc(patience, func() {
		r.quietPages.Add(1)
		cancel(retry.ErrUnanswered)
	})
	defer quiet.Stop()

	reset := time.Now()
	position, err := read(ctx, options, func(p source.Payload) error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if time.Since(reset) > patience/8 {
			reset = time.Now()
			quiet.Reset(patience)
		}
		return visit(p)
	})
	if cause := context.Cause(ctx); err != nil && cause != nil {
		err = cause
	}
	if applied := position.ShardInfo; err == nil && r.shard != "" && applied != nil && applied.Selector != r.shard {
		err = fmt.Errorf("the server applied the shard selector %q in place of %q: see that no tweak sets another", applied.Selector, r.shard)
	}
	return position, err
}

// After idlePages pages that bring nothing new, each further one waits for idlePause. That is
// the pace of client-go's default rate limiter, which not every list goes through.
const (
	idlePages = 10
	idlePause = 200 * time.Millisecond
)

var (
	errSamePage = errors.New("the server sent the same page again")
	errOnePage  = errors.New("a continuation has expired, and the request for the whole list has brought only one page")
)

// eachPage pages through a list and returns its version. read also returns how many different
// items there have been so far. The pager is shown none, so it holds none.
func eachPage(ctx context.Context, first metav1.ListOptions, read func(context.Context, metav1.ListOptions) (metav1.ListMeta, int, error)) (string, error) {
	tokens, most, idle := sets.Set[string]{}, 0, 0
	p := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if idle > idlePages {
			sleep(ctx, idlePause)
		}
		if options.Continue == "" {
			clear(tokens)
		}
		position, items, err := read(ctx, options)
		if err == nil && position.Continue != "" && tokens.Has(position.Continue) {
			err = errSamePage
		}
		tokens.Insert(position.Continue)
		idle++
		if items > most {
			most, idle = items, 0
		}
		return &metav1.List{ListMeta: position}, err
	})
	p.PageSize = first.Limit
	emptied, _, err := p.List(ctx, first)
	if err != nil {
		return "", err
	}
	position, err := meta.ListAccessor(emptied)
	if err != nil {
		return "", err
	}
	if position.GetContinue() != "" {
		return "", errOnePage // The program's ListerWatcher has set a limit.
	}
	return position.GetResourceVersion(), nil
}
