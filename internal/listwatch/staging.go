package listwatch

// staging is a list on its way in. The sink sees none of it until it is whole.
type staging struct {
	// mustBeLatest rules out a lagging replica's answer. Otherwise notOlderThan, if
	// set, is the oldest version that would not set the store back.
	mustBeLatest bool
	notOlderThan string
	// trustContents lets equal contents make up for a missing version.
	trustContents bool
	// isProof says that it is made only for a waiter, so its requests are our own.
	isProof bool
	// stored is where to look for objects that have not changed, and storedKeys has the
	// keys of some of them by content hash.
	stored     Sink
	storedKeys map[uint64]string

	list   *List
	hashes contentHashes
	bad    map[string]*badObjectError
	// listErr is the error of a LIST request. That of a watch proves less, since a resource
	// may be served, or granted, without that verb.
	listErr error
}

// reset empties the list.
func (s *staging) reset() {
	size := len(s.storedKeys)
	s.list, s.hashes, s.bad = NewList(size), make(contentHashes, size), map[string]*badObjectError{}
}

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
func (s *staging) put(item Item, hash uint64) {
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

func (s *staging) add(item Item, hash uint64) {
	s.list.Put(item)
	s.hashes.put(item, hash)
	delete(s.bad, item.Key)
}

func (s *staging) remove(key string) {
	s.list.Remove(key)
	s.hashes.remove(key)
	delete(s.bad, key)
}
