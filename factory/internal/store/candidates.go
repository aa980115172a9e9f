package store

import (
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
)

// Candidates returns objects of a namespace, or of all, among which is each that matched
// the selector when it was stored. The caller has yet to apply the selector to them.
//
// The first call that requires a label builds an index of it, which holds up the store.
func (s *Store) Candidates(namespace string, selector labels.Selector) []any {
	if labels.MatchesNothing(selector) {
		return nil
	}
	terms := termsOf(selector)
	found, ready := s.candidatesIfIndexed(namespace, terms)
	if !ready {
		found = s.indexAndFind(namespace, terms)
	}
	if namespace == metav1.NamespaceAll {
		return found
	}
	return slices.DeleteFunc(found, func(obj any) bool {
		metadata, err := meta.Accessor(obj)
		return err != nil || metadata.GetNamespace() != namespace
	})
}

func (s *Store) candidatesIfIndexed(namespace string, terms []labelTerm) (found []any, ready bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if slices.ContainsFunc(terms, func(term labelTerm) bool { return s.table.labels.canAdd(term.label) }) {
		return nil, false
	}
	return s.table.candidates(namespace, terms), true
}

func (s *Store) indexAndFind(namespace string, terms []labelTerm) []any {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.table.labels == nil {
		s.table.labels = labelIndexes{}
	}
	for _, term := range terms {
		if s.table.labels.canAdd(term.label) {
			s.table.labels.add(term.label, s.table.objects)
		}
	}
	return s.table.candidates(namespace, terms)
}

// candidates returns the objects that the narrowest index gives, which may be in other namespaces too.
func (t *table) candidates(namespace string, terms []labelTerm) []any {
	keys, count := t.narrowest(namespace, terms)
	found := make([]any, 0, count)
	if keys == nil {
		return slices.AppendSeq(found, maps.Values(t.objects))
	}
	for key := range keys {
		// The index by namespace keeps the key of an object whose namespace the program has edited.
		if obj, stored := t.objects[key]; stored {
			found = append(found, obj)
		}
	}
	return found
}

// narrowest returns the fewest keys that any one index gives, or nil if none leaves an object out.
func (t *table) narrowest(namespace string, terms []labelTerm) (keys iter.Seq[string], count int) {
	count = len(t.objects)
	for _, x := range t.indexes {
		if namespace != metav1.NamespaceAll && x.name == cache.NamespaceIndex && x.byNamespace && len(x.keys[namespace]) < count {
			keys, count = maps.Keys(x.keys[namespace]), len(x.keys[namespace])
		}
	}
	for _, term := range terms {
		if x, indexed := t.labels[term.label]; indexed && term.count(x) < count {
			keys, count = term.keys(x), term.count(x)
		}
	}
	return keys, count
}
