package run

import "context"

// Hold is one caller's wish that a run go on. It lasts until either of its contexts ends.
type Hold struct{ ctx, limit context.Context }

// NewHold returns a hold that has the values of ctx, and ends with it.
func NewHold(ctx context.Context) *Hold { return NewLimitedHold(ctx, context.Background()) }

// NewLimitedHold is [NewHold] for a hold that also ends with limit.
func NewLimitedHold(ctx, limit context.Context) *Hold { return &Hold{ctx, limit} }

// Lasts reports whether the hold has yet to end. It is false for nil.
func (h *Hold) Lasts() bool { return h != nil && h.ctx.Err() == nil && h.limit.Err() == nil }

func (h *Hold) cause() error {
	if h.ctx.Err() != nil {
		return context.Cause(h.ctx)
	}
	return context.Cause(h.limit)
}

// await returns once the hold has ended, or done is closed.
func (h *Hold) await(done <-chan struct{}) {
	select {
	case <-h.ctx.Done():
	case <-h.limit.Done():
	case <-done:
	}
}
