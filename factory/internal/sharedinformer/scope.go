package sharedinformer

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// leavesOut returns why the stream does not keep an object, or nil. sure is false if it
// has selectors that only the server can apply.
func (s *stream) leavesOut(obj metav1.Object) (sure bool, why error) {
	var selectors metav1.ListOptions
	s.key.Selection.Impose(&selectors)
	if byLabel, err := labels.Parse(selectors.LabelSelector); err == nil && !byLabel.Matches(labels.Set(obj.GetLabels())) {
		return true, fmt.Errorf("it does not match the label selector %q", selectors.LabelSelector)
	}
	sure = !s.informer.config.FixedScope
	known := fields.Set{"metadata.name": obj.GetName(), "metadata.namespace": obj.GetNamespace()}
	if byField, err := fields.ParseSelector(selectors.FieldSelector); err == nil {
		for _, term := range byField.Requirements() {
			if !known.Has(term.Field) {
				sure = false
			} else if (known[term.Field] == term.Value) == (term.Operator == "!=") {
				return true, fmt.Errorf("it does not match the field selector %q", selectors.FieldSelector)
			}
		}
	}

	whole, isWhole := obj.(runtime.Object)
	switch {
	case config.Shards(s.shard) && isWhole:
		if kept, err := s.shard.Matches(whole); err == nil && !kept {
			return true, errors.New("it is in another shard")
		}
	case config.Shards(s.shard), selectors.ShardSelector != "":
		sure = false
	}
	// Without the filter's answer the write is still certain to arrive, as the stream's version.
	if filter := config.Value(s.key.Selection.Filter); filter != nil && s.informer.holdsTypeOf(obj) && !filter(obj) {
		return true, errors.New("the filter rejects it")
	}
	return sure, nil
}
