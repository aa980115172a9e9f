package bench

import (
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/watch"
)

// pass is one write to every object of a collection, in random order.
type pass struct {
	events []byte
	// versions has each object's afterwards, in the order of the server's keys.
	versions []int
}

// history is a collection and the writes that follow its list. Any number of informers
// can play it, one after another.
type history struct {
	*server
	passes []pass
}

func newHistory(b *testing.B, s *server, passes int) history {
	h := history{server: s}
	current, version := s.objects(len(s.Keys)), slices.Max(s.Versions)+1
	order := rand.New(rand.NewPCG(1, 1))
	var events []byte
	for range passes {
		events = events[:0]
		versions := make([]int, len(current))
		for _, n := range order.Perm(len(current)) {
			version++
			current[n], versions[n] = s.update(current[n], version), version
			events = append(events, s.kind.Event(watch.Modified, current[n])...)
		}
		h.passes = append(h.passes, pass{offHeap(b, events), versions})
	}
	return h
}
