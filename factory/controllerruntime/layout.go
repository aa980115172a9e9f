package controllerruntime

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// defaultSyncPeriod is controller-runtime's.
const defaultSyncPeriod = 10 * time.Hour

var errOtherFactory = errors.New("the factory is not that of a cache from package controllerruntime")

// WithCacheOptions replaces the whole scope of a cache from this package: its namespaces, and the
// selectors, transforms and other settings of each kind and namespace. Options in [factory.For]
// stay, and outrank it. While [factory.FollowNamespaces] runs, the namespaces are left to that, and
// DefaultNamespaces must be empty.
//
// A kind is listed again only where its selectors or its transform have changed. A transform is
// unchanged if it is the same func value. The HTTP client, the scheme, the mapper and the informer's
// constructor cannot change: leave them nil, or as they were.
func WithCacheOptions(options cache.Options) factory.Option {
	options.DefaultNamespaces, options.ByObject = maps.Clone(options.DefaultNamespaces), maps.Clone(options.ByObject)
	for obj, settings := range options.ByObject {
		settings.Namespaces = maps.Clone(settings.Namespaces)
		options.ByObject[obj] = settings
	}
	return func(c *config.Config) {
		const name = "WithCacheOptions"
		previous, ours := c.Cache.(*layout)
		if !ours {
			c.Misfit(name, errOtherFactory)
			return
		}
		if !c.ForAll(name) {
			return
		}
		next, err := previous.replacedBy(options)
		if err != nil {
			c.Refuse(name, err)
			return
		}
		c.Cache, c.Tweak, c.Transform = next, nil, nil
		c.SetDefaultNamespaces(name, slices.Sorted(maps.Keys(options.DefaultNamespaces)))
	}
}

// layout is cache.Options, read as controller-runtime reads them. It never changes.
type layout struct {
	*connection
	options cache.Options
	byKind  map[schema.GroupVersionKind]cache.ByObject
	// transforms has one pointer for each func value, by which a reload knows it again.
	transforms map[reflect.Value]*toolscache.TransformFunc
	// alwaysCopies says that UnsafeDisableDeepCopy is true nowhere.
	alwaysCopies bool
	// onDemand has the kinds that were passed to OnDemand.
	onDemand sets.Set[schema.GroupVersionKind]
}

func layoutOf(c *config.Config) *layout { return c.Cache.(*layout) }

func (l *layout) replacedBy(options cache.Options) (*layout, error) {
	if err := l.accepts(options); err != nil {
		return nil, err
	}
	next := &layout{
		connection: l.connection, options: options, alwaysCopies: true, onDemand: l.onDemand,
		byKind: map[schema.GroupVersionKind]cache.ByObject{}, transforms: map[reflect.Value]*toolscache.TransformFunc{},
	}
	all := append(slices.Collect(maps.Values(options.DefaultNamespaces)), defaultsOf(options))
	for obj, settings := range options.ByObject {
		gvk, err := l.kinds.gvkOf(obj)
		if err != nil {
			return nil, fmt.Errorf("find the kind of the %T in ByObject: %w", obj, err)
		}
		if other, twice := next.byKind[gvk]; twice && !sameScope(other, settings) {
			return nil, fmt.Errorf("ByObject has two entries for %v, with different namespaces or selectors: keep one, which applies to all representations", gvk)
		}
		next.byKind[gvk] = settings
		all = append(slices.AppendSeq(all, maps.Values(settings.Namespaces)), ofKind(settings))
	}
	for _, c := range all {
		next.alwaysCopies = next.alwaysCopies && !config.Value(c.UnsafeDisableDeepCopy)
		if c.Transform != nil {
			// Two reflect.Values of funcs are equal only if they hold the same closure.
			same := reflect.ValueOf(c.Transform)
			next.transforms[same] = cmp.Or(l.transforms[same], &c.Transform)
		}
	}
	return next, nil
}

func sameScope(a, b cache.ByObject) bool {
	sameSelectors := func(a, b cache.Config) bool {
		return fmt.Sprint(a.LabelSelector, ";", a.FieldSelector) == fmt.Sprint(b.LabelSelector, ";", b.FieldSelector)
	}
	return sameSelectors(ofKind(a), ofKind(b)) && maps.EqualFunc(a.Namespaces, b.Namespaces, sameSelectors)
}

// KindOf implements [config.CacheOptions].
func (l *layout) KindOf(obj runtime.Object) (schema.GroupVersionKind, error) {
	if resource, ok := obj.(config.Resource); ok {
		return l.mapper.KindFor(schema.GroupVersionResource(resource))
	}
	return l.kinds.gvkOf(obj)
}

func namesOrAll(namespaces map[string]cache.Config) []string {
	if len(namespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return slices.Sorted(maps.Keys(namespaces))
}

// configFor returns what applies to a kind's objects in a namespace. The precedence is that of
// controller-runtime's code, in which DefaultNamespaces outranks a ByObject that has no Namespaces.
func (l *layout) configFor(gvk schema.GroupVersionKind, namespaced bool, namespace string) cache.Config {
	settings, common := l.byKind[gvk], l.options.DefaultNamespaces
	nearest := func(named map[string]cache.Config) string {
		if _, found := named[namespace]; found {
			return namespace
		}
		return cache.AllNamespaces
	}
	switch own := settings.Namespaces; {
	case namespaced && own == nil:
		return firstSet(common[nearest(common)], ofKind(settings), defaultsOf(l.options))
	case namespaced && len(own) > 0:
		return firstSet(own[nearest(own)], ofKind(settings), common[nearest(own)], defaultsOf(l.options))
	default:
		return firstSet(ofKind(settings), defaultsOf(l.options))
	}
}

// firstSet takes each field from the first of the layers that has it.
func firstSet(layers ...cache.Config) (c cache.Config) {
	for _, layer := range slices.Backward(layers) {
		if layer.LabelSelector != nil {
			c.LabelSelector = layer.LabelSelector
		}
		if layer.FieldSelector != nil {
			c.FieldSelector = layer.FieldSelector
		}
		if layer.Transform != nil {
			c.Transform = layer.Transform
		}
		c.UnsafeDisableDeepCopy = cmp.Or(layer.UnsafeDisableDeepCopy, c.UnsafeDisableDeepCopy)
		c.EnableWatchBookmarks = cmp.Or(layer.EnableWatchBookmarks, c.EnableWatchBookmarks)
		c.SyncPeriod = cmp.Or(layer.SyncPeriod, c.SyncPeriod)
	}
	return c
}

func ofKind(s cache.ByObject) cache.Config {
	return cache.Config{
		LabelSelector: s.Label, FieldSelector: s.Field, Transform: s.Transform,
		UnsafeDisableDeepCopy: s.UnsafeDisableDeepCopy, EnableWatchBookmarks: s.EnableWatchBookmarks, SyncPeriod: s.SyncPeriod,
	}
}

func defaultsOf(o cache.Options) cache.Config {
	return cache.Config{
		LabelSelector: o.DefaultLabelSelector, FieldSelector: o.DefaultFieldSelector, Transform: o.DefaultTransform,
		UnsafeDisableDeepCopy: o.DefaultUnsafeDisableDeepCopy, EnableWatchBookmarks: o.DefaultEnableWatchBookmarks,
		SyncPeriod: cmp.Or(o.SyncPeriod, new(defaultSyncPeriod)),
	}
}
