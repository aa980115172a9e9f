package config

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Selection is which objects a tweak selects, in a form that == compares.
type Selection struct{ labels, fields, shard string }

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
	selection := Selection{options.LabelSelector, options.FieldSelector, options.ShardSelector}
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
	options.LabelSelector, options.FieldSelector, options.ShardSelector = s.labels, s.fields, s.shard
}

func (c *Config) checkNamespace(option, namespace string) {
	if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
		c.Refuse(option, fmt.Errorf("%q is not a namespace: %s", namespace, strings.Join(problems, "; ")))
	}
}
