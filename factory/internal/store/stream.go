package store

import (
	"sync/atomic"

	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
)

// Stream is what a store knows of one list/watch loop. The store's lock guards it.
type Stream struct {
	key   watchset.Key
	shard sharding.Selector // may be nil
	// pending is what it has read that the store does not show. It is nil before its
	// first list, and while it serves.
	pending *pendingList
	serving bool
	listed  bool // the store has shown a list of its own
	// lapsed says that it has had a 404 or a 403 in place of a list, and no list since.
	lapsed  bool
	version string // of its last write while serving
	// strays are the keys of its objects that are outside the namespaces that it serves.
	strays sets.Set[string]
	// inherited is how far away the objects came from that it took over without a list.
	inherited distance
	// obsolete needs no lock.
	obsolete atomic.Bool
}

// NewStream returns a stream that has read nothing.
func NewStream(key watchset.Key, shard sharding.Selector) *Stream {
	return &Stream{key: key, shard: shard}
}

// MarkObsolete says that the stream's cluster-scoped resource seems to be gone. An object of the stream's that
// no later one can list has then been deleted, and has not left the scope. It takes no lock.
func (s *Stream) MarkObsolete() { s.obsolete.Store(true) }

// selection returns one that selected all of the stream's objects, before any filter.
func (s *Stream) selection() (selection config.Selection) {
	if s.inherited == sameScope {
		selection = s.key.Selection
		selection.Filter = nil
	}
	return selection
}

// sees reports whether the stream's lists have, or reject, all that a selection selects in a namespace.
func (s *Stream) sees(namespace string, selection config.Selection) bool {
	own := s.key.Selection
	if inShard, _ := config.ShardHas(s.shard, namespace); inShard && namespace != "" {
		own = own.OfTweak()
	}
	own.Filter = nil
	return own.Includes(selection)
}

// sharesAs reports whether two streams' objects have the same ShareEqualParts.
func (s *Stream) sharesAs(other *Stream) bool {
	return config.Value(s.key.Objects.ShareEqualParts) == config.Value(other.key.Objects.ShareEqualParts)
}

// distance is how much one stream's list says about the objects of another.
type distance uint8

const (
	// sameScope: an object that is not listed has been deleted.
	sameScope distance = iota
	// otherSelector: it may just not match.
	otherSelector
	// unknownServer: it may be on another server.
	unknownServer
	// otherServer: it is, and a listed object of the same name has nothing to do with it.
	otherServer
)

// distanceTo returns how far the objects of s are from what successor reads. They
// may be the same stream.
func (s *Stream) distanceTo(successor *Stream) distance {
	from, to := s.key, successor.key
	switch {
	case from.Epoch.Server != to.Epoch.Server:
		return otherServer
	case from.Epoch != to.Epoch:
		return max(unknownServer, s.inherited)
	case from.Selection != to.Selection:
		return max(otherSelector, s.inherited)
	default:
		return s.inherited
	}
}
