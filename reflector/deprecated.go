package reflector

import (
	"context"
	"time"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Applied returns the latest version at which the sink is known to be right. It
// waits for a write in progress, and no write begins once the context of Run has
// ended. So after that the answer is final, though Run may not have returned.
//
// Deprecated: Call [Reflector.Version] once Run has returned.
func (r *Reflector) Applied() string { return r.loop.Applied() }

// WaitForVersion is WaitForFresh for a caller who needs only a version that the
// server has sent before. It makes no request if the watch gets there promptly.
//
// Deprecated: Use [Reflector.WaitForFresh].
func (r *Reflector) WaitForVersion(ctx context.Context, version string) error {
	return r.loop.WaitForVersion(ctx, version, listwatch.Now())
}

// Probe finds out whether Run could carry on with source: it lists the metadata
// of at most one object, and opens and closes a watch. It may be called during a
// Run.
//
// It tries again, with Run's back-off, until retry returns false for a failure, and
// returns that. If ctx ends first, the error wraps its cause and the last failure.
//
// Deprecated: A factory's Reload tries a new client before it uses it.
func (r *Reflector) Probe(ctx context.Context, source Source, retry func(*Error) bool) error {
	return r.loop.Probe(ctx, source.unwrap(), retry)
}

// Tuning is the settings that can change while a [Reflector] runs.
//
// Deprecated: Use a factory, whose options have each of these.
type Tuning struct {
	// FirstDelay is the back-off after an error reply. It doubles with each further
	// one up to MaxDelay, and up to as much again is added at random. MaxDelay also
	// caps the delay in an outage. Zero means 0.8 and 30 seconds.
	FirstDelay, MaxDelay time.Duration
	// Lists, if set, caps the lists in progress among the reflectors that share it.
	Lists *ListLimit
	// Optional makes a 404 an answer rather than an error. It satisfies
	// WaitForFresh, leaves the sink as it is, and is asked again within 10 seconds.
	Optional bool
	// SetAside lets a list or watch go on past an object that cannot be decoded or
	// transformed. The sink keeps that object's last good version.
	SetAside bool
}

// Tune replaces the tuning.
//
// Deprecated: Use a factory, whose Reload changes the same settings.
func (r *Reflector) Tune(tuning Tuning) {
	inner := listwatch.Tuning{FirstDelay: tuning.FirstDelay, MaxDelay: tuning.MaxDelay, Optional: tuning.Optional, SetAside: tuning.SetAside}
	if tuning.Lists != nil {
		inner.Lists = tuning.Lists.limit
	}
	r.loop.Tune(inner)
}

// ListLimit is a number of lists that may be in progress at once.
//
// Deprecated: Use factory.WithMaxConcurrentLists.
type ListLimit struct{ limit *listwatch.ListLimit }

// NewListLimit returns a limit of n lists, or of one if n is less.
//
// Deprecated: Use factory.WithMaxConcurrentLists.
func NewListLimit(n int) *ListLimit { return &ListLimit{listwatch.NewListLimit(n)} }
