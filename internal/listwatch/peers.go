package listwatch

import (
	"context"
	"sync"

	"github.com/safeinformer/safeinformer/internal/coalesce"
)

// Peers is shared by the loops that read one resource from one server, each in its own
// namespace. What holds for the resource is then asked once, by whichever needs it first.
// The zero value is ready for use.
type Peers struct {
	latestVersion, cachedVersion coalesce.Request[string]
	clusterScoped                coalesce.Request[bool]

	// restore fires when the server is found to have gone back, and comeback when it
	// serves the resource again after a 404 or an outage.
	restore, comeback signals
}

// signal is news that any of the peers may give to all. Its context ends when it fires.
type signal struct {
	context.Context
	fire context.CancelCauseFunc
}

type signals struct {
	mu     sync.Mutex
	latest signal
}

// next returns the signal that has yet to fire.
func (s *signals) next() signal {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.Context == nil || s.latest.Err() != nil {
		s.latest.Context, s.latest.fire = context.WithCancelCause(context.Background())
	}
	return s.latest
}
