package store

import (
	"iter"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// labelTerm is a part of a selector that only objects with a certain label can meet.
type labelTerm struct {
	label string
	// values are those that the label may have, each once. With none, it may have any.
	values []string
}

// termsOf returns terms that every match of the selector meets. A selector of the program's
// own type has none, since its Matches need not agree with its Requirements.
func termsOf(selector labels.Selector) (terms []labelTerm) {
	if _, isSet := selector.(labels.ValidatedSetSelector); !isSet && reflect.TypeOf(selector) != reflect.TypeOf(labels.Everything()) {
		return nil
	}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			values := r.ValuesUnsorted() // This is a copy.
			slices.Sort(values)
			terms = append(terms, labelTerm{r.Key(), slices.Compact(values)})
		case selection.Exists, selection.GreaterThan, selection.LessThan:
			terms = append(terms, labelTerm{label: r.Key()})
		default:
		}
	}
	return terms
}

// count returns how many keys of x meet the term.
func (t labelTerm) count(x *filing) (n int) {
	if len(t.values) == 0 {
		return len(x.one)
	}
	for _, value := range t.values {
		n += len(x.keys(value))
	}
	return n
}

// keys returns the keys of x that meet the term.
func (t labelTerm) keys(x *filing) iter.Seq[string] {
	if len(t.values) == 0 {
		return maps.Keys(x.one)
	}
	return func(yield func(string) bool) {
		for _, value := range t.values {
			for key := range x.keys(value) {
				if !yield(key) {
					return
				}
			}
		}
	}
}
