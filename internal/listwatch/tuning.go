package listwatch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/safeinformer/safeinformer/internal/retry"
)

// Tuning is the settings that can change while a [Loop] runs.
type Tuning struct {
	// FirstDelay is the back-off after an error reply. It doubles with each further
	// one up to MaxDelay, and up to as much again is added at random. MaxDelay also
	// caps the delay in an outage. Zero means 0.8 and 30 seconds.
	FirstDelay, MaxDelay time.Duration
	// Lists, if set, caps the lists in progress among the loops that share it.
	Lists *ListLimit
	// ExtraRequests, if set, caps checks, proofs and probes among the loops that share it.
	// Otherwise the loop has [ExtraRequestLimit] to itself.
	ExtraRequests *ListLimit
	// Optional makes a 404 an answer rather than an error. It satisfies
	// WaitForFresh, leaves the sink as it is, and is asked again within 10 seconds.
	Optional bool
	// OptionalNamespace does the same for a 403, which is asked again with the usual back-off.
	OptionalNamespace bool
	// SetAside lets a list or watch go on past an object that cannot be decoded,
	// transformed or indexed. The sink keeps that object's last good version.
	SetAside bool
}

// Policy returns the part of the tuning that package retry reads.
func (t Tuning) Policy() retry.Policy {
	return retry.Policy{FirstDelay: t.FirstDelay, MaxDelay: t.MaxDelay, Optional: t.Optional, OptionalNamespace: t.OptionalNamespace}
}

// tuner holds the current tuning.
type tuner struct{ current atomic.Pointer[Tuning] }

func (t *tuner) get() Tuning {
	if tuning := t.current.Load(); tuning != nil {
		return *tuning
	}
	return Tuning{}
}

func (t *tuner) policy() retry.Policy { return t.get().Policy() }

// ListLimit is a number of lists that may be in progress at once.
type ListLimit struct{ taken chan struct{} }

// NewListLimit returns a limit of n lists, or of one if n is less.
func NewListLimit(n int) *ListLimit { return &ListLimit{make(chan struct{}, max(n, 1))} }

func (l *ListLimit) acquire(ctx context.Context) (release func(), err error) {
	if l == nil {
		return func() {}, nil
	}
	select {
	case l.taken <- struct{}{}:
		return func() { <-l.taken }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
