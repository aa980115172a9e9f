package listwatch

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/internal/object"
)

// staging is a list on its way in. The sink sees none of it until it is whole.
type staging struct {
	// mustBeLatest rules out a lagging replica's answer. Otherwise notOlderThan, if
	// set, is the oldest version that would not set the store back.
	mustBeLatest bool
	notOlderThan string
	// trustContents lets equal contents make up for a missing version.
	trustContents bool
	// isProof says that it is made only for a waiter, so its requests are extra ones.
	isProof bool
	// keepsEqualKeys is for a store that may have keys of its own, such as UIDs.
	keepsEqualKeys bool
	// stored is where to look for objects that have not changed, and storedKeys has the
	// keys of some of them by content hash.
	stored     Sink
	storedKeys map[uint64]string

	list   *List
	hashes contentHashes
	bad    map[string]*badObjectError
	// skipped has the hashed keys of the objects that are not kept, to tell a page of
	// those from one that brings nothing new.
	skipped sets.Set[uint64]
	// listErr is the error of a LIST request. That of a watch proves less, since a resource
	// may be served, or granted, without that verb.
	listErr error
}

// reset empties the list.
func (s *staging) reset() {
	size := len(s.storedKeys)
	s.list, s.hashes, s.bad = NewList(size), make(contentHashes, size), map[string]*badObjectError{}
	s.skipped = sets.Set[uint64]{}
}

// seen returns how many different objects there have been.
func (s *staging) seen() int { return len(s.list.position) + len(s.bad) + len(s.skipped) }

// reuse adds the stored object that has the content hash, and reports whether there is one.
func (s *staging) reuse(hash uint64) bool {
	key, known := s.storedKeys[hash]
	if !known {
		return false
	}
	item, found := s.stored.Get(key)
	if found {
		item.Unchanged = true
		s.add(item, hash)
	}
	return found
}

// put adds an item. If the sink holds the same, the new copy is dropped at once,
// so that a relist does not double the heap.
func (s *staging) put(item object.Record, hash uint64) {
	if item.Stamp.Version != "" || s.trustContents {
		if old, found := s.stored.Get(item.Key); found && old.Same(item) {
			item = old
			item.Unchanged = true
		}
	}
	s.add(item, hash)
}

// setAside notes a bad object. Its last good version stays, unless that is of an
// earlier object of the same name.
func (s *staging) setAside(bad *badObjectError) {
	if _, staged := s.list.Get(bad.key); !staged {
		if last, found := s.stored.Get(bad.key); found && !last.Stamp.Recreated(bad.stamp) {
			last.Unchanged = true
			s.add(last, 0)
		}
	}
	s.bad[bad.key] = bad
}

// skip notes an object that is not kept, and takes out any earlier version of it.
func (s *staging) skip(item object.Record) {
	s.skipped.Insert(hashString(item.Key))
	if earlier, staged := s.list.Get(item.Key); !staged || earlier.Stamp.UID == item.Stamp.UID {
		s.remove(item.Key)
	}
}

func (s *staging) add(item object.Record, hash uint64) {
	if s.keepsEqualKeys {
		s.list.append(item)
		return
	}
	s.list.Put(item)
	delete(s.list.Rejected, item.Key)
	s.hashes.put(item, hash)
	delete(s.bad, item.Key)
}

func (s *staging) remove(key string) {
	s.list.Remove(key)
	s.hashes.remove(key)
	delete(s.bad, key)
}
