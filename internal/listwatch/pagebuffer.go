package listwatch

import (
	"cmp"
	"context"
	"time"

	"github.com/safeinformer/safeinformer/internal/retry"
)

// convertBudget is how long the program's transform, filter and index functions may hold up the
// reading of one page. The server's timeout, a minute by default, covers that reading.
const convertBudget = 5 * time.Second

// pageBuffer stages the items of one page. It converts them as they arrive, so that a transform
// bounds the heap. Only if that would run out the request's time are the rest held whole until
// the page has been read, as client-go holds every page.
type pageBuffer struct {
	converter *converter
	staged    *staging
	budget    time.Duration
	// total is the time that the calls took. steady counts none for longer than the one before
	// it: a pause of the process hits one call, and a slow function makes them all slow.
	total, steady, lastCall time.Duration
	deferred                []incoming
}

// newPageBuffer takes the client's timeout, or 0. holdAll puts off every conversion.
func newPageBuffer(c *converter, staged *staging, timeout time.Duration, holdAll bool) *pageBuffer {
	b := &pageBuffer{converter: c, staged: staged}
	if !holdAll {
		b.budget = min(convertBudget, cmp.Or(timeout/4, convertBudget))
	}
	return b
}

func (b *pageBuffer) take(ctx context.Context, in incoming) (err error) {
	if b.steady >= b.budget {
		b.deferred = append(b.deferred, in)
		return nil
	}
	if in.object != nil {
		// Encoding is not timed. In a large list it would use up the budget, and the rest would wait decoded.
		began := time.Now()
		if in, err = b.converter.callProgram(ctx, in); err != nil {
			return err
		}
		if b.converter.options.Transform != nil || b.converter.options.Filter != nil || in.item.Indexed != nil {
			took := time.Since(began)
			b.total, b.steady, b.lastCall = b.total+took, b.steady+min(took, b.lastCall), took
		}
	}
	return b.converter.stage(ctx, b.staged, in)
}

// finish stages the items that were held, once the page has been read.
func (b *pageBuffer) finish(ctx context.Context) (err error) {
	for n := 0; err == nil && n < len(b.deferred); n++ {
		err = b.converter.stage(ctx, b.staged, b.deferred[n])
		b.deferred[n] = incoming{}
	}
	return err
}

// mayHaveCaused reports whether the conversions may have made the page time out all the same.
func (b *pageBuffer) mayHaveCaused(err error) bool {
	why := retry.Classify(err)
	return (why == retry.Busy || why == retry.Unreachable) && b.total > b.budget/4
}
