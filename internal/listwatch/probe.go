package listwatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Probe finds out whether Run could carry on with source: it lists the metadata
// of at most one object, and opens and closes a watch. It may be called during a
// Run.
//
// It tries again, with Run's back-off, until retry returns false for a failure, and
// returns that. If ctx ends first, the error wraps its cause and the last failure.
func (r *Loop) Probe(ctx context.Context, source Source, retry func(*Error) bool) error {
	var retries backoff
	var last error
	for ctx.Err() == nil {
		began := time.Now()
		switch failure := r.probeOnce(ctx, source); {
		case failure == nil:
			return nil
		case ctx.Err() != nil:
		case !retry(failure):
			return failure
		default:
			var delay time.Duration
			retries, delay = retries.after(failure.Err, time.Since(began), r.tuning(), rand.Float64())
			last = failure
			sleep(ctx, delay)
		}
	}
	return errors.Join(context.Cause(ctx), last)
}

func (r *Loop) probeOnce(ctx context.Context, source Source) *Error {
	head, err := r.head(ctx, source)
	if err != nil {
		return &Error{Verb: "list", Err: err, Resource: r.options.Description}
	}
	a := attempt{Loop: r, source: source}
	w := a.newWatch(ctx, a.watchOptions(head))
	defer w.close()
	if err := w.open(); err != nil {
		return &Error{Verb: "watch", Err: w.outcome(watching, err).err, Resource: r.options.Description}
	}
	return nil
}

// head returns the server's current version.
func (r *Loop) head(ctx context.Context, source Source) (string, error) {
	position, err := r.readPage(ctx, source.listMetadata, r.consistent(metav1.ListOptions{Limit: 1}), func(payload) error { return nil })
	return position.ResourceVersion, err
}

// consistent returns the tweaked options of a list of the latest state.
func (r *Loop) consistent(page metav1.ListOptions) metav1.ListOptions {
	options := r.tweaked(page)
	options.ResourceVersion, options.ResourceVersionMatch = "", ""
	options.Limit, options.Continue = page.Limit, page.Continue
	return options
}
