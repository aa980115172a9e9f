package controllerruntime

import (
	"maps"
	"reflect"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/safeinformer/safeinformer/scheme"
)

// kinds resolves types through a registry. It reads the program's scheme, which the program may
// be writing to, only for a type that the registry lacks, and then copies that type over.
type kinds struct {
	program  *runtime.Scheme
	registry *scheme.Registry
	latest   atomic.Pointer[frozen]
}

// frozen is a snapshot in the form that controller-runtime takes. Nothing writes to it.
type frozen struct {
	of     *scheme.Snapshot
	scheme *runtime.Scheme
}

func newKinds(program *runtime.Scheme) *kinds {
	return &kinds{program: program, registry: scheme.From(program)}
}

// current returns a scheme that has all of the registry's kinds, and never changes.
func (k *kinds) current() *runtime.Scheme {
	snapshot, latest := k.registry.Snapshot(), k.latest.Load()
	if latest == nil || latest.of != snapshot {
		latest = &frozen{snapshot, k.registry.Copy()}
		k.latest.Store(latest)
	}
	return latest.scheme
}

// gvkOf is apiutil.GVKForObject.
func (k *kinds) gvkOf(obj runtime.Object) (schema.GroupVersionKind, error) {
	gvk, err := apiutil.GVKForObject(obj, k.current())
	if !runtime.IsNotRegisteredError(err) {
		return gvk, err
	}
	gvks, _, err := k.program.ObjectKinds(obj)
	if err == nil {
		err = k.copyKinds(gvks...)
	}
	if err != nil {
		return gvk, err
	}
	return apiutil.GVKForObject(obj, k.current())
}

// newObject is runtime.Scheme's New.
func (k *kinds) newObject(gvk schema.GroupVersionKind) (runtime.Object, error) {
	if !k.registry.Snapshot().Recognizes(gvk) {
		if err := k.copyKinds(gvk); err != nil {
			return nil, err
		}
	}
	return k.registry.Snapshot().New(gvk)
}

// copyKinds copies those that the program's scheme has, each with its list or its item.
func (k *kinds) copyKinds(gvks ...schema.GroupVersionKind) error {
	types := map[schema.GroupVersionKind]reflect.Type{}
	for _, gvk := range gvks {
		for _, name := range []string{gvk.Kind, gvk.Kind + "List", strings.TrimSuffix(gvk.Kind, "List")} {
			if obj, err := k.program.New(gvk.GroupVersion().WithKind(name)); err == nil {
				types[gvk.GroupVersion().WithKind(name)] = reflect.TypeOf(obj).Elem()
			}
		}
	}
	return k.register(types)
}

// copyAll copies every type that the program's scheme has gained.
func (k *kinds) copyAll() error { return k.register(maps.Clone(k.program.AllKnownTypes())) }

// register adds the types that the registry lacks, and what a client needs beside them.
func (k *kinds) register(types map[schema.GroupVersionKind]reflect.Type) error {
	known := k.registry.Snapshot()
	maps.DeleteFunc(types, func(gvk schema.GroupVersionKind, _ reflect.Type) bool { return known.Recognizes(gvk) })
	if len(types) == 0 {
		return nil
	}
	return k.registry.Register(func(draft *runtime.Scheme) error {
		for gvk := range types {
			if gvk.Version != runtime.APIVersionInternal && !draft.Recognizes(gvk.GroupVersion().WithKind("ListOptions")) {
				metav1.AddToGroupVersion(draft, gvk.GroupVersion())
			}
		}
		for gvk, t := range types {
			if !draft.Recognizes(gvk) {
				draft.AddKnownTypeWithName(gvk, reflect.New(t).Interface().(runtime.Object))
			}
		}
		return nil
	})
}

// knows reports whether a client on s can tell the kind of obj.
func knows(s *runtime.Scheme, obj runtime.Object) bool {
	if representationOf(obj) != typed {
		return true
	}
	_, _, err := s.ObjectKinds(obj)
	return !runtime.IsNotRegisteredError(err)
}
