package listwatch

import "hash/maphash"

var printSeed = maphash.MakeSeed()

// prints remembers a hash of the bytes that each stored object was decoded from,
// so that a relist need not decode the same bytes again. An equal version would
// not do: a restored etcd reuses versions, and a new default in a CRD changes
// objects without changing theirs.
//
// To keep an entry to 16 bytes, its key is hashed. Its value is mixed with the
// version, so that it matches nothing once a caller has overwritten the object.
type prints map[uint64]uint64

func hashOf(s string) uint64 { return maphash.String(printSeed, s) }

func (p prints) put(item Item, fingerprint uint64) {
	if fingerprint == 0 {
		p.remove(item.Key)
		return
	}
	p[hashOf(item.Key)] = fingerprint ^ hashOf(item.Stamp.Version)
}

func (p prints) remove(key string) {
	if len(p) > 0 {
		delete(p, hashOf(key))
	}
}

// keys returns the keys of the sink's objects, by fingerprint.
func (p prints) keys(sink Sink) map[uint64]string {
	if len(p) == 0 {
		return nil
	}
	keys := make(map[uint64]string, len(p))
	for _, key := range sink.Keys() {
		if mixed, ok := p[hashOf(key)]; ok {
			item, _ := sink.Get(key)
			keys[mixed^hashOf(item.Stamp.Version)] = key
		}
	}
	return keys
}
