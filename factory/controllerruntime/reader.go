package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// ErrOutOfScope is wrapped by the error of a read for which the cache cannot answer. The object may well
// exist, so that error is not a NotFound.
//
// If a reload, a filter or a shard has taken the object out, the error is terminal: a reconciler that
// returns it is not retried. If its namespace was never read, or is refused for now, it is retried.
//
// It is the same error as informer.ErrOutOfScope.
var ErrOutOfScope = sharedinformer.ErrOutOfScope

// outOfScope takes the verb and the subject of the read.
func (e *entry) outOfScope(verb, subject string, found sharedinformer.Lookup) error {
	// The cause is not wrapped, since a caller that tests for a status means that of its own request.
	switch why := found.Why; found.Unknown {
	case sharedinformer.NamespaceNeverRead:
		// Programs match controller-runtime's text, which ends at the colon before the kind.
		return fmt.Errorf("unable to %s: %s because of unknown namespace for the cache: the %s is %w", verb, subject, e.gvk.Kind, ErrOutOfScope)
	case sharedinformer.NamespaceLeftOut, sharedinformer.KeyLeftOut:
		return reconcile.TerminalError(fmt.Errorf("unable to %s %s %s, which is %w: %s", verb, e.gvk.Kind, subject, ErrOutOfScope, why.Error()))
	default:
		return fmt.Errorf("unable to %s %s %s, which is %w for now: %s", verb, e.gvk.Kind, subject, ErrOutOfScope, why.Error())
	}
}

// readable returns the entry for a key, once the caller may read a namespace of it, or with "" all.
func (c *informerCache) readable(ctx context.Context, of key, namespace string) (a access, err error) {
	e := c.entries.get(of)
	if e == nil {
		if layoutOf(c.set.Config()).options.ReaderFailOnMissingInformer {
			return a, &cache.ErrResourceNotCached{GVK: of.gvk}
		}
		if e, err = c.entryFor(of); err != nil {
			return a, err
		}
	}
	if !e.informer.HasSynced() && !run.IsClosed(c.entries.started) {
		return a, &cache.ErrCacheNotStarted{}
	}
	if a, err = c.access(ctx, e); err != nil {
		return a, err
	}
	return a.waitIn(ctx, namespace, c.timeout())
}

// get copies one object out of the store.
func (e access) get(name client.ObjectKey, out client.Object, options []client.GetOption) error {
	if !e.namespaced() {
		name.Namespace = metav1.NamespaceNone
	}
	stored, err := e.find(name)
	if err != nil {
		return err
	}
	if reflect.TypeOf(stored) != reflect.TypeOf(out) {
		return fmt.Errorf("the cache has a %T, and a %T was asked for", stored, out)
	}
	var wanted client.GetOptions
	obj := e.handOut(stored.(client.Object), wanted.ApplyOptions(options).UnsafeDisableDeepCopy)
	reflect.ValueOf(out).Elem().Set(reflect.ValueOf(obj).Elem())
	return nil
}

func (e access) find(name client.ObjectKey) (any, error) {
	storeKey := toolscache.NamespacedNameAsObjectName(name).String()
	if stored, found, _ := e.informer.GetStore().GetByKey(storeKey); found { // Our store gives no errors.
		return stored, nil
	}
	switch found := e.lookup(storeKey); {
	case found.Stored:
		return found.Item.Object, nil
	case found.Unknown == sharedinformer.Known, found.Unknown == sharedinformer.NotInstalled:
		// controller-runtime gives the kind in place of the resource.
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: e.gvk.Group, Resource: e.gvk.Kind}, name.Name)
	default:
		return nil, e.outOfScope("get", name.String(), found)
	}
}

// handOut returns a copy of a stored object that says its kind, unless copies are turned off.
func (e *entry) handOut(stored client.Object, uncopied *bool) runtime.Object {
	if config.Value(uncopied) || (!layoutOf(e.set.Config()).alwaysCopies && config.Value(e.configFor(stored.GetNamespace()).UnsafeDisableDeepCopy)) {
		return stored
	}
	obj := stored.DeepCopyObject()
	obj.GetObjectKind().SetGroupVersionKind(e.gvk)
	return obj
}

// list copies the objects that match out of the store.
func (e access) list(out client.ObjectList, wanted client.ListOptions) error {
	if wanted.Continue != "" {
		return errors.New("continue list option is not supported by the cache") // Programs match controller-runtime's text.
	}
	candidates, err := e.candidates(&wanted)
	if err != nil {
		return err
	}

	items := make([]runtime.Object, 0, len(candidates))
	for _, candidate := range candidates {
		stored, ok := candidate.(client.Object)
		if !ok {
			return fmt.Errorf("the cache has a %T, which is not an API object", candidate)
		}
		if wanted.LabelSelector != nil && !wanted.LabelSelector.Matches(labels.Set(stored.GetLabels())) {
			continue
		}
		items = append(items, e.handOut(stored, wanted.UnsafeDisableDeepCopy))
		if int64(len(items)) == wanted.Limit {
			break
		}
	}
	if err := meta.SetList(out, items); err != nil {
		return err
	}
	out.SetContinue("continue-not-supported") // This is controller-runtime's, which makes a pager fail.
	return nil
}

// candidates returns the stored objects in the namespace that match the field selector. Some
// that do not match the label selector may be among them.
func (e access) candidates(wanted *client.ListOptions) (found []any, err error) {
	read := func() {
		objects, pending := e.pendingObjects()
		switch store := e.shown().GetIndexer(); {
		case pending && wanted.FieldSelector == nil:
			found = objects
		case pending:
			if store, err = e.indexed(objects); err == nil {
				found, err = byFields(store, wanted.Namespace, wanted.FieldSelector)
			}
		case wanted.FieldSelector != nil:
			found, err = byFields(store, wanted.Namespace, wanted.FieldSelector)
		case wanted.LabelSelector != nil:
			found = e.informer.Candidates(wanted.Namespace, unwrapSelector(wanted.LabelSelector))
		case wanted.Namespace != metav1.NamespaceAll:
			found, err = store.ByIndex(toolscache.NamespaceIndex, wanted.Namespace)
		default:
			found = store.List()
		}
	}
	if wanted.Namespace == metav1.NamespaceAll {
		read()
		return found, err
	}
	// A reload may add or drop the namespace at any moment, and an empty list would then be a lie.
	if err := e.checkListable(wanted.Namespace); err != nil {
		return nil, err
	}
	if read(); len(found) == 0 {
		return nil, cmp.Or(e.checkListable(wanted.Namespace), err)
	}
	return found, err
}

// checkListable returns an error unless the store shows a namespace. A kind that is not installed has no objects.
func (e access) checkListable(namespace string) error {
	switch found := e.lookup(namespace + "/"); found.Unknown {
	case sharedinformer.Known, sharedinformer.KeyLeftOut, sharedinformer.NotInstalled:
		return nil
	default:
		return e.outOfScope("list", namespace, found)
	}
}

// unwrapSelector takes a selector out of the option that stands in for it, so that an index can serve it.
func unwrapSelector(selector labels.Selector) labels.Selector {
	if option, ok := selector.(client.MatchingLabelsSelector); ok {
		return option.Selector
	}
	return selector
}
