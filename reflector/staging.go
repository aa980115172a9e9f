package reflector

import "slices"

// staging is a list on its way in. The sink sees none of it until it is whole.
type staging struct {
	// notOlderThan is the oldest version that would not set the store back.
	notOlderThan string
	// mustBeLatest rules out a lagging replica's answer.
	mustBeLatest bool
	// ticket is the last call of WaitForFresh from before the list began.
	ticket uint64
	// stored is where to look for objects that have not changed. It is nil for the
	// first list: handlers have not heard of what a caller put there.
	stored Sink
	// trustContents lets equal contents make up for a missing version.
	trustContents bool

	version  string
	items    []Item
	position map[string]int // in items, by key
}

func (s *staging) reset() { s.items, s.position = nil, map[string]int{} }

// put adds an item. If the sink holds the same, the new copy is dropped at once,
// so that a relist does not double the heap.
func (s *staging) put(item Item) {
	if s.stored != nil && (item.Stamp.Version != "" || s.trustContents) {
		// Equal versions prove nothing after a restore, or on a fake.
		if old, ok := s.stored.Get(item.Key); ok && old.Stamp == item.Stamp && sameContents(old.Object, item.Object) {
			item = old
			item.Unchanged = true
		}
	}
	if i, ok := s.position[item.Key]; ok {
		s.items[i] = item
		return
	}
	s.position[item.Key] = len(s.items)
	s.items = append(s.items, item)
}

func (s *staging) remove(key string) {
	if i, ok := s.position[key]; ok {
		s.items[i].Object = nil
		delete(s.position, key)
	}
}

// finish returns the items in the order in which they came. None may be added
// afterwards.
func (s *staging) finish() []Item {
	s.items = slices.DeleteFunc(s.items, func(item Item) bool { return item.Object == nil })
	s.position = nil
	return s.items
}
