package store

import (
	"sync"
	"sync/atomic"

	"github.com/safeinformer/safeinformer/internal/object"
)

// scans lets a watch go on while readers scan the table. An event that finds a scan in progress
// is not written to the table: it is deferred, until the last scan ends or another is to begin.
// Reads of one key look among the deferred events first, so nobody can tell.
type scans struct {
	// catchingUp is held by the one reader that waits to write the deferred events.
	catchingUp sync.Mutex
	// mu is read-locked by each scan. To change the table takes both it and the store's lock, in that order.
	mu sync.RWMutex
	// deferred has the latest item of each key, with no object if it was removed. The store's lock guards it.
	deferred map[string]change
	// behind says that there are any, and flushes counts the times that they were written.
	behind  atomic.Bool
	flushes atomic.Int64
}

// getLocked is table.get, with the deferred events.
func (s *Store) getLocked(key string) (object.Record, bool) {
	if item, deferred := s.scans.deferred[key]; deferred {
		return item.Record, item.Object != nil
	}
	return s.table.get(key)
}

// objectLocked is getLocked for a caller who needs no stamp.
func (s *Store) objectLocked(key string) (any, bool) {
	if len(s.scans.deferred) > 0 {
		item, found := s.getLocked(key)
		return item.Object, found
	}
	obj, found := s.table.objects[key]
	return obj, found
}

// setLocked stores an event's item or, if that has no object, removes its key. It waits for no scan.
func (s *Store) setLocked(item object.Record) {
	if s.scans.mu.TryLock() {
		defer s.scans.mu.Unlock()
		s.flushLocked()
		s.table.set(s.table.changeTo(item))
		return
	}
	if s.scans.deferred == nil {
		s.scans.deferred = map[string]change{}
	}
	s.scans.deferred[item.Key] = s.table.detached(item)
	s.scans.behind.Store(true)
	if s.scans.mu.TryLock() { // The last scan has ended, and may have found nothing deferred.
		defer s.scans.mu.Unlock()
		s.flushLocked()
	}
}

// flushLocked is for the holder of both locks.
func (s *Store) flushLocked() {
	if !s.scans.behind.Load() {
		return
	}
	for _, item := range s.scans.deferred {
		s.table.set(item)
	}
	s.scans.deferred = nil
	s.scans.flushes.Add(1)
	s.scans.behind.Store(false)
}

// flushAndUnlock is for the holder of the scans' lock.
func (s *Store) flushAndUnlock() {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.scans.mu.Unlock()
	s.flushLocked()
}

// beginScan returns once the table shows every event from before the call. It stays as it is until endScan.
func (s *Store) beginScan() {
	if flushes := s.scans.flushes.Load(); s.scans.behind.Load() {
		s.scans.catchingUp.Lock()
		if s.scans.flushes.Load() == flushes {
			s.scans.mu.Lock()
			s.flushAndUnlock()
		}
		s.scans.catchingUp.Unlock()
	}
	s.scans.mu.RLock()
}

func (s *Store) endScan() {
	s.scans.mu.RUnlock()
	if s.scans.behind.Load() && s.scans.mu.TryLock() {
		s.flushAndUnlock()
	}
}
