package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/source"
)

// A CRD can be deleted and made again with the other scope, and a REST mapper never notices. The cache
// notices by its objects, whose keys have the other shape, and then asks discovery.

// kindScope is what an entry has learned of its kind's scope since the mapper was asked.
type kindScope struct {
	// namespaced is nil unless the scope has changed.
	namespaced atomic.Pointer[bool]
	// doubted says that the watch of a name has had an answer that fits the other scope.
	doubted atomic.Bool
}

// namespaced is true until the kind is known to be cluster-scoped.
func (e *entry) namespaced() bool {
	if changed := e.scope.namespaced.Load(); changed != nil {
		return *changed
	}
	if e.mapping != nil {
		return e.mapping.Scope.Name() != meta.RESTScopeNameRoot
	}
	found := e.late.Found()
	return found == nil || found.Namespaced
}

// reshape is shape, with what the entry has learned since it was built.
func (e *entry) reshape(c *config.Config, spec *sharedinformer.Spec) error {
	if config.Value(e.scope.namespaced.Load()) {
		// The factory gives no namespaces to an informer that was built for a cluster-scoped kind.
		settings, target := c.For(e.inFactory().Kind), spec.Scope.For(metav1.NamespaceAll)
		spec.Scope, target.Optional = watchset.Scope{}, config.Value(settings.OptionalNamespaces)
		for _, namespace := range config.OrNoNamespace(*settings.Namespaces) {
			spec.Scope[namespace] = target
		}
	}
	if err := e.shape(c, spec); err != nil {
		return err
	}
	return e.shapeOnDemand(c, spec)
}

// mayBeCustom is false for the groups that no CRD can be in.
func mayBeCustom(gvk schema.GroupVersionKind) bool { return strings.Contains(gvk.Group, ".") }

// missSuggestsOtherScope reports whether a read that took the kind for namespaced, or not, may have failed because of that.
func (a access) missSuggestsOtherScope(name client.ObjectKey, namespaced bool) bool {
	switch {
	case !mayBeCustom(a.gvk):
		return false
	case a.scope.doubted.Load(), a.onDemand != nil && namespaced && name.Namespace == "":
		return true
	case name.Namespace == "":
		return false
	case namespaced:
		return a.informer.Lookup(name.Name).Stored
	default:
		// The informer may have gone back to its namespaces, for an object in none of them.
		found, all := a.informer.Lookup(name.String()), a.informer.LoopOf(metav1.NamespaceAll)
		return found.Stored || found.Unknown == sharedinformer.Known && all.Loop == nil && run.IsClosed(all.Stored)
	}
}

// listSuggestsOtherScope reports whether the list of a kind that was taken for cluster-scoped has an object in a namespace.
func (a access) listSuggestsOtherScope(list client.ObjectList, namespaced bool) bool {
	return !namespaced && mayBeCustom(a.gvk) && startsInNamespace(list)
}

// startsInNamespace reports whether a list's first item has a namespace.
func startsInNamespace(list client.ObjectList) (has bool) {
	_ = meta.EachListItem(list, func(item runtime.Object) error { // The only error is the one that ends it.
		obj, ok := item.(metav1.Object)
		has = ok && obj.GetNamespace() != ""
		return errFirstItemWillDo
	})
	return has
}

var errFirstItemWillDo = errors.New("the first item will do")

// followScope asks discovery whether a kind still has the scope that a read took it to have. If not, it gives the
// kind's entries the other one, and returns true.
func (c *informerCache) followScope(ctx context.Context, e *entry, wasNamespaced bool) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(c.withLogger(ctx), c.timeout())
	defer cancel()
	failed := func(err error) (bool, error) {
		// The cause is not wrapped, since a caller that tests for a status means that of its own request.
		return false, fmt.Errorf("unable to read %s, whose CRD seems to have been made again with another scope: %s", e.gvk.Kind, err.Error())
	}
	if !c.rescoping.Take(ctx) {
		return failed(context.Cause(ctx))
	}
	defer c.rescoping.Release()
	if e.namespaced() != wasNamespaced {
		return true, nil
	}
	resource, known := e.resource()
	if !known {
		return false, nil
	}
	namespaced, err := c.isNamespaced(ctx, e.gvk, resource)
	if err != nil && !apierrors.IsNotFound(err) {
		return failed(err)
	}
	if e.scope.doubted.Store(false); err != nil || namespaced == wasNamespaced {
		return false, nil
	}

	c.setScope(e.gvk.GroupKind(), namespaced)
	if namespaced || e.onDemand != nil { // Otherwise the informer has changed its streams, at the 404 of a namespace.
		if err := c.set.Reload(ctx); err != nil {
			c.setScope(e.gvk.GroupKind(), wasNamespaced)
			return failed(err)
		}
	}
	refreshMapper(c.mapper, e.gvk)
	e.logger.Info("A kind's CRD has been made again with another scope", "kind", e.gvk.GroupKind().String(), "namespaced", namespaced)
	return true, nil
}

func (c *informerCache) setScope(kind schema.GroupKind, namespaced bool) {
	for _, e := range c.entries.list() {
		if e.gvk.GroupKind() == kind {
			e.scope.namespaced.Store(&namespaced)
		}
	}
}

// resource returns false for an optional kind that has never been installed.
func (e *entry) resource() (plural string, known bool) {
	if e.mapping != nil {
		return e.mapping.Resource.Resource, true
	}
	found := e.late.Found()
	return config.Value(found).Name, found != nil
}

// isNamespaced asks discovery, outside the rate limiter. A kind that is not installed gives a 404.
func (c *connection) isNamespaced(ctx context.Context, gvk schema.GroupVersionKind, resource string) (bool, error) {
	src, err := c.source(key{gvk, config.Metadata}, resource, metav1.NamespaceDefault, source.TypedClientOptions{})
	if err != nil {
		return false, err
	}
	clusterScoped, err := source.IsClusterScoped(ctx, src)
	return !clusterScoped, err
}

// refreshMapper makes a mapper ask discovery again about the group and version of a kind. controller-runtime's
// has no Reset, and does that when it is asked for a kind that it does not know. A test pins this.
func refreshMapper(mapper meta.RESTMapper, gvk schema.GroupVersionKind) {
	meta.MaybeResetRESTMapper(mapper)
	_, _ = mapper.RESTMapping(schema.GroupKind{Group: gvk.Group, Kind: "-"}, gvk.Version) // No kind has that name.
}
