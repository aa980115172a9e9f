package sharedinformer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// askAgainAfter is the delay after a failed request to discovery.
const askAgainAfter = 10 * time.Second

// nowhereLoop is the loop of an informer that has no namespaces. Its list is empty, and it
// makes no request but to find out whether the resource has namespaces at all.
type nowhereLoop struct {
	sink    listwatch.Sink
	options LoopOptions
	listed  atomic.Bool
}

func (l *nowhereLoop) Run(ctx context.Context, from SourceFactory) error {
	for {
		clusterScoped, err := from.IsClusterScoped(ctx, l.options.Key)
		if clusterScoped {
			l.options.OnStatus(ctx, listwatch.Status{Err: &listwatch.Error{Verb: "list", Err: listwatch.ErrClusterScoped}})
		} else if ctx.Err() == nil {
			if !l.listed.Swap(true) {
				l.sink.Replace(listwatch.NewList(0))
			}
			l.options.OnStatus(ctx, l.Status())
		}
		var again <-chan time.Time
		if err != nil || clusterScoped { // A reload that was about to be committed ignores the news.
			again = time.After(askAgainAfter)
		}
		select {
		case <-again:
		case <-ctx.Done():
			return nil
		}
	}
}

func (l *nowhereLoop) Status() listwatch.Status { return listwatch.Status{Watching: l.listed.Load()} }

func (*nowhereLoop) Probe(context.Context, SourceFactory, func(*listwatch.Error) bool) error {
	return nil
}

func (*nowhereLoop) Tune(listwatch.Tuning)                                          {}
func (*nowhereLoop) Version() string                                                { return "" }
func (*nowhereLoop) Applied() string                                                { return "" }
func (*nowhereLoop) WaitForFresh(context.Context, listwatch.Moment) error           { return nil }
func (*nowhereLoop) WaitForVersion(context.Context, string, listwatch.Moment) error { return nil }
