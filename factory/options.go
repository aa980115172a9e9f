package factory

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/scheme"
)

// Option configures a factory, when it is built or in [Lifecycle.Reload]. A
// generated package calls it SharedInformerOption, and adds WithClient and
// informer-gen's options to those here. Of two that set the same thing, the later
// wins.
//
// A factory built with a bad option makes no request, and its waits and status
// give the error.
type Option func(*config.Config)

// For applies options to one kind only: that of obj's Go type or, in a dynamic
// factory, of a [Resource]. What they set outranks what the factory sets, in later
// reloads too.
func For(obj runtime.Object, options ...Option) Option {
	options = slices.Clone(options)
	return func(c *config.Config) {
		kind, err := c.KindOf(obj)
		if err != nil {
			c.Misfit("For", err)
		} else if c.ForAll("For") {
			config.ApplyTo(c, kind, options)
		}
	}
}

// Resource names a kind of a dynamic or metadata factory to [For] and
// [Lifecycle.Remove].
func Resource(resource schema.GroupVersionResource) runtime.Object { return config.Resource(resource) }

// WithNamespaces confines namespaced kinds to some namespaces, each with a watch
// of its own, so the client needs roles in those only. Cluster-scoped kinds ignore
// it. An empty list is an error.
func WithNamespaces(namespaces ...string) Option {
	namespaces = slices.Clone(namespaces)
	return func(c *config.Config) { c.SetNamespaces(namespaces) }
}

// WithOptionalNamespaces takes the place of [WithNamespaces] where each namespace stands alone,
// as tenants do. The list may be empty, and then nothing is read.
//
// A namespace for which the server answers 403 holds up no sync, wait, reload or readiness, and
// reaches no error handler. It keeps what it had cached, and its stream's status has the cure.
// It is tried again with the usual back-off, outside the client's rate limiter, and attaches
// within a minute of being granted, or at once in [Lifecycle.WaitForFresh].
func WithOptionalNamespaces(namespaces ...string) Option {
	namespaces = slices.Clone(namespaces)
	return func(c *config.Config) { c.SetOptionalNamespaces(namespaces) }
}

// WithResync sets the default resync period, in place of the one passed to the
// constructor. Zero means no resync.
func WithResync(period time.Duration) Option {
	return func(c *config.Config) {
		refuseNegative(c, "WithResync", period)
		c.Resync = new(period)
	}
}

func refuseNegative[N int | time.Duration](c *config.Config, option string, value N) {
	if value < 0 {
		c.Refuse(option, fmt.Errorf("%v is negative", value))
	}
}

// WithScheme makes the factory resolve kinds, parameters and errors through
// registry, in place of a private one that holds the factory's own types. An
// informer whose kind the registry lacks at Start does not run, and the waits
// name the kind.
func WithScheme(registry *scheme.Registry) Option {
	return func(c *config.Config) {
		if registry == nil {
			c.Refuse("WithScheme", errors.New("the registry is nil"))
		}
		c.Registry = registry
	}
}

// Optional says that a kind may not be installed. While the server answers 404 it
// counts as synced and ready, and its lister keeps what it has. It attaches within
// 10 seconds of being installed, or at once in [Lifecycle.WaitForFresh].
func Optional() Option {
	return func(c *config.Config) { c.Optional = new(true) }
}

// Relist makes a reload read every object again, trusting no version. That is the
// cure for a restore of etcd that the informers could not see.
func Relist() Option {
	return func(c *config.Config) { c.Relists++ }
}

// DropManagedFields sets whether metadata.managedFields is left out of objects,
// before any transform.
func DropManagedFields(drop bool) Option {
	return func(c *config.Config) { c.DropManagedFields = new(drop) }
}

// SetAsideBadObjects sets whether an informer goes on past an object that it
// cannot decode, transform or index, rather than failing as client-go's does. The object
// is reported in [InformerStatus.SetAside]. Its last good version, if there is
// one, stays in the store until it is repaired or deleted.
func SetAsideBadObjects(setAside bool) Option {
	return func(c *config.Config) { c.SetAside = new(setAside) }
}

// WithBacklog sets how many updates may wait for one handler before further
// updates to the same object merge. Zero means the default, 4,096, and
// informer.Unbounded means that they never merge.
func WithBacklog(updates int) Option {
	return func(c *config.Config) { c.Backlog = new(updates) }
}

// WithBackoff sets the delay after an error reply: first, doubling up to longest,
// plus up to as much again at random. longest also caps the delay while the server
// cannot be reached. The defaults are client-go's, 0.8 and 30 seconds.
func WithBackoff(first, longest time.Duration) Option {
	return func(c *config.Config) {
		if first < time.Millisecond || longest < first || longest > 24*time.Hour {
			c.Refuse("WithBackoff", fmt.Errorf("got %v and %v, want 1ms <= first <= longest <= 24h", first, longest))
		}
		c.Backoff = &config.Backoff{First: first, Max: longest}
	}
}

// WithMaxConcurrentLists caps how many lists the factory's informers have in
// progress at once. Zero, the default, is no cap.
func WithMaxConcurrentLists(lists int) Option {
	return func(c *config.Config) {
		refuseNegative(c, "WithMaxConcurrentLists", lists)
		if c.Lists = nil; c.ForAll("WithMaxConcurrentLists") && lists > 0 {
			c.Lists = listwatch.NewListLimit(lists)
		}
	}
}

// WithReadinessGrace sets how long a watch may be down, or a freshness proof fail, before the factory is no
// longer ready. The default is 30 seconds.
func WithReadinessGrace(grace time.Duration) Option {
	return func(c *config.Config) {
		refuseNegative(c, "WithReadinessGrace", grace)
		if c.ForAll("WithReadinessGrace") {
			c.ReadinessGrace = new(grace)
		}
	}
}
