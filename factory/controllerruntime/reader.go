package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/compact"
)

// ErrOutOfScope is wrapped by the error of a read for which the cache cannot answer. The object may well
// exist, so that error is not a NotFound.
//
// If a reload, a filter or a shard has taken the object out, the error is terminal: a reconciler that
// returns it is not retried. If its namespace was never read, or is refused for now, it is retried.
//
// It is the same error as informer.ErrOutOfScope.
var ErrOutOfScope = sharedinformer.ErrOutOfScope

// errNotFound gives the kind in place of the resource, as controller-runtime does.
func (e *entry) errNotFound(name client.ObjectKey) error {
	return apierrors.NewNotFound(schema.GroupResource{Group: e.gvk.Group, Resource: e.gvk.Kind}, name.Name)
}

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
	var wanted client.GetOptions
	copier := e.newCopier(wanted.ApplyOptions(options).UnsafeDisableDeepCopy)
	stored, err := e.find(name)
	if err != nil {
		return err
	}
	return copier.setObject(out, stored)
}

// atRest returns the store, with the caller's indexes.
func (e access) atRest() store.AtRest { return store.AtRestOf(e.shown().GetIndexer()) }

// find returns an object as the store holds it.
func (e access) find(name client.ObjectKey) (any, error) {
	storeKey := toolscache.NamespacedNameAsObjectName(name).String()
	if stored, found := e.atRest().Get(storeKey); found {
		return stored, nil
	}
	switch found := e.lookup(storeKey); {
	case found.Stored:
		return found.Item.Object, nil
	case found.Unknown == sharedinformer.Known, found.Unknown == sharedinformer.NotInstalled:
		return nil, e.errNotFound(name)
	default:
		return nil, e.outOfScope("get", name.String(), found)
	}
}

// list copies the objects that match out of the store.
func (e access) list(out client.ObjectList, wanted client.ListOptions) error {
	if wanted.Continue != "" {
		return errors.New("continue list option is not supported by the cache") // Programs match controller-runtime's text.
	}
	copier := e.newCopier(wanted.UnsafeDisableDeepCopy)
	candidates, err := e.candidates(&wanted)
	if err != nil {
		return err
	}

	matches, selector := candidates[:0], unwrapSelector(wanted.LabelSelector)
	for _, stored := range candidates {
		switch stored.(type) {
		case *compact.Object, client.Object:
		default:
			return fmt.Errorf("the cache has a %T, which is not an API object", stored)
		}
		if selector != nil && !selector.Matches(labelsOf(stored, selector)) {
			continue
		}
		if matches = append(matches, stored); int64(len(matches)) == wanted.Limit {
			break
		}
	}
	if err := copier.setItems(out, matches); err != nil {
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
		switch {
		case pending && wanted.FieldSelector == nil:
			found = objects
		case pending:
			found, err = e.pendingByFields(objects, wanted)
		case wanted.FieldSelector != nil:
			found, err = byFields(e.atRest(), wanted.Namespace, wanted.FieldSelector)
		case wanted.LabelSelector != nil:
			found = e.atRest().Candidates(wanted.Namespace, unwrapSelector(wanted.LabelSelector))
		case wanted.Namespace != metav1.NamespaceAll:
			found, err = e.atRest().ByIndexes([]store.IndexTerm{{Index: toolscache.NamespaceIndex, Value: wanted.Namespace}})
		default:
			found = e.atRest().Candidates(metav1.NamespaceAll, labels.Everything())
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
