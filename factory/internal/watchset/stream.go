package watchset

import "github.com/safeinformer/safeinformer/internal/retry"

// ID names a stream. None is used twice.
type ID int

// Phase is what a stream is doing.
type Phase int

const (
	// Listing means that it has no list yet, and the store does not show it.
	Listing Phase = iota
	// Staged means that it keeps a pending list up to date, until a cut-over.
	Staged
	// Serving means that it writes to the store. After a 404, it may still have no list.
	Serving
	// Paused means that it was serving, and is halted while its successor catches up.
	Paused
	// Retired means that it has ended for good.
	Retired
)

type stream struct {
	id    ID
	key   Key
	phase Phase
	// last is the state of its condition, and listed says whether it ever had a list.
	last   retry.State
	listed bool
}

// polling reports whether the server gives the stream lists, and no watch.
func (s *stream) polling() bool { return s.last.Polls() }

func idsOf(streams []*stream) []ID {
	ids := make([]ID, len(streams))
	for n, s := range streams {
		ids[n] = s.id
	}
	return ids
}

func byKey(streams []*stream) map[Key]*stream {
	found := make(map[Key]*stream, len(streams))
	for _, s := range streams {
		found[s.key] = s
	}
	return found
}
