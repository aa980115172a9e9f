package sharedinformer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// InScope reports whether the store has key, or would have it if the server did.
func (i *Informer) InScope(key string) bool {
	found := i.store.Lookup(key)
	if !found.Listed || (!found.Stored && !found.Absent) {
		return false
	}
	namespace, _, namespaced := strings.Cut(key, "/")
	if !namespaced {
		namespace = metav1.NamespaceAll
	}
	s := i.driver.snapshot().desired.streamFor(namespace)
	if s == nil {
		return false
	}
	status := s.loop.Status()
	return (!s.absent(status) || status.Polling) && (found.Stored || status.SetAside[key] == nil)
}

// streamFor returns the stream that reads a namespace, or nil.
func (g *generation) streamFor(namespace string) *stream {
	at, found := slices.BinarySearchFunc(g.streams, namespace, func(s *stream, name string) int { return strings.Compare(s.key.Namespace, name) })
	switch {
	case found:
		return g.streams[at]
	case len(g.streams) > 0 && g.streams[0].key.Namespace == metav1.NamespaceAll:
		return g.streams[0]
	default:
		return nil
	}
}

// leavesOut returns why the stream does not keep an object, or nil. sure is false if it
// has selectors that only the server can apply.
func (s *stream) leavesOut(obj metav1.Object) (sure bool, why error) {
	var selectors metav1.ListOptions
	s.key.Selection.Impose(&selectors)
	if byLabel, err := labels.Parse(selectors.LabelSelector); err == nil && !byLabel.Matches(labels.Set(obj.GetLabels())) {
		return true, fmt.Errorf("it does not match the label selector %q", selectors.LabelSelector)
	}
	sure = !s.sink.config.FixedScope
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
	if filter := config.Value(s.key.Selection.Filter); filter != nil && s.sink.holdsTypeOf(obj) && !filter(obj) {
		return true, errors.New("the filter rejects it")
	}
	return sure, nil
}
