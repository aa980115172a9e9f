package listwatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// probe implements [Loop.Probe]. numbered says that the server's versions are known to be numbers.
func (r *requester) probe(ctx context.Context, src source.Source, numbered bool, again func(*retry.Error) bool) error {
	var retries retry.Backoff
	var last error
	for ctx.Err() == nil {
		began := time.Now()
		switch failure := r.probeOnce(ctx, src, numbered); {
		case failure == nil:
			return nil
		case ctx.Err() != nil:
		case !again(failure):
			return failure
		default:
			var delay time.Duration
			retries, delay = retries.After(failure.Err, time.Since(began), r.tuner.policy(), rand.Float64())
			last = failure
			sleep(ctx, delay)
		}
	}
	return errors.Join(context.Cause(ctx), last)
}

// probeOnce is not shared with the peers, since a client's rights differ by namespace.
func (r *requester) probeOnce(ctx context.Context, src source.Source, numbered bool) *retry.Error {
	version := ""
	if numbered {
		version = anyVersion
	}
	version, err := r.listOne(ctx, src, version, false)
	if err != nil {
		return r.failure("list", err)
	}
	w := newWatch(ctx, src, r.watchOptions(version))
	defer w.close()
	// A refusal would have a body, which makes any proxy pass on the headers.
	errHeld := errors.New("the watch's headers are held back")
	defer time.AfterFunc(heldAfter, func() { w.cancel(errHeld) }).Stop()
	if err := w.open(); err != nil && !errors.Is(context.Cause(w.ctx), errHeld) {
		return r.failure("watch", w.outcome(retry.Watch, err).Err)
	}
	return nil
}
