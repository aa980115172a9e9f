package config

import (
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Key names one of a factory's informers. A factory may hold a kind in several
// representations, to which its options for that kind apply alike.
type Key struct {
	Kind
	Representation Representation
}

// Representation is the form in which an informer holds its objects.
type Representation int

// The representations.
const (
	Typed Representation = iota
	Unstructured
	Metadata
)

// Kind names a kind in one of three ways: by Go type, by resource, or as a scheme does.
type Kind struct {
	Type     reflect.Type
	Resource schema.GroupVersionResource
	GVK      schema.GroupVersionKind
}

func (k Kind) String() string {
	switch {
	case !k.GVK.Empty():
		return Name(k.GVK.GroupVersion().WithResource(k.GVK.Kind))
	case !k.Resource.Empty():
		return Name(k.Resource)
	default:
		return fmt.Sprint(k.Type)
	}
}

// CanHaveInformer is false for a type with no object metadata, such as a list.
func (k Kind) CanHaveInformer() bool {
	return k.Type == nil || k.Type.Implements(reflect.TypeFor[metav1.Object]())
}

// Name spells a resource as kubectl takes it: cacti.v1.garden.example.com, or pods.v1.
func Name(resource schema.GroupVersionResource) string {
	name := resource.Resource + "." + resource.Version
	if resource.Group != "" {
		name += "." + resource.Group
	}
	return name
}

// Resource is a runtime.Object that stands for a resource.
type Resource schema.GroupVersionResource

// GetObjectKind implements runtime.Object.
func (Resource) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject implements runtime.Object.
func (r Resource) DeepCopyObject() runtime.Object { return r }

// CacheOptions are the settings of controller-runtime's cache, whose package knows the rest of them.
type CacheOptions interface {
	// KindOf takes an object in any representation, or a [Resource].
	KindOf(obj runtime.Object) (schema.GroupVersionKind, error)
}

// KindOf returns the kind that obj stands for in this factory.
func (c *Config) KindOf(obj runtime.Object) (Kind, error) {
	resource, isResource := obj.(Resource)
	switch {
	case obj == nil:
		return Kind{}, errors.New("the object is nil")
	case c.Cache != nil:
		kind, err := c.Cache.KindOf(obj)
		return Kind{GVK: kind}, err
	case c.ByResource && !isResource:
		return Kind{}, fmt.Errorf("a %T names no resource: in a dynamic factory, use factory.Resource", obj)
	case !isResource:
		return Kind{Type: reflect.TypeOf(obj)}, nil
	case !c.ByResource:
		return Kind{}, errors.New("factory.Resource is for dynamic factories: pass an object of the kind's type")
	case resource.Version == "" || resource.Resource == "":
		return Kind{}, fmt.Errorf("%q lacks a version or a resource", schema.GroupVersionResource(resource))
	default:
		return Kind{Resource: schema.GroupVersionResource(resource)}, nil
	}
}
