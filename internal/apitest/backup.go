package apitest

import (
	"maps"
	"slices"
)

// Backup returns a function that takes the server back to what it holds now, as a restore of
// etcd does. The versions that it has handed out in between are then used again.
func (s *Server) Backup() (restore func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	version, cacti, history := s.version, maps.Clone(s.cacti), slices.Clone(s.history)
	return func() {
		s.edit(func() { s.version, s.cacti, s.history = version, maps.Clone(cacti), slices.Clone(history) })
	}
}
