package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

// byFields looks the selector's first term up in its index, and applies the others' index functions.
func byFields(store toolscache.Indexer, namespace string, selector fields.Selector) ([]any, error) {
	terms := selector.Requirements()
	if len(terms) == 0 || slices.ContainsFunc(terms, func(term fields.Requirement) bool {
		return term.Operator != selection.Equals && term.Operator != selection.DoubleEquals
	}) {
		return nil, errors.New("non-exact field matches are not supported by the cache") // Programs match controller-runtime's text.
	}
	found, err := store.ByIndex(fieldIndexPrefix+terms[0].Field, indexValue(namespace, terms[0].Value))
	for _, term := range terms[1:] {
		if err != nil || len(found) == 0 {
			break
		}
		valuesOf, wanted := store.GetIndexers()[fieldIndexPrefix+term.Field], indexValue(namespace, term.Value)
		if valuesOf == nil {
			return nil, fmt.Errorf("index with name %s does not exist", fieldIndexPrefix+term.Field)
		}
		found = slices.DeleteFunc(found, func(obj any) bool {
			values, failure := valuesOf(obj)
			err = cmp.Or(err, failure)
			return !slices.Contains(values, wanted)
		})
	}
	return found, err
}
