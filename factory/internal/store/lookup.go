package store

import (
	"strings"

	"github.com/safeinformer/safeinformer/internal/object"
)

// Lookup is what a store knows of one key, at one moment.
type Lookup struct {
	Item   object.Record
	Stored bool
	// Listed says that a stream serves the key's namespace with a list, and has not been turned away since.
	Listed bool
	// Version is the one that this stream has reached.
	Version string
	// Absent says that the key is not stored because the stream has found that there is no such object.
	Absent bool
}

// Lookup waits for a write in progress.
func (s *Store) Lookup(key string) (l Lookup) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	l.Item, l.Stored = s.getLocked(key)
	if stream := s.owners.ownerOf(key); stream.listed && !stream.lapsed {
		l.Listed, l.Version = true, stream.version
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

// LookupPending is Lookup in a stream's pending list. It returns false if there is none that is kept up to date.
func (s *Store) LookupPending(stream *Stream, key string) (l Lookup, pending bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	p := stream.pending
	if p == nil || p.abandoned {
		return l, false
	}
	_, rejected := p.Rejected[key]
	l.Item, l.Stored = p.Get(key)
	l.Listed, l.Version, l.Absent = true, p.Version, !l.Stored && !rejected
	return l, true
}

// ListPending returns the objects of one namespace in a stream's pending list, or false as LookupPending does.
func (s *Store) ListPending(stream *Stream, namespace string) (objects []any, pending bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	p, prefix := stream.pending, namespace+"/"
	if p == nil || p.abandoned {
		return nil, false
	}
	for key := range p.Keys() {
		if record, _ := p.Get(key); strings.HasPrefix(key, prefix) {
			objects = append(objects, record.Object)
		}
	}
	return objects, true
}
