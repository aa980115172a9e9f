package listwatch

import (
	"hash/maphash"

	"github.com/safeinformer/safeinformer/internal/object"
)

var hashSeed = maphash.MakeSeed()

// contentHashes remembers a hash of the bytes that each stored object was decoded from,
// so that a relist need not decode the same bytes again. An equal version would
// not do: a restored etcd reuses versions, and a new default in a CRD changes
// objects without changing theirs.
//
// To keep an entry to 16 bytes, its key is hashed. Its value is mixed with the
// version, so that it matches nothing once a caller has overwritten the object.
type contentHashes map[uint64]uint64

func hashString(s string) uint64 { return maphash.String(hashSeed, s) }

func (h contentHashes) put(item object.Record, hash uint64) {
	if hash == 0 {
		h.remove(item.Key)
		return
	}
	h[hashString(item.Key)] = hash ^ hashString(item.Stamp.Version)
}

func (h contentHashes) remove(key string) {
	if len(h) > 0 {
		delete(h, hashString(key))
	}
}

// keys returns the keys of the sink's objects, by content hash.
func (h contentHashes) keys(sink Sink) map[uint64]string {
	if len(h) == 0 {
		return nil
	}
	keys := make(map[uint64]string, len(h))
	for _, key := range sink.Keys() {
		if mixed, ok := h[hashString(key)]; ok {
			item, _ := sink.Get(key)
			keys[mixed^hashString(item.Stamp.Version)] = key
		}
	}
	return keys
}
