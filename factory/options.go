package factory

import (
	"time"

	"github.com/safeinformer/safeinformer/factory/internal/core"
	"github.com/safeinformer/safeinformer/scheme"
)

// Option configures a factory. A generated package calls it
// SharedInformerOption, and adds informer-gen's options to those here. Of two
// that set the same thing, the later wins.
//
// A factory with a bad option makes no request, and its waits return the error.
type Option func(*core.Config)

// WithResync sets the default resync period, in place of the one passed to the
// constructor. Zero means no resync.
func WithResync(period time.Duration) Option {
	return func(c *core.Config) {
		if period < 0 {
			c.Refuse("WithResync", "the period "+period.String()+" is negative")
		}
		c.Resync = period
	}
}

// WithScheme makes the factory resolve kinds, parameters and errors through
// registry, in place of a private one that holds the factory's own types. An
// informer whose kind the registry lacks at Start does not run, and the waits
// name the kind.
func WithScheme(registry *scheme.Registry) Option {
	return func(c *core.Config) {
		if registry == nil {
			c.Refuse("WithScheme", "the registry is nil")
		}
		c.Registry = registry
	}
}

// WithBacklog sets how many updates may wait for one handler before further
// updates to the same object merge. Zero means the default, 4,096, and
// informer.Unbounded means that they never merge.
func WithBacklog(updates int) Option {
	return func(c *core.Config) { c.Backlog = updates }
}
