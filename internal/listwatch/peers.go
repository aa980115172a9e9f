package listwatch

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Peers is shared by the loops that read one resource from one server, each in its own
// namespace. What holds for the resource is then asked once, by whichever needs it first.
// The zero value is ready for use.
type Peers struct {
	head          question[string] // the server's latest version
	cached        question[string] // the version of its cache
	clusterScoped question[bool]

	// history ends when the server is found to have gone back, and absence when it
	// answers for the resource after a 404 or an outage.
	history, absence eras
}

// holdsForPeers reports whether a request in another namespace would fail too. Rights differ.
func holdsForPeers(err error) bool {
	return !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err)
}

// era is a period that any of the peers may end for all.
type era struct {
	context.Context
	end context.CancelCauseFunc
}

type eras struct {
	mu     sync.Mutex
	latest era
}

// current begins an era if the last has ended.
func (e *eras) current() era {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.latest.Context == nil || e.latest.Err() != nil {
		e.latest.Context, e.latest.end = context.WithCancelCause(context.Background())
	}
	return e.latest
}
