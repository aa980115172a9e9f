package listwatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// probe implements [Loop.Probe].
func (p *parts) probe(ctx context.Context, source Source, retry func(*Error) bool) error {
	var retries backoff
	var last error
	for ctx.Err() == nil {
		began := time.Now()
		switch failure := p.probeOnce(ctx, source); {
		case failure == nil:
			return nil
		case ctx.Err() != nil:
		case !retry(failure):
			return failure
		default:
			var delay time.Duration
			retries, delay = retries.after(failure.Err, time.Since(began), p.tuner.get(), rand.Float64())
			last = failure
			sleep(ctx, delay)
		}
	}
	return errors.Join(context.Cause(ctx), last)
}

// probeOnce is not shared with the peers, since a client's rights differ by namespace.
func (p *parts) probeOnce(ctx context.Context, source Source) *Error {
	version := ""
	if Orderable(p.writer.resume.applied()) {
		version = anyVersion
	}
	version, err := p.requests.listOne(ctx, source, version, false)
	if err != nil {
		return &Error{Verb: "list", Err: err, Resource: p.options.Description}
	}
	w := newWatch(ctx, source, p.requests.watchOptions(version))
	defer w.close()
	// A refusal would have a body, which makes any proxy pass on the headers.
	errHeld := errors.New("the watch's headers are held back")
	defer time.AfterFunc(heldAfter, func() { w.cancel(errHeld) }).Stop()
	if err := w.open(); err != nil && !errors.Is(context.Cause(w.ctx), errHeld) {
		return &Error{Verb: "watch", Err: w.outcome(watching, err).err, Resource: p.options.Description}
	}
	return nil
}
