package listwatch

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// convertBudget is how long the program's transform, filter and index functions may hold up the
// reading of one page. The server's timeout, a minute by default, covers that reading.
const convertBudget = 5 * time.Second

// intake stages the items of one page. It converts them as they arrive, so that a transform
// bounds the heap. Only if that would run out the request's time are the rest held whole until
// the page has been read, as client-go holds every page.
type intake struct {
	*attempt
	staged *staging
	budget time.Duration
	// spent counts no call for longer than the one before it. A pause of the process
	// hits one call, and a slow function makes them all slow.
	spent, lastCall time.Duration
	deferred        []arrival
}

func (a *attempt) newIntake(staged *staging) *intake {
	i := &intake{attempt: a, staged: staged, budget: convertBudget >> min(a.server.slowPagesCut*4, 62)}
	if timeout := a.source.abilities().timeout; timeout > 0 {
		i.budget = min(i.budget, timeout/4)
	}
	return i
}

func (i *intake) take(ctx context.Context, in arrival) (err error) {
	i.health.received.Add(1)
	if i.spent > i.budget {
		i.deferred = append(i.deferred, in)
		return nil
	}
	if in.object != nil {
		began := time.Now()
		if in, err = i.convert(ctx, in); err != nil {
			return err
		}
		if i.options.Transform != nil || i.options.Filter != nil || in.item.Indexed != nil {
			took := time.Since(began)
			i.spent, i.lastCall = i.spent+min(took, i.lastCall), took
		}
	}
	return i.stage(ctx, i.staged, in)
}

// finish takes the error of the request.
func (i *intake) finish(ctx context.Context, err error) error {
	if why := classify(err); (why == busy || why == unreachable) && i.spent > i.budget/16 {
		i.server.slowPagesCut++ // The server's timeout may be shorter than the default.
	}
	for n := 0; err == nil && n < len(i.deferred); n++ {
		err = i.stage(ctx, i.staged, i.deferred[n])
		i.deferred[n] = arrival{}
	}
	return err
}

// stage converts an item of a list, unless that has been done, and adds it.
func (a *attempt) stage(ctx context.Context, staged *staging, in arrival) error {
	in, err := a.convert(ctx, in)
	switch {
	case err != nil, in.reused:
	case in.skipped:
		staged.skip(in.item)
		if in.rejected && in.kind != watch.Deleted {
			staged.list.Rejected[in.item.Key] = in.item.Stamp.UID
		}
	case in.bad != nil && in.kind == watch.Deleted:
		staged.remove(in.bad.key)
	case in.bad != nil:
		staged.setAside(in.bad)
	case in.kind == watch.Deleted:
		staged.remove(in.item.Key)
	default:
		staged.put(in.item, in.hash)
	}
	return err
}
