package store

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// ErrStopped refuses an index of an informer, or a view, that has ended.
var ErrStopped = errors.New("indexer was not added because it has stopped already") // Programs match client-go's text.

// NewViewIndexer is [Store.Indexer] for one view. It has the shared indexes, and those that are added
// through it, which nobody else sees. So two views may each have an index of one name.
//
// After detach, the store no longer calls or holds those functions. The indexes still answer with the
// keys that they had, as a stopped informer's do, for workers that are finishing their last item.
func (s *Store) NewViewIndexer() (_ cache.Indexer, detach func()) {
	i := newIndexer(s)
	return i, func() {
		s.write(func() {
			i.detached = true
			s.table.indexes = slices.DeleteFunc(s.table.indexes, func(x *index) bool { return slices.Contains(*i.own.Load(), x) })
			s.indexCanFail.Store(slices.ContainsFunc(s.table.indexes, (*index).canFail))
		})
	}
}

// find returns the index that the indexer knows by a name, or nil.
func (i *indexer) find(name string) *index {
	for _, x := range *i.own.Load() {
		if x.name == name {
			return x
		}
	}
	if i == i.s.shared {
		return nil
	}
	return i.s.shared.find(name)
}

// GetIndexers takes no lock, so an index function may call it.
func (i *indexer) GetIndexers() cache.Indexers {
	all := cache.Indexers{}
	for _, x := range slices.Concat(*i.s.shared.own.Load(), *i.own.Load()) {
		all[x.name] = x.function
	}
	return all
}

func (i *indexer) AddIndexers(indexers cache.Indexers) (err error) {
	var known encodedValues
	if len(i.taken(indexers)) == 0 {
		known = i.s.indexEncoded(indexers)
	}
	i.s.write(func() { err = i.addLocked(indexers, known) })
	return err
}

func (i *indexer) addLocked(indexers cache.Indexers, known encodedValues) error {
	if i.detached {
		return ErrStopped
	}
	if taken := i.taken(indexers); len(taken) > 0 {
		return fmt.Errorf("indexer conflict: %v", taken)
	}
	added, err := i.s.table.addIndexes(indexers, known)
	i.own.Store(new(slices.Concat(*i.own.Load(), added)))
	i.s.indexCanFail.Store(slices.ContainsFunc(i.s.table.indexes, (*index).canFail))
	return err
}

// taken returns the names that have been added through this indexer already. A view's index may
// stand in front of a shared one, or the order in which the two were added would matter.
func (i *indexer) taken(indexers cache.Indexers) sets.Set[string] {
	taken := sets.Set[string]{}
	for _, x := range *i.own.Load() {
		if _, found := indexers[x.name]; found {
			taken.Insert(x.name)
		}
	}
	return taken
}
