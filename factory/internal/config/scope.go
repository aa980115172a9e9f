package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Selection is which objects a stream selects, in a form that == compares.
type Selection struct {
	labels, fields, shard string // what the tweak asks the server for
	// kept is the shard selector that the stream applies itself, if it filters.
	kept        string
	filters     bool
	byNamespace namespaceShard // zero unless that is the selector
	// Filter is the factory's option, or nil.
	Filter *func(metav1.Object) bool
}

// Select returns what a tweak selects now. A selector that does not parse stands
// as it is written, beside the error.
func Select(tweak func(*metav1.ListOptions)) (Selection, error) {
	var options metav1.ListOptions
	if tweak != nil {
		tweak(&options)
	}
	return SelectionOf(options)
}

// SelectionOf is [Select] for options that have been tweaked.
func SelectionOf(options metav1.ListOptions) (Selection, error) {
	selection := Selection{labels: options.LabelSelector, fields: options.FieldSelector, shard: options.ShardSelector}
	terms, err := labelTerms(options.LabelSelector)
	if err != nil {
		return selection, fmt.Errorf("label selector %q: %w", options.LabelSelector, err)
	}
	byField, err := fields.ParseSelector(options.FieldSelector)
	if err != nil {
		return selection, fmt.Errorf("field selector %q: %w", options.FieldSelector, err)
	}
	selection.labels, selection.fields = strings.Join(terms, ","), byField.String()
	return selection, nil
}

// Impose makes options select what s does.
func (s Selection) Impose(options *metav1.ListOptions) {
	options.LabelSelector, options.FieldSelector, options.ShardSelector = s.labels, s.fields, cmp.Or(s.shard, s.kept)
}

// Includes reports whether s is certain to select all that other does.
func (s Selection) Includes(other Selection) bool {
	sameShard := s.kept == other.kept && s.filters == other.filters && s.byNamespace == other.byNamespace
	return (!s.filters || sameShard) && (s.shard == "" || s.shard == other.shard) && (s.Filter == nil || s.Filter == other.Filter) &&
		hasOnlyTermsOf(s.labels, other.labels, labelTerms) && hasOnlyTermsOf(s.fields, other.fields, fieldTerms)
}

func hasOnlyTermsOf[T comparable](selector, other string, parse func(string) ([]T, error)) bool {
	terms, err := parse(selector)
	others, _ := parse(other) // If that one is malformed, it has none.
	return selector == other || (err == nil && sets.New(others...).HasAll(terms...))
}

// labelTerms returns them sorted. The parser orders them by key alone.
func labelTerms(selector string) ([]string, error) {
	requirements, err := labels.ParseToRequirements(selector)
	terms := make([]string, len(requirements))
	for n, requirement := range requirements {
		terms[n] = strings.ReplaceAll(requirement.String(), "==", "=")
	}
	slices.Sort(terms)
	return terms, err
}

func fieldTerms(selector string) ([]fields.Requirement, error) {
	parsed, err := fields.ParseSelector(selector)
	if err != nil {
		return nil, err
	}
	return parsed.Requirements(), nil
}

// OfTweak returns the part of s that [Select] gave.
func (s Selection) OfTweak() Selection {
	return Selection{labels: s.labels, fields: s.fields, shard: s.shard}
}

// InShard returns s for a stream that keeps what selector matches, which may be nil.
func (s Selection) InShard(selector sharding.Selector) Selection {
	s.kept, s.filters = "", Shards(selector)
	s.byNamespace, _ = selector.(namespaceShard)
	if s.filters {
		s.kept = selector.String()
	}
	return s
}

// Shards reports whether a selector, which may be nil, can leave anything out.
func Shards(selector sharding.Selector) bool { return selector != nil && !selector.Empty() }

// checkShard returns the error that one of apimachinery's selectors would give for every
// object. Those of other types may know other keys.
func checkShard(selector sharding.Selector) error {
	if reflect.TypeOf(selector) != reflect.TypeOf(sharding.NewSelector(sharding.ShardRangeRequirement{})) {
		return nil
	}
	_, err := selector.Matches(&metav1.PartialObjectMetadata{})
	return err
}

func (c *Config) checkNamespace(option, namespace string) {
	if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
		c.Refuse(option, fmt.Errorf("%q is not a namespace: %s", namespace, strings.Join(problems, "; ")))
	}
}
