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
	version, objects, history := s.version, maps.Clone(s.objects), slices.Clone(s.history)
	return func() {
		s.edit(func() { s.version, s.objects, s.history = version, maps.Clone(objects), slices.Clone(history) })
	}
}
