package store

import (
	"hash/maphash"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// These bound what is remembered, to some 5 MB and 1 MB.
const (
	maxLeftOut = 1 << 18
	maxDeleted = 1 << 15
)

var keySeed = maphash.MakeSeed()

func hashOf(key string) uint64 { return maphash.String(keySeed, key) }

// absences knows why keys are not stored. It errs only by not vouching for a deletion.
type absences struct {
	// leftOut has, by namespace, the keys that may exist and that a reload or a filter keeps out.
	leftOut map[string]sets.Set[uint64]
	count   int
	// overflowed says that there were too many of those, and that none is remembered any more.
	overflowed bool
	// deleted and deletedEarlier have the latest deletions, where leftOut cannot tell.
	deleted, deletedEarlier sets.Set[uint64]
}

// forget drops what is known of a key.
func (a *absences) forget(key string) {
	if a.count == 0 && len(a.deleted) == 0 && len(a.deletedEarlier) == 0 {
		return
	}
	hash := hashOf(key)
	if keys := a.leftOut[namespaceOf(key)]; keys.Has(hash) {
		a.count--
		if keys.Delete(hash); len(keys) == 0 {
			delete(a.leftOut, namespaceOf(key))
		}
	}
	a.deleted.Delete(hash)
	a.deletedEarlier.Delete(hash)
}

// noteLeftOut takes a key that stream does not keep, although it may exist.
func (a *absences) noteLeftOut(stream *Stream, key string) {
	a.forget(key)
	if inShard, _ := config.ShardHas(stream.shard, key); !inShard || a.overflowed {
		return
	}
	if a.count == maxLeftOut {
		a.leftOut, a.count, a.overflowed = nil, 0, true
		return
	}
	if a.leftOut == nil {
		a.leftOut = map[string]sets.Set[uint64]{}
	}
	namespace := namespaceOf(key)
	if a.leftOut[namespace] == nil {
		a.leftOut[namespace] = sets.Set[uint64]{}
	}
	a.leftOut[namespace].Insert(hashOf(key))
	a.count++
}

// noteDeleted takes a key that the server no longer has.
func (a *absences) noteDeleted(stream *Stream, key string) {
	a.forget(key)
	if _, known := config.ShardHas(stream.shard, key); known && !a.overflowed {
		return
	}
	if a.deleted == nil || len(a.deleted) == maxDeleted {
		a.deleted, a.deletedEarlier = sets.Set[uint64]{}, a.deleted
	}
	a.deleted.Insert(hashOf(key))
}

// keepOnly forgets the namespaces that are not served.
func (a *absences) keepOnly(served func(namespace string) bool) {
	for namespace, keys := range a.leftOut {
		if !served(namespace) {
			a.count -= len(keys)
			delete(a.leftOut, namespace)
		}
	}
}

// provesAbsent reports whether the server lacks a key that stream would serve, and has not stored.
func (a *absences) provesAbsent(stream *Stream, key string) bool {
	inShard, known := config.ShardHas(stream.shard, key)
	hash := hashOf(key)
	if known && (!inShard || !a.overflowed) {
		return inShard && !a.leftOut[namespaceOf(key)].Has(hash)
	}
	return a.deleted.Has(hash) || a.deletedEarlier.Has(hash)
}
