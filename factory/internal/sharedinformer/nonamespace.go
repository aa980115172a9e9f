package sharedinformer

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// A failed request to discovery is made again after askAgainFirst, doubling up to askAgainLongest.
const askAgainFirst, askAgainLongest = time.Second, 10 * time.Second

// noNamespaceLoop is the loop of an informer that has no namespaces. It makes no request but to find
// out whether the resource has namespaces at all. If so, its list is empty. Until it knows it has no
// list, since an empty one would remove the objects of a cluster-scoped resource that is briefly gone.
type noNamespaceLoop struct {
	sink    listwatch.Sink
	options LoopOptions
	status  atomic.Pointer[listwatch.Status]
}

func (l *noNamespaceLoop) Run(ctx context.Context, from SourceFactory) error {
	for delay := askAgainFirst; ; delay = min(2*delay, askAgainLongest) {
		clusterScoped, err := from.IsClusterScoped(ctx, l.options.Key)
		if ctx.Err() == nil {
			l.report(ctx, clusterScoped, err)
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

func (l *noNamespaceLoop) report(ctx context.Context, clusterScoped bool, err error) {
	last, policy := l.Status(), watchset.Scope{}.Policy(config.NoNamespace, false)
	// A first sync waits for discovery, or an empty store could pass for all that there is. A reload
	// does not, so that it can drop the last namespace during an outage.
	mustKnowScope := !l.options.Consistent && !last.Condition.Answered
	var next listwatch.Status
	switch {
	case clusterScoped:
		l.options.OnStatus(ctx, listwatch.Status{Condition: policy.Condition(retry.ClusterScoped, false)})
		return
	case last.Condition.State == retry.Watching:
		next = last
	case err == nil:
		l.sink.Replace(listwatch.NewList(0))
		next.Condition = policy.Condition(retry.Watching, true)
	case mustKnowScope && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		if last.Err == nil {
			klog.FromContext(ctx).Info("Cannot yet tell whether a resource has namespaces", "type", l.options.Description, "err", err)
		}
		next = listwatch.Status{Condition: policy.Condition(retry.Failing, false), Err: &listwatch.Error{Verb: "discover", Err: err}}
	default:
		next.Condition = policy.Condition(retry.NotInstalled, false)
	}
	l.status.Store(&next)
	l.options.OnStatus(ctx, next)
}

func (l *noNamespaceLoop) Status() listwatch.Status { return config.Value(l.status.Load()) }

func (*noNamespaceLoop) Probe(context.Context, SourceFactory, func(*listwatch.Error) bool) error {
	return nil
}

func (*noNamespaceLoop) Tune(listwatch.Tuning)                                          {}
func (*noNamespaceLoop) Version() string                                                { return "" }
func (*noNamespaceLoop) Applied() string                                                { return "" }
func (*noNamespaceLoop) WaitForFresh(context.Context, listwatch.Moment) error           { return nil }
func (*noNamespaceLoop) WaitForVersion(context.Context, string, listwatch.Moment) error { return nil }
