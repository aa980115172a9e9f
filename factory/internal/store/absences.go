package store

import (
	"hash/maphash"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// These bound what is remembered, to some 10 MB in all.
const (
	maxLeftOut    = 1 << 18
	maxDeleted    = 1 << 15
	maxNamespaces = 1 << 14
	maxSelections = 8
)

var keySeed = maphash.MakeSeed()

func hashOf(key string) uint64 { return maphash.String(keySeed, key) }

// absences knows why keys are not stored.
type absences struct {
	// leftOut has, by namespace, the keys that may exist and that a reload or a filter has taken out.
	leftOut map[string][]*leftOut
	count   int
	// deleted and deletedEarlier have the latest deletions, where leftOut cannot tell.
	deleted, deletedEarlier sets.Set[uint64]
}

// leftOut is the keys of one namespace that were last seen by streams of one selection. They are
// remembered until there is a list that would have them, whatever is served meanwhile.
type leftOut struct {
	seenUnder config.Selection
	// keys is nil if there were too many. Any key may then be one of them.
	keys sets.Set[uint64]
}

func (a *absences) dropIf(namespace string, drop func(*leftOut) bool) {
	groups := slices.DeleteFunc(a.leftOut[namespace], func(l *leftOut) bool {
		dropped := drop(l)
		if dropped {
			a.count -= len(l.keys)
		}
		return dropped
	})
	if len(groups) == 0 {
		delete(a.leftOut, namespace)
	} else {
		a.leftOut[namespace] = groups
	}
}

// forget drops what is known of a key.
func (a *absences) forget(key string) {
	if len(a.leftOut) == 0 && len(a.deleted) == 0 && len(a.deletedEarlier) == 0 {
		return
	}
	hash := hashOf(key)
	for _, l := range a.leftOut[namespaceOf(key)] {
		if l.keys.Has(hash) {
			if a.count--; l.keys.Delete(hash).Len() == 0 {
				a.dropIf(namespaceOf(key), func(other *leftOut) bool { return other == l })
			}
			break
		}
	}
	a.deleted.Delete(hash)
	a.deletedEarlier.Delete(hash)
}

// noteList forgets the keys of a namespace that the stream's new list would have, or reject, if they existed.
func (a *absences) noteList(stream *Stream, namespace string) {
	a.dropIf(namespace, func(l *leftOut) bool { return stream.sees(namespace, l.seenUnder) })
}

// noteLeftOut takes a key that may exist, and that is no longer stored, or never was.
func (a *absences) noteLeftOut(key string, seenUnder config.Selection) {
	a.forget(key)
	if l := a.groupFor(namespaceOf(key), seenUnder); a.count == maxLeftOut {
		a.count, l.keys = a.count-len(l.keys), nil
	} else if l.keys != nil {
		l.keys.Insert(hashOf(key))
		a.count++
	}
}

func (a *absences) groupFor(namespace string, seenUnder config.Selection) *leftOut {
	for _, l := range a.leftOut[namespace] {
		if l.seenUnder == seenUnder {
			return l
		}
	}
	if everything := (config.Selection{}); len(a.leftOut[namespace]) >= maxSelections && seenUnder != everything {
		return a.groupFor(namespace, everything)
	}
	if a.leftOut == nil {
		a.leftOut = map[string][]*leftOut{}
	}
	added := &leftOut{seenUnder, sets.Set[uint64]{}}
	a.leftOut[namespace] = append(a.leftOut[namespace], added)
	return added
}

// noteDeleted takes a key that the server no longer has.
func (a *absences) noteDeleted(stream *Stream, key string) {
	if a.forget(key); a.provesAbsent(stream, key) {
		return
	}
	if a.deleted == nil || len(a.deleted) == maxDeleted {
		a.deleted, a.deletedEarlier = sets.Set[uint64]{}, a.deleted
	}
	a.deleted.Insert(hashOf(key))
}

// trim keeps the namespaces that are not served from taking the room of those that are.
func (a *absences) trim(served func(namespace string) bool) {
	for namespace, groups := range a.leftOut {
		switch {
		case served(namespace):
		case len(a.leftOut) > maxNamespaces:
			a.dropIf(namespace, func(*leftOut) bool { return true })
		case a.count > maxLeftOut/2:
			for _, l := range groups {
				a.count, l.keys = a.count-len(l.keys), nil
			}
		}
	}
}

// provesAbsent reports whether the server lacks a key that stream would serve, and has not stored.
func (a *absences) provesAbsent(stream *Stream, key string) bool {
	inShard, known := config.ShardHas(stream.shard, key)
	hash := hashOf(key)
	if known && !inShard {
		return false
	}
	mayBeLeftOut := !known || slices.ContainsFunc(a.leftOut[namespaceOf(key)], func(l *leftOut) bool { return l.keys == nil || l.keys.Has(hash) })
	return !mayBeLeftOut || a.deleted.Has(hash) || a.deletedEarlier.Has(hash)
}
