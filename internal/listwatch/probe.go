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

func (p *parts) probeOnce(ctx context.Context, source Source) *Error {
	head, err := p.requests.head(ctx, source)
	if err != nil {
		return &Error{Verb: "list", Err: err, Resource: p.options.Description}
	}
	w := newWatch(ctx, source, p.requests.watchOptions(head))
	defer w.close()
	if err := w.open(); err != nil {
		return &Error{Verb: "watch", Err: w.outcome(watching, err).err, Resource: p.options.Description}
	}
	return nil
}
