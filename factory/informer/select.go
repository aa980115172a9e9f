package informer

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// Select returns what a lister's List does, without looking at every object: the cached objects
// that match s, in no order. An empty namespace means all. They must not be edited.
//
// The first selector that requires a label, as "app=web", "app in (web, db)" and "app" do, builds an
// index of it. Reads and writes wait for that, and the index is kept for good. An informer indexes
// 16 labels at most. Select looks at every object of the namespace if s requires no label that is
// indexed, or if s is of a type from outside the labels package.
//
// If the program edits the labels of a cached object, Select may miss that object until it is stored
// again. It never returns one that does not match.
//
// T is the type of the cached objects, such as *v1.Pod or *unstructured.Unstructured, or an interface
// that they implement. Any other is an error. Since a transform may return any type, with one that
// error comes only when an object matches. A nil selector is an error too, and so is an informer
// that is not from this module.
func Select[T any](i cache.SharedIndexInformer, namespace string, s labels.Selector) ([]T, error) {
	own, err := unwrap(i)
	if err != nil {
		return nil, fmt.Errorf("select by label: %w", err)
	}
	selected, err := selectFrom[T](own, namespace, s)
	if err != nil {
		return nil, fmt.Errorf("select %s by label: %w", own.Name(), err)
	}
	return selected, nil
}

func selectFrom[T any](own *sharedinformer.Informer, namespace string, s labels.Selector) (selected []T, _ error) {
	if v := reflect.ValueOf(s); s == nil || (v.Kind() == reflect.Pointer && v.IsNil()) {
		return nil, errors.New("the selector is nil: pass labels.Everything() for all objects")
	}
	everything := s.Empty()
	for _, obj := range own.Candidates(namespace, s) {
		if !everything {
			metadata, err := meta.Accessor(obj)
			if err != nil {
				return nil, fmt.Errorf("the informer holds a %T: %w", obj, err)
			}
			if !s.Matches(labels.Set(metadata.GetLabels())) {
				continue
			}
		}
		typed, ok := obj.(T)
		if !ok {
			return nil, wrongType[T](obj)
		}
		selected = append(selected, typed)
	}
	if example := own.Config().Example; len(selected) == 0 && example != nil {
		if _, ok := example.(T); !ok && !own.Transforms() {
			return nil, wrongType[T](example)
		}
	}
	return selected, nil
}

func wrongType[T any](held any) error {
	return fmt.Errorf("the type argument is %v, and the informer holds %T", reflect.TypeFor[T](), held)
}
