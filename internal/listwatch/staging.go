package listwatch

import "slices"

// staging is a list on its way in. The sink sees none of it until it is whole.
type staging struct {
	// notOlderThan is the oldest version that would not set the store back.
	notOlderThan string
	// mustBeLatest rules out a lagging replica's answer.
	mustBeLatest bool
	// ticket is the last call of WaitForFresh from before the list began.
	ticket uint64
	// stored is where to look for objects that have not changed, and known has the
	// keys of some by fingerprint.
	stored Sink
	known  map[uint64]string
	// trustContents lets equal contents make up for a missing version.
	trustContents bool

	version  string
	items    []Item
	position map[string]int // in items, by key
	prints   prints
	flaws    map[string]*flaw
}

func (s *staging) reset() {
	n := len(s.known)
	s.items, s.position = make([]Item, 0, n), make(map[string]int, n)
	s.prints, s.flaws = make(prints, n), map[string]*flaw{}
}

// reuse adds the stored object that has the fingerprint, if there is one.
func (s *staging) reuse(fingerprint uint64) bool {
	key, ok := s.known[fingerprint]
	return ok && s.keep(key, fingerprint)
}

func (s *staging) keep(key string, fingerprint uint64) bool {
	item, ok := s.stored.Get(key)
	if ok {
		item.Unchanged = true
		s.add(item, fingerprint)
	}
	return ok
}

// put adds an item. If the sink holds the same, the new copy is dropped at once,
// so that a relist does not double the heap.
func (s *staging) put(item Item, fingerprint uint64) {
	if item.Stamp.Version != "" || s.trustContents {
		if old, ok := s.stored.Get(item.Key); ok && old.Same(item) {
			item = old
			item.Unchanged = true
		}
	}
	s.add(item, fingerprint)
}

// setAside notes a flawed object, and keeps its last good version.
func (s *staging) setAside(f *flaw) {
	if _, staged := s.position[f.key]; !staged {
		s.keep(f.key, 0)
	}
	s.flaws[f.key] = f
}

func (s *staging) add(item Item, fingerprint uint64) {
	s.prints.put(item, fingerprint)
	delete(s.flaws, item.Key)
	if i, ok := s.position[item.Key]; ok {
		s.items[i] = item
		return
	}
	s.position[item.Key] = len(s.items)
	s.items = append(s.items, item)
}

func (s *staging) remove(key string) {
	s.prints.remove(key)
	delete(s.flaws, key)
	if i, ok := s.position[key]; ok {
		s.items[i].Object = nil
		delete(s.position, key)
	}
}

// finish returns the items in the order in which they came. None may be added
// afterwards.
func (s *staging) finish() []Item {
	s.items = slices.DeleteFunc(s.items, func(item Item) bool { return item.Object == nil })
	s.position, s.known = nil, nil
	return s.items
}
