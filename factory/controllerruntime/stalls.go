package controllerruntime

import (
	"maps"
	"sync"
	"time"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// stallMemory is how long reads fail at once after a wait in vain, unless the watch moves.
const stallMemory = 30 * time.Second

// watchAt is one of an informer's watches, at one version.
type watchAt struct {
	loop sharedinformer.Loop
	// key is empty unless the kind is read on demand, where each name of a loop has its own watch.
	key     string
	version string
}

// stalls has the watches that reads have waited for in vain, so that an outage does not hold up every read.
type stalls struct {
	mu sync.Mutex
	// since has, for each, when the proof of freshness failed.
	since map[watchAt]time.Time
}

// has reports whether a recent wait for the watch has come to nothing.
func (s *stalls) has(watch watchAt) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	since, found := s.since[watch]
	return found && time.Since(since) < stallMemory
}

// add takes a watch whose proof has just failed.
func (s *stalls) add(watch watchAt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.since, func(_ watchAt, since time.Time) bool { return time.Since(since) >= stallMemory })
	if s.since == nil {
		s.since = map[watchAt]time.Time{}
	}
	s.since[watch] = time.Now()
}

// join adds the watch of a name, and returns true, if another name of its loop has stalled. One proof covers
// all of a loop's names, so it would fail again. Both are forgotten together, and the next read makes a new one.
func (s *stalls) join(watch watchAt) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for other, since := range s.since {
		if other.loop == watch.loop && other.key != watch.key && time.Since(since) < stallMemory {
			s.since[watch] = since
			return true
		}
	}
	return false
}
