package controllerruntime

import (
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
var ErrOutOfScope = errors.New("out of the cache's scope")

// outOfScope takes the verb and the subject of the read.
func (e *entry) outOfScope(verb, subject string, why error) error {
	// why is not wrapped, since a caller that tests for a status means that of its own request.
	switch {
	case errors.Is(why, sharedinformer.ErrNeverRead):
		// Programs match controller-runtime's text, which ends at the colon before the kind.
		return fmt.Errorf("unable to %s: %s because of unknown namespace for the cache: the %s is %w", verb, subject, e.gvk.Kind, ErrOutOfScope)
	case errors.Is(why, sharedinformer.ErrLeftOut):
		return reconcile.TerminalError(fmt.Errorf("unable to %s %s %s, which is %w: %s", verb, e.gvk.Kind, subject, ErrOutOfScope, why.Error()))
	default:
		return fmt.Errorf("unable to %s %s %s, which is %w for now: %s", verb, e.gvk.Kind, subject, ErrOutOfScope, why.Error())
	}
}

// readable returns the entry for a key, once the caller may read it.
func (c *informerCache) readable(ctx context.Context, of key) (a access, err error) {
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
	return a, a.wait(ctx, c.timeout())
}

// Get implements client.Reader.
func (c *informerCache) Get(ctx context.Context, name client.ObjectKey, out client.Object, options ...client.GetOption) error {
	of, err := c.kinds.keyOf(out)
	if err != nil {
		return err
	}
	e, err := c.readable(ctx, of)
	if err != nil {
		return err
	}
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

func (e *entry) find(name client.ObjectKey) (any, error) {
	storeKey := toolscache.NamespacedNameAsObjectName(name).String()
	if stored, found, _ := e.informer.GetStore().GetByKey(storeKey); found { // Our store gives no errors.
		return stored, nil
	}
	switch stored, why := e.informer.Find(storeKey); {
	case why != nil:
		return nil, e.outOfScope("get", name.String(), why)
	case stored == nil:
		// controller-runtime gives the kind in place of the resource.
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: e.gvk.Group, Resource: e.gvk.Kind}, name.Name)
	default:
		return stored, nil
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

// List implements client.Reader.
func (c *informerCache) List(ctx context.Context, out client.ObjectList, options ...client.ListOption) error {
	of, err := c.kinds.keyOfItems(out)
	if err != nil {
		return err
	}
	e, err := c.readable(ctx, of)
	if err != nil {
		return err
	}
	var wanted client.ListOptions
	if wanted.ApplyOptions(options).Continue != "" {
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
		switch store := e.shown().GetIndexer(); {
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
	why := e.informer.Reads(wanted.Namespace)
	if why == nil {
		if read(); len(found) == 0 {
			why = e.informer.Reads(wanted.Namespace)
		}
	}
	if why != nil {
		return nil, e.outOfScope("list", wanted.Namespace, why)
	}
	return found, err
}

// unwrapSelector takes a selector out of the option that stands in for it, so that an index can serve it.
func unwrapSelector(selector labels.Selector) labels.Selector {
	if option, ok := selector.(client.MatchingLabelsSelector); ok {
		return option.Selector
	}
	return selector
}
