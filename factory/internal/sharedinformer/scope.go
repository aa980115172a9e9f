package sharedinformer

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/safeinformer/safeinformer/internal/object"
)

// leavesOut returns why the stream does not keep an object, or nil. sure is false if it
// has selectors that only the server can apply.
func (s *stream) leavesOut(obj metav1.Object) (sure bool, why error) {
	var selectors metav1.ListOptions
	if !s.watchesByName(obj) {
		s.key.Selection.Impose(&selectors)
	}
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

	switch verdict, err := s.judge(obj); {
	case err != nil:
		sure = false
	case verdict == object.OtherShard:
		return true, errors.New("it is in another shard")
	case verdict == object.Rejected:
		return true, errors.New("the filter rejects it")
	}
	return sure && (s.pipeline.Keep != nil || selectors.ShardSelector == ""), nil
}

// judge returns what the stream's pipeline makes of an object. The filter takes only the informer's
// type. Without its answer a write is still certain to arrive, as the stream's version.
func (s *stream) judge(obj metav1.Object) (object.Verdict, error) {
	if whole, ok := obj.(runtime.Object); ok && s.informer.holdsTypeOf(obj) {
		_, verdict, err := s.pipeline.Select(whole, false)
		return verdict, err
	}
	if kept, err := s.pipeline.InShard(obj); !kept {
		return object.OtherShard, err
	}
	return object.Kept, nil
}
