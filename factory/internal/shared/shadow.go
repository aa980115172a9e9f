package shared

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// shadow is what a feed has read that the store does not show yet.
type shadow struct {
	items []listwatch.Item
	// position finds an item by key. It is made on demand, since a first list
	// usually settles at once.
	position map[string]int
	// deleted has the last state of objects that the store still shows.
	deleted map[string]listwatch.Item
}

func (s *shadow) index() map[string]int {
	if s.position == nil {
		s.position, s.deleted = make(map[string]int, len(s.items)), map[string]listwatch.Item{}
		for n, item := range s.items {
			s.position[item.Key] = n
		}
	}
	return s.position
}

func (s *shadow) get(key string) (listwatch.Item, bool) {
	n, found := s.index()[key]
	if !found {
		return listwatch.Item{}, false
	}
	return s.items[n], true
}

func (s *shadow) keys() []string { return slices.Collect(maps.Keys(s.index())) }

// apply takes one change. stored says that the store has an object of that key.
func (s *shadow) apply(event listwatch.Event, stored bool) {
	key := event.Item.Key
	n, found := s.index()[key]
	switch {
	case event.Type != watch.Deleted && found:
		s.items[n] = event.Item
	case event.Type != watch.Deleted:
		s.position[key] = len(s.items)
		s.items = append(s.items, event.Item)
	case found:
		last := len(s.items) - 1
		s.items[n] = s.items[last]
		s.position[s.items[n].Key] = n
		s.items = slices.Delete(s.items, last, last+1)
		delete(s.position, key)
		if _, known := s.deleted[key]; stored && !known {
			s.deleted[key] = event.Item
		}
	}
}
