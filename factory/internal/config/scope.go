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
	"k8s.io/apimachinery/pkg/util/validation"
)

// Selection is which objects a stream selects, in a form that == compares.
type Selection struct {
	labels, fields, shard string // what the tweak asks the server for
	// kept is the shard selector that the stream applies itself, if it filters.
	kept    string
	filters bool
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
	byLabel, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return selection, fmt.Errorf("label selector %q: %w", options.LabelSelector, err)
	}
	byField, err := fields.ParseSelector(options.FieldSelector)
	if err != nil {
		return selection, fmt.Errorf("field selector %q: %w", options.FieldSelector, err)
	}
	// The parser orders terms by key alone.
	requirements, _ := byLabel.Requirements()
	terms := make([]string, len(requirements))
	for n, requirement := range requirements {
		terms[n] = requirement.String()
	}
	slices.Sort(terms)
	selection.labels = strings.ReplaceAll(strings.Join(terms, ","), "==", "=")
	selection.fields = byField.String()
	return selection, nil
}

// Impose makes options select what s does.
func (s Selection) Impose(options *metav1.ListOptions) {
	options.LabelSelector, options.FieldSelector, options.ShardSelector = s.labels, s.fields, cmp.Or(s.shard, s.kept)
}

// InShard returns s for a stream that keeps what selector matches, which may be nil.
func (s Selection) InShard(selector sharding.Selector) Selection {
	s.kept, s.filters = "", Shards(selector)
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
