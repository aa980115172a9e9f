package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/compact"
)

// A field index has controller-runtime's name and values, since programs reach it through the
// informer too. Each value is there under its object's namespace, and under anyNamespace.
const (
	fieldIndexPrefix = "field:"
	anyNamespace     = "__all_namespaces"
)

func indexValue(namespace, value string) string { return cmp.Or(namespace, anyNamespace) + "/" + value }

// IndexField implements client.FieldIndexer.
func (c *informerCache) IndexField(ctx context.Context, obj client.Object, field string, extract client.IndexerFunc) error {
	informer, err := c.GetInformer(ctx, obj, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	return informer.AddIndexers(toolscache.Indexers{fieldIndexPrefix + field: func(stored any) ([]string, error) {
		obj, ok := stored.(client.Object)
		if !ok {
			return nil, fmt.Errorf("a %T is not an API object", stored)
		}
		values := extract(obj)
		indexed := make([]string, 0, 2*len(values))
		for _, value := range values {
			indexed = append(indexed, indexValue(anyNamespace, value))
			if obj.GetNamespace() != "" {
				indexed = append(indexed, indexValue(obj.GetNamespace(), value))
			}
		}
		return indexed, nil
	}})
}

// byFields finds the objects in the indexes of all of a selector's terms.
func byFields(objects store.AtRest, namespace string, selector fields.Selector) ([]any, error) {
	var terms []store.IndexTerm
	for _, term := range selector.Requirements() {
		if term.Operator != selection.Equals && term.Operator != selection.DoubleEquals {
			return nil, errNonExact
		}
		terms = append(terms, store.IndexTerm{Index: fieldIndexPrefix + term.Field, Value: indexValue(namespace, term.Value)})
	}
	if len(terms) == 0 {
		return nil, errNonExact
	}
	return objects.ByIndexes(terms)
}

var errNonExact = errors.New("non-exact field matches are not supported by the cache") // Programs match controller-runtime's text.

// pendingByFields is byFields for objects that the store does not show yet, and so has not indexed.
func (a access) pendingByFields(objects []any, wanted *client.ListOptions) ([]any, error) {
	for n, obj := range objects {
		objects[n] = compact.Decoded(obj)
	}
	indexer := store.New(toolscache.SharedIndexInformerOptions{Indexers: a.shown().GetIndexer().GetIndexers()}, nil).Indexer()
	if err := indexer.Replace(objects, ""); err != nil {
		return nil, err
	}
	return byFields(store.AtRestOf(indexer), wanted.Namespace, wanted.FieldSelector)
}
