package controllerruntime

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

const typed = config.Typed

var allRepresentations = [...]config.Representation{typed, config.Unstructured, config.Metadata}

// key names one of a cache's informers.
type key struct {
	gvk            schema.GroupVersionKind
	representation config.Representation
}

func (k key) inFactory() config.Key {
	return config.Key{Kind: config.Kind{GVK: k.gvk}, Representation: k.representation}
}

// representationOf takes an object or a list.
func representationOf(obj runtime.Object) config.Representation {
	switch obj.(type) {
	case runtime.Unstructured:
		return config.Unstructured
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return config.Metadata
	default:
		return typed
	}
}

func (k *kinds) keyOf(obj runtime.Object) (key, error) {
	gvk, err := k.gvkOf(obj)
	return key{gvk, representationOf(obj)}, err
}

func (k *kinds) keyOfItems(list runtime.Object) (key, error) {
	items, err := k.keyOf(list)
	items.gvk.Kind = strings.TrimSuffix(items.gvk.Kind, "List")
	return items, err
}

// example returns an empty object of the type that an informer holds.
func (k *kinds) example(of key) (obj runtime.Object, err error) {
	switch of.representation {
	case config.Unstructured:
		obj = &unstructured.Unstructured{}
	case config.Metadata:
		obj = &metav1.PartialObjectMetadata{}
	default:
		return k.newObject(of.gvk)
	}
	obj.GetObjectKind().SetGroupVersionKind(of.gvk)
	return obj, nil
}
