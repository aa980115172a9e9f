package controllerruntime

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/safeinformer/safeinformer/factory/controllerruntime/internal/ondemand"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/informerset"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/source"
	"github.com/safeinformer/safeinformer/scheme"
)

// entry is one of a cache's informers, with what the cache's options mean for it.
type entry struct {
	key
	set     *informerset.Set
	example runtime.Object
	// One of mapping and late is nil. late is for an optional kind that the mapper did not know.
	mapping *meta.RESTMapping
	late    *source.LateResource
	// jitter keeps the resyncs of different kinds apart.
	jitter float64
	// ownWrites, trimmed and logger are the cache's.
	ownWrites *ownWrites
	trimmed   *trimmedKinds
	logger    logr.Logger
	informer  *sharedinformer.Informer
	// firstWait returns when a caller first had to wait for the sync.
	firstWait          func() time.Time
	freshOutsideRounds freshNamespaces
	// watchers counts those who have asked for the informer itself, and have not only read from it:
	// each round that is not over, and the rest of the program as one.
	watchers             atomic.Int32
	watchedOutsideRounds atomic.Bool
	scope                kindScope
	siblings             siblings
	// onDemand is nil unless the kind is in OnDemand.
	onDemand *ondemand.Sources
	// removed ends when the entry is taken out of the cache.
	removed     context.Context
	markRemoved context.CancelFunc
}

// newEntry may ask discovery. It returns an entry that has no informer yet, and a request for one.
func (c *informerCache) newEntry(of key) (*entry, informerset.Request, error) {
	settings := c.set.Config()
	e := &entry{key: of, set: c.set, jitter: 0.9 + rand.Float64()/5, ownWrites: &c.ownWrites, trimmed: &c.trimmed, logger: c.ownLogger(), firstWait: sync.OnceValue(time.Now)}
	e.removed, e.markRemoved = context.WithCancel(context.Background())
	var err error
	if e.example, err = c.kinds.example(of); err != nil {
		return nil, informerset.Request{}, err
	}
	e.mapping, err = c.mapper.RESTMapping(of.gvk.GroupKind(), of.gvk.Version)
	if meta.IsNoMatchError(err) && config.Value(settings.For(of.inFactory().Kind).Optional) {
		e.mapping, e.late, err = nil, &source.LateResource{Kind: of.gvk}, nil
	}
	var registry *scheme.Registry
	if err == nil && of.representation == typed {
		registry, err = c.registryOf(of.gvk, e.example)
	}
	sources := func(any) sharedinformer.SourceFactory { return c.sourcesOf(e, registry) }
	return e, informerset.Request{
		Key: of.inFactory(), Scope: &settings.Settings, Shape: e.reshape,
		Construct: func(client any, resync time.Duration) toolscache.SharedIndexInformer {
			return sharedinformer.New(e.informerConfig(sources(client), resync))
		},
	}, err
}

func (e *entry) informerConfig(sources sharedinformer.SourceFactory, resync time.Duration) sharedinformer.Config {
	c := sharedinformer.Config{Example: e.example, Sources: sources, ClusterScoped: !e.namespaced(), WrapHandler: e.wrapHandler}
	c.ResyncPeriod, c.Indexers = resync, toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}
	c.Encoder = e.newEncoder()
	if e.mapping != nil {
		c.Resource = e.mapping.Resource
	}
	if e.representation == config.Metadata {
		// The server calls these objects PartialObjectMetadata, and handlers need their real kind.
		c.ObjectDescription = "the metadata of " + e.gvk.String()
		c.Complete = func(obj runtime.Object) { obj.GetObjectKind().SetGroupVersionKind(e.gvk) }
	}
	return c
}

func (e *entry) sources(c *connection, registry *scheme.Registry) sharedinformer.SourceFactory {
	return sharedinformer.ConnectByKey(func(stream watchset.Key) (source.Source, error) {
		namespace := stream.Namespace
		if namespace == metav1.NamespaceAll && e.mapping != nil && e.namespaced() {
			namespace = namespaceInSelector(stream.Selection)
		}
		connect := func(resource string) (source.Source, error) {
			return c.source(e.key, resource, namespace, source.TypedClientOptions{
				Registry:          cmp.Or(stream.Objects.Registry, registry),
				DropManagedFields: config.Value(stream.Objects.DropManagedFields),
			})
		}
		if e.late != nil {
			return e.late.Source(connect)
		}
		return connect(e.mapping.Resource.Resource)
	})
}

// namespaceInSelector returns the one that a field selector demands, where a Role will do, or "".
func namespaceInSelector(selection config.Selection) (namespace string) {
	var options metav1.ListOptions
	selection.Impose(&options)
	if selector, err := fields.ParseSelector(options.FieldSelector); err == nil {
		namespace, _ = selector.RequiresExactMatch("metadata.namespace")
	}
	return namespace
}

// configFor returns what applies now to the objects in a namespace.
func (e *entry) configFor(namespace string) cache.Config {
	return layoutOf(e.set.Config()).configFor(e.gvk, e.namespaced(), namespace)
}

// shape gives each of the informer's namespaces its own selectors and transform.
func (e *entry) shape(c *config.Config, spec *sharedinformer.Spec) error {
	l, common, namespaces := layoutOf(c), spec.Scope.For(metav1.NamespaceAll), slices.Collect(maps.Keys(spec.Scope))
	switch own := l.byKind[e.gvk].Namespaces; {
	case !e.namespaced() && own != nil:
		return errNamespacesOfClusterScoped(e.example)
	case !e.namespaced():
		namespaces = []string{metav1.NamespaceAll} // The informer may have been built before that was known.
	case own != nil && c.OnlyFor(e.inFactory().Kind).Namespaces == nil:
		namespaces, common.Optional = namesOrAll(own), false
	}
	if err := cmp.Or(e.ownWrites.check(e.key, len(namespaces)), e.trimmed.note(e.gvk, config.Value(common.Objects.Keep).Fields)); err != nil {
		return err
	}

	spec.Scope, spec.OnError = watchset.Scope{}, l.options.DefaultWatchErrorHandler
	var shortest time.Duration
	for _, namespace := range namespaces {
		settings, target := l.configFor(e.gvk, e.namespaced(), namespace), common
		target.Tweak = tweakOf(settings, common.Tweak)
		target.Selection, _ = config.Select(target.Tweak) // The server answers for a malformed selector.
		target.Selection.Filter = common.Selection.Filter
		if target.Objects.Transform == nil {
			target.Objects.Transform = l.transforms[reflect.ValueOf(settings.Transform)]
		}
		spec.Scope[namespace] = target
		if period := *settings.SyncPeriod; period > 0 && (shortest == 0 || period < shortest) {
			shortest = period
		}
	}
	if !e.hasFactoryResync(c) {
		spec.Resync = e.jittered(shortest)
	}
	return nil
}

// hasFactoryResync reports whether factory.WithResync stands in for the cache's periods.
func (e *entry) hasFactoryResync(c *config.Config) bool {
	return *c.For(e.inFactory().Kind).Resync != resyncByLayout
}

func (e *entry) jittered(period time.Duration) time.Duration {
	return time.Duration(float64(period) * e.jitter)
}

func errNamespacesOfClusterScoped(obj runtime.Object) error {
	return fmt.Errorf("type %T is not namespaced, so its ByObject.Namespaces must be nil", obj)
}

// tweakOf applies a Config, and then the factory's tweak if there is one.
func tweakOf(settings cache.Config, then func(*metav1.ListOptions)) func(*metav1.ListOptions) {
	return func(options *metav1.ListOptions) {
		if settings.LabelSelector != nil {
			options.LabelSelector = settings.LabelSelector.String()
		}
		if settings.FieldSelector != nil {
			options.FieldSelector = settings.FieldSelector.String()
		}
		if wanted := settings.EnableWatchBookmarks; wanted != nil && !*wanted {
			options.AllowWatchBookmarks = false
		}
		if then != nil {
			then(options)
		}
	}
}
