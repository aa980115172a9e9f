package listwatch

import (
	"context"
	"errors"
	"time"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// probe makes one try of [Loop.Probe]. It is not shared with the peers, since a client's rights
// differ by namespace. numbered says that the server's versions are known to be numbers.
func (r *requester) probe(ctx context.Context, src source.Source, numbered bool) error {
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
