package controllerruntime

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/compact"
)

// copier hands out stored objects for one read. Each is a client.Object, or else encoded.
type copier struct {
	entry *entry
	// uncopied is the call's UnsafeDisableDeepCopy, and mayBeUncopied says that some config has it.
	uncopied, mayBeUncopied bool
}

// newCopier must come before the read of the store, which it may tell to hold its objects decoded.
func (e *entry) newCopier(uncopied *bool) copier {
	if config.Value(uncopied) {
		e.informer.HoldDecoded(uncopiedByCall)
	}
	return copier{e, config.Value(uncopied), !layoutOf(e.set.Config()).alwaysCopies}
}

// copies reports whether the objects of a namespace are to be copied.
func (c copier) copies(namespace func() string) bool {
	if c.mayBeUncopied && config.Value(c.entry.configFor(namespace()).UnsafeDisableDeepCopy) {
		c.entry.informer.HoldDecoded(uncopiedByConfig) // That is news only after a reload.
		return false
	}
	return !c.uncopied
}

// handOut returns a copy that says its kind, unless copies are turned off.
func (c copier) handOut(stored any) runtime.Object {
	obj := compact.Decoded(stored).(client.Object)
	if !c.copies(obj.GetNamespace) {
		return obj
	}
	var copied runtime.Object = obj
	if _, encoded := stored.(*compact.Object); !encoded {
		copied = obj.DeepCopyObject()
	}
	copied.GetObjectKind().SetGroupVersionKind(c.entry.gvk)
	return copied
}

// decodeInto is handOut with no object in between. It returns false unless stored is encoded, and of out's type.
func (c copier) decodeInto(out, stored any) bool {
	encoded, ok := stored.(*compact.Object)
	if !ok || !encoded.DecodeInto(out) {
		return false
	}
	if c.copies(encoded.Namespace) {
		out.(runtime.Object).GetObjectKind().SetGroupVersionKind(c.entry.gvk)
	}
	return true
}

// setObject overwrites out.
func (c copier) setObject(out client.Object, stored any) error {
	if c.decodeInto(out, stored) {
		return nil
	}
	if stored = compact.Decoded(stored); reflect.TypeOf(stored) != reflect.TypeOf(out) {
		return fmt.Errorf("the cache has a %T, and a %T was asked for", stored, out)
	}
	reflect.ValueOf(out).Elem().Set(reflect.ValueOf(c.handOut(stored)).Elem())
	return nil
}

// setItems overwrites those of out.
func (c copier) setItems(out client.ObjectList, stored []any) error {
	if items, ok := itemsFor(out, stored); ok {
		items.Set(reflect.MakeSlice(items.Type(), len(stored), len(stored)))
		for n, obj := range stored {
			c.decodeInto(items.Index(n).Addr().Interface(), obj)
		}
		return nil
	}
	objects := make([]runtime.Object, len(stored))
	for n, obj := range stored {
		objects[n] = c.handOut(obj)
	}
	return meta.SetList(out, objects)
}

// itemsFor returns the slice of a list's items, if every one of the objects can be decoded in place there.
func itemsFor(list client.ObjectList, stored []any) (items reflect.Value, ok bool) {
	for n, obj := range stored {
		encoded, ok := obj.(*compact.Object)
		if ok && n == 0 { // The objects of one store are all of one type.
			pointer, err := meta.GetItemsPtr(list)
			items = reflect.Indirect(reflect.ValueOf(pointer))
			ok = err == nil && items.Kind() == reflect.Slice && items.Type().Elem() == encoded.Type()
		}
		if !ok {
			return items, false
		}
	}
	return items, len(stored) > 0
}

// labelsOf decodes nothing. A selector of the program's own type gets a labels.Set, as it does from controller-runtime.
func labelsOf(stored any, selector labels.Selector) labels.Labels {
	encoded, ok := stored.(*compact.Object)
	switch {
	case !ok:
		return labels.Set(stored.(client.Object).GetLabels())
	case reflect.TypeOf(selector) == reflect.TypeOf(labels.Everything()):
		return encoded
	default:
		return encoded.Labels()
	}
}
