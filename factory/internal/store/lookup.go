package store

import "github.com/safeinformer/safeinformer/internal/listwatch"

// Lookup is what a store knows of one key, at one moment.
type Lookup struct {
	Item   listwatch.Item
	Stored bool
	// Stream serves the key's namespace. It is nil if none does, or if that one has had no list,
	// or has been turned away since its last.
	Stream *Stream
	// Version is the one that Stream has reached.
	Version string
	// Absent says that the key is not stored because Stream has found that there is no such object.
	Absent bool
}

// Lookup waits for a write in progress.
func (s *Store) Lookup(key string) (l Lookup) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	l.Item, l.Stored = s.table.get(key)
	if stream := s.owners.ownerOf(key); stream.listed && !stream.lapsed {
		l.Stream, l.Version = stream, stream.version
		l.Absent = !l.Stored && s.absences.provesAbsent(stream, key)
	}
	return l
}

// Changed returns a channel that the next write closes.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}
