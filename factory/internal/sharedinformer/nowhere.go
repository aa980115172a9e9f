package sharedinformer

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// A failed request to discovery is made again after askAgainFirst, doubling up to askAgainLongest.
const askAgainFirst, askAgainLongest = time.Second, 10 * time.Second

// nowhereLoop is the loop of an informer that has no namespaces. Its list is empty, and it
// makes no request but to find out whether the resource has namespaces at all.
type nowhereLoop struct {
	sink    listwatch.Sink
	options LoopOptions
	listed  atomic.Bool
	// failure is what holds up the list, or nil.
	failure atomic.Pointer[listwatch.Error]
}

func (l *nowhereLoop) Run(ctx context.Context, from SourceFactory) error {
	for delay := askAgainFirst; ; delay = min(2*delay, askAgainLongest) {
		clusterScoped, err := from.IsClusterScoped(ctx, l.options.Key)
		switch {
		case ctx.Err() != nil:
		case clusterScoped:
			l.options.OnStatus(ctx, listwatch.Status{Err: &listwatch.Error{Verb: "list", Err: retry.ErrClusterScoped}})
		case l.mustKnowScope() && err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
			if l.failure.Swap(&listwatch.Error{Verb: "discover", Err: err}) == nil {
				klog.FromContext(ctx).Info("Cannot yet tell whether a resource has namespaces", "type", l.options.Description, "err", err)
			}
		default:
			l.failure.Store(nil)
			if !l.listed.Swap(true) {
				l.sink.Replace(listwatch.NewList(0))
			}
			l.options.OnStatus(ctx, l.Status())
		}
		var again <-chan time.Time
		if err != nil || clusterScoped { // A reload that was about to be committed ignores the news.
			again = time.After(delay)
		}
		select {
		case <-again:
		case <-ctx.Done():
			return nil
		}
	}
}

// mustKnowScope reports whether the list is for the first sync. If the resource has no namespaces,
// an empty one would pass for all that there is. A reload does not wait, so that it can drop the
// last namespace during an outage.
func (l *nowhereLoop) mustKnowScope() bool { return !l.options.Consistent && !l.listed.Load() }

func (l *nowhereLoop) Status() listwatch.Status {
	return listwatch.Status{Watching: l.listed.Load(), Err: l.failure.Load()}
}

func (*nowhereLoop) Probe(context.Context, SourceFactory, func(*listwatch.Error) bool) error {
	return nil
}

func (*nowhereLoop) Tune(listwatch.Tuning)                                          {}
func (*nowhereLoop) Version() string                                                { return "" }
func (*nowhereLoop) Applied() string                                                { return "" }
func (*nowhereLoop) WaitForFresh(context.Context, listwatch.Moment) error           { return nil }
func (*nowhereLoop) WaitForVersion(context.Context, string, listwatch.Moment) error { return nil }
