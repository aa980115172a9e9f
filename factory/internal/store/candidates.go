package store

import (
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Candidates returns objects of a namespace, or of all, among which is each that matched
// the selector when it was stored. The caller has yet to apply the selector to them.
//
// The first call that requires a label builds an index of it, which holds up the store.
func (s *Store) Candidates(namespace string, selector labels.Selector) []any {
	s.HoldDecoded(readThroughStore)
	return s.candidates(namespace, selector)
}

func (s *Store) candidates(namespace string, selector labels.Selector) []any {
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
		own, ok := namespaceOfObject(obj)
		return !ok || own != namespace
	})
}

func (s *Store) candidatesIfIndexed(namespace string, terms []labelTerm) (found []any, ready bool) {
	s.beginScan()
	defer s.endScan()
	if slices.ContainsFunc(terms, func(term labelTerm) bool { return s.table.labels.canAdd(term.label) }) {
		return nil, false
	}
	return s.table.candidates(namespace, terms), true
}

func (s *Store) indexAndFind(namespace string, terms []labelTerm) (found []any) {
	s.write(func() {
		for _, term := range terms {
			if s.table.labels.canAdd(term.label) {
				s.table.labels.add(term.label, &s.table)
			}
		}
		found = s.table.candidates(namespace, terms)
	})
	return found
}

// candidates returns the objects that the narrowest index gives, which may be in other namespaces too.
func (t *table) candidates(namespace string, terms []labelTerm) []any {
	var keys iter.Seq[string]
	count := len(t.objects)
	if inNamespace := t.stamps[namespace]; namespace != metav1.NamespaceAll && !t.misfiled && len(inNamespace) < count {
		keys, count = maps.Keys(inNamespace), len(inNamespace)
	}
	for _, term := range terms {
		if x, indexed := t.labels[term.label]; indexed && term.count(x) < count {
			keys, count = term.keys(x), term.count(x)
		}
	}
	if keys == nil {
		return t.list()
	}
	return t.objectsOf(keys, count)
}
