package listwatch

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// convertBudget is how long the program's transform and index functions may hold up the
// reading of one reply. The server's timeout, and the client's, cover that reading.
const convertBudget = 250 * time.Millisecond

// intake stages the items of one reply. It converts them as they arrive, which saves memory,
// until the budget is spent. The rest wait until the reply has been read.
type intake struct {
	*attempt
	staged   *staging
	spent    time.Duration
	deferred []arrival
}

func (i *intake) take(ctx context.Context, in arrival) (err error) {
	i.health.received.Add(1)
	if i.spent > convertBudget {
		i.deferred = append(i.deferred, in)
		return nil
	}
	if in.object != nil {
		began := time.Now()
		in, err = i.convert(ctx, in)
		if i.options.Transform != nil || in.item.Indexed != nil {
			i.spent += time.Since(began)
		}
	}
	if err != nil {
		return err
	}
	return i.stage(ctx, in)
}

func (i *intake) finish(ctx context.Context) error {
	for n, in := range i.deferred {
		i.deferred[n] = arrival{}
		if err := i.stage(ctx, in); err != nil {
			return err
		}
	}
	return nil
}

func (i *intake) stage(ctx context.Context, in arrival) error {
	in, err := i.convert(ctx, in)
	switch {
	case err != nil, in.reused:
	case in.skipped:
		i.staged.skip(in.item)
	case in.bad != nil && in.kind == watch.Deleted:
		i.staged.remove(in.bad.key)
	case in.bad != nil:
		i.staged.setAside(in.bad)
	case in.kind == watch.Deleted:
		i.staged.remove(in.item.Key)
	default:
		i.staged.put(in.item, in.hash)
	}
	return err
}
