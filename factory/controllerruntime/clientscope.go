package controllerruntime

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// recheckScopeAfter is the least time between two requests to discovery about one kind of one client.
const recheckScopeAfter = time.Second

// innerClient is a client of controller-runtime's. It keeps the first mapping of each kind for good, so it
// is passed over for a kind whose CRD has been made again with the other scope.
type innerClient struct {
	client.Client
	mapper *notingMapper
}

// notingMapper notes the first mapping that it gives for each kind.
type notingMapper struct {
	meta.RESTMapper
	// first has a *firstMapping for each schema.GroupVersionKind.
	first sync.Map
	// anyOutdated says that one of them is.
	anyOutdated atomic.Bool
}

type firstMapping struct {
	*meta.RESTMapping
	outdated atomic.Bool
	// checked is when discovery was last asked about it, or nil.
	checked atomic.Pointer[time.Time]
}

func (m *notingMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	mapping, err := m.RESTMapper.RESTMapping(kind, versions...)
	if err == nil && mayBeCustom(mapping.GroupVersionKind) {
		m.first.LoadOrStore(mapping.GroupVersionKind, &firstMapping{RESTMapping: mapping})
	}
	return mapping, err
}

// mappingOf returns the one that the client has for an object or a list, or nil.
func (c innerClient) mappingOf(kinds *kinds, obj runtime.Object) *firstMapping {
	gvk, err := kinds.gvkOf(obj)
	if err != nil {
		return nil
	}
	if meta.IsListType(obj) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	first, _ := c.mapper.first.Load(gvk)
	mapping, _ := first.(*firstMapping)
	return mapping
}

// isOutdatedFor reports whether the client takes an object's kind to have a scope that it no longer has.
func (c innerClient) isOutdatedFor(kinds *kinds, obj runtime.Object) bool {
	if !c.mapper.anyOutdated.Load() {
		return false
	}
	mapping := c.mappingOf(kinds, obj)
	return mapping != nil && mapping.outdated.Load()
}

// suggestsOtherScope reports whether a request failed for its path, which means that it had no effect.
func suggestsOtherScope(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return strings.Contains(err.Error(), "an empty namespace may not be set") // client-go's error has no type.
	}
	details := status.Status().Details
	return apierrors.IsNotFound(err) && (apierrors.IsUnexpectedServerError(err) || details == nil || details.Name == "")
}

// hasListedOtherScope reports whether obj is a list of objects in namespaces, of a kind that the client takes for
// cluster-scoped. It has then ignored the namespace that was asked for.
func (c innerClient) hasListedOtherScope(kinds *kinds, obj runtime.Object) bool {
	list, isList := obj.(client.ObjectList)
	if !isList || !meta.IsListType(list) { // One unstructured object has a list's methods too.
		return false
	}
	mapping := c.mappingOf(kinds, list)
	return mapping != nil && mapping.Scope.Name() == meta.RESTScopeNameRoot && startsInNamespace(list)
}

// findsOtherScope reports whether a call went wrong because the kind's scope has changed, and a new client would know that.
func (c *isolatedClient) findsOtherScope(ctx context.Context, used innerClient, obj runtime.Object, err error) bool {
	if (err == nil && !used.hasListedOtherScope(c.kinds, obj)) || (err != nil && !suggestsOtherScope(err)) {
		return false
	}
	first := used.mappingOf(c.kinds, obj)
	if first == nil {
		return false
	}
	gvk := first.GroupVersionKind
	mapperDiffers := func() bool {
		now, err := c.options.Mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
		return err == nil && now.Scope.Name() != first.Scope.Name()
	}
	if last := first.checked.Load(); last == nil || time.Since(*last) >= recheckScopeAfter {
		server := &connection{config: c.config, httpClient: c.options.HTTPClient}
		namespaced, err := server.isNamespaced(ctx, gvk, first.Resource.Resource)
		if err != nil || namespaced == (first.Scope.Name() == meta.RESTScopeNameNamespace) {
			first.checked.Store(new(time.Now()))
			return false
		}
		if !mapperDiffers() {
			refreshMapper(c.options.Mapper, gvk)
		}
		if mapperDiffers() {
			first.outdated.Store(true)
			used.mapper.anyOutdated.Store(true)
		} else { // The program's own mapper cannot be told.
			first.checked.Store(new(time.Now()))
		}
	}
	return first.outdated.Load()
}
