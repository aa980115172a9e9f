package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime/internal/ondemand"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/scheme"
)

// OnDemand makes the cache hold only those objects of a kind that the program reads, in every representation.
//
// The kind is never listed whole. The first Get of a name opens a watch of that one name, for which a role that
// has "list" and "watch" with resourceNames is enough. Later reads make no request, and the kind's handlers
// hear when that object comes, changes or goes. A List is refused.
//
// If the kind has a label or field selector, what matches is cached, and listed, as usual. A Get that
// misses then asks the server, and watches the name if there is such an object.
//
// A watch that nobody has read for two of the kind's sync periods ends. If the kind has handlers, it stays until
// more than 4,000 names are watched, or 1,000 if it has no object, and they get no delete when it ends.
// At most 5,000 names of a kind are watched, and a Get of another fails.
//
// A reload can add the option only for a kind that the cache does not hold yet.
func OnDemand(kind client.Object) factory.Option {
	return func(c *config.Config) {
		const name = "OnDemand"
		previous, ours := c.Cache.(*layout)
		if !ours {
			c.Misfit(name, errOtherFactory)
			return
		}
		of, err := c.KindOf(kind)
		if err != nil {
			c.Refuse(name, err)
			return
		}
		if c.ForAll(name) {
			next := *previous
			next.onDemand = previous.onDemand.Clone().Insert(of.GVK)
			c.Cache = &next
		}
	}
}

// roomForUnread leaves a fifth of the limit for new names. Names that have no object get less, since a program
// whose objects come and go would otherwise pile them up.
var roomForUnread = ondemand.Room{Existing: ondemand.MaxNames * 4 / 5, Absent: ondemand.MaxNames / 5}

// demandedKinds is what a cache's entries that are read on demand have in common.
type demandedKinds struct {
	mu sync.Mutex
	// paced is the connection for their watches, or nil until there is such an entry.
	paced *connection
	names map[schema.GroupVersionKind]*ondemand.Names
}

func (d *demandedKinds) of(gvk schema.GroupVersionKind, c *connection) (*ondemand.Names, *connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.paced == nil {
		d.paced, d.names = new(*c), map[schema.GroupVersionKind]*ondemand.Names{}
		d.paced.httpClient = ondemand.Paced(c.httpClient)
	}
	if d.names[gvk] == nil {
		d.names[gvk] = ondemand.NewNames()
	}
	return d.names[gvk], d.paced
}

// forget drops the names of the kinds for which unwanted is true.
func (d *demandedKinds) forget(unwanted func(schema.GroupVersionKind) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.names, func(gvk schema.GroupVersionKind, _ *ondemand.Names) bool { return unwanted(gvk) })
}

// sourcesOf returns where an entry's objects come from. It is called as the entry's informer is built.
func (c *informerCache) sourcesOf(e *entry, registry *scheme.Registry) sharedinformer.SourceFactory {
	whole := e.sources(c.connection, registry)
	if !layoutOf(c.set.Config()).onDemand.Has(e.gvk) {
		return whole
	}
	names, paced := c.entries.demanded.of(e.gvk, c.connection)
	e.onDemand = ondemand.NewSources(ondemand.Config{
		Names: names, BySelector: whole, ByName: e.sources(paced, registry),
		Informer:     func() *sharedinformer.Informer { return e.informer },
		Lifetime:     func(namespace string) time.Duration { return 2 * e.syncPeriod(namespace) },
		HasHandlers:  e.kindHasHandlers,
		Room:         roomForUnread,
		OnOtherScope: func() { e.scope.doubted.Store(true) },
	})
	return e.onDemand
}

func (e *entry) syncPeriod(namespace string) time.Duration {
	if c := e.set.Config(); e.hasFactoryResync(c) {
		return *c.For(e.inFactory().Kind).Resync
	}
	return *e.configFor(namespace).SyncPeriod
}

// shapeOnDemand has the last word on the spec of a kind that is in OnDemand.
func (e *entry) shapeOnDemand(c *config.Config, spec *sharedinformer.Spec) error {
	switch {
	case !layoutOf(c).onDemand.Has(e.gvk):
		return nil
	case e.onDemand == nil:
		return errors.New("bad option OnDemand: the cache holds all of this kind already: pass the option to NewManager, or before the kind's first use")
	}
	ondemand.Mark(spec.Scope)
	return nil
}

// getOnDemand is getCaughtUp, once the store can answer for the name.
func (a access) getOnDemand(ctx context.Context, name client.ObjectKey, out client.Object, options []client.GetOption) (err error) {
	// Between the two steps, a reload may take the object out, or another reader may open a watch that has no answer yet.
	const tries = 8
	for range tries {
		if err = a.demand(ctx, name); err != nil {
			return err
		}
		if err = a.getCaughtUp(ctx, name, out, options); !errors.Is(err, ErrOutOfScope) {
			return err
		}
	}
	return err
}

// demand returns once the store can answer for a name of a kind that is read on demand.
func (a access) demand(ctx context.Context, name client.ObjectKey) error {
	if !a.canBeStored(name) {
		if a.informer.LoopOf(name.Namespace).Loop == nil {
			return nil // The read says that the namespace is out of scope.
		}
		return a.errNotFound(name)
	}
	err := a.onDemand.Await(ctx, toolscache.NamespacedNameAsObjectName(name), a.lookup)
	switch unanswered, cutShort := errors.AsType[*ondemand.Unanswered](err); {
	case err == nil:
		return nil
	case cutShort:
		return a.errTimeout(unanswered.Cause, unanswered.Failure)
	case errors.Is(err, ondemand.ErrTooMany):
		return fmt.Errorf("unable to get %s %s: OnDemand watches %d names of that kind already, which is its limit: "+
			"cache them with a selector, or shorten the kind's SyncPeriod so that unread watches end sooner", a.gvk.Kind, name, ondemand.MaxNames)
	case apierrors.IsNotFound(err):
		return a.errNoKind(err)
	default:
		return fmt.Errorf("unable to get %s on demand: %w", a.gvk.Kind, err)
	}
}

// canBeStored is false for a name that no object has. A watch of it would be refused, or would select other objects.
func (e *entry) canBeStored(name client.ObjectKey) bool {
	return name.Name != "" && len(rest.IsValidPathSegmentName(name.Name)) == 0 &&
		(!e.namespaced() || (name.Namespace != "" && len(name.Namespace) <= validation.DNS1123LabelMaxLength && len(rest.IsValidPathSegmentName(name.Namespace)) == 0))
}

// listSelected is list for a kind that is read on demand. It leaves out the objects that are stored only
// because they were read, so that the result does not depend on what has been.
func (a access) listSelected(out client.ObjectList, wanted client.ListOptions) error {
	if !a.onDemand.CanList(wanted.Namespace) {
		return fmt.Errorf("unable to list %s: the kind is in OnDemand, so the cache has only the objects that have been read: "+
			"get them by name, list them with the manager's GetAPIReader, or give the kind a selector", a.gvk.Kind)
	}
	limit := wanted.Limit
	wanted.Limit = 0
	if err := a.list(out, wanted); err != nil {
		return err
	}
	items, err := meta.ExtractList(out)
	if err != nil {
		return err
	}
	count := len(items)
	items = slices.DeleteFunc(items, func(item runtime.Object) bool {
		obj, ok := item.(metav1.Object)
		return ok && a.onDemand.IsOnlyByName(obj)
	})
	if limit > 0 && int64(len(items)) > limit {
		items = items[:limit]
	}
	if len(items) == count {
		return nil
	}
	return meta.SetList(out, items)
}
