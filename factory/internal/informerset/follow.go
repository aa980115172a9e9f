package informerset

import (
	"errors"
	"fmt"
)

// Follow implements [config.Member].
func (s *Set) Follow() (stop func(), err error) {
	c := s.Config()
	for _, m := range s.allMembers() {
		if m.Scope == nil || c.OnlyFor(m.Key.Kind).Namespaces != nil {
			continue // It has namespaces of its own.
		}
		if err := m.informer.CheckFollowing(); err != nil {
			return nil, fmt.Errorf("%v: %w", m.Key, err)
		}
	}
	if s.followed.Swap(true) {
		return nil, errors.New("another FollowNamespaces is running on the factory: end it first")
	}
	return func() { s.followed.Store(false) }, nil
}
