package core

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/shared"
	"github.com/safeinformer/safeinformer/factory/internal/stock"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// entry is the informer for one kind.
type entry struct {
	Request
	// built is closed when the constructor has returned or panicked.
	built chan struct{}
	// handle is what callers get: informer, or a typed wrapper around it.
	handle   cache.SharedIndexInformer
	informer *shared.Informer
	// followsResync says that the constructor used the period that it was given.
	followsResync bool
	// binding is written by whoever builds the entry, and then by one reload at a time.
	binding binding
	// covered says that a Start has seen the entry, so the sync wait includes it. The
	// factory's mu guards it.
	covered bool
}

// binding is what the constructor makes of one client.
type binding struct {
	client *any // as the settings have it
	own    shared.Spec
}

// construct calls the constructor, and reports whether it gave an informer. One that
// is not ours runs only once, so it goes behind one that is.
func (e *entry) construct(c *config.Config) bool {
	settings := c.For(e.Key.Kind)
	client, resync := *settings.Client, *settings.Resync
	if e.handle = e.Construct(client, resync); e.handle == nil {
		return false
	}
	var ours bool
	if e.informer, ours = shared.Unwrap(e.handle); !ours {
		e.informer = shared.New(shared.Config{
			SharedIndexInformerOptions: cache.SharedIndexInformerOptions{
				ResyncPeriod:      stock.Resync(e.handle, resync),
				Indexers:          indexersOf(e.handle),
				ObjectDescription: e.Key.String(),
			},
			Origin: e.stockOrigin(client, resync, e.handle),
		})
		e.handle = e.informer
	}
	e.binding = binding{settings.Client, e.informer.OwnSpec()}
	e.followsResync = e.binding.own.Resync == resync
	return true
}

func indexersOf(informer cache.SharedIndexInformer) cache.Indexers {
	if indexer := informer.GetIndexer(); indexer != nil {
		return indexer.GetIndexers()
	}
	return nil
}

// stockOrigin hands out first, and after that calls the constructor.
func (e *entry) stockOrigin(client any, resync time.Duration, first cache.SharedIndexInformer) shared.Origin {
	var unused atomic.Pointer[cache.SharedIndexInformer]
	unused.Store(&first)
	return shared.Origin{Construct: func() cache.SharedIndexInformer {
		if first := unused.Swap(nil); first != nil {
			return *first
		}
		return e.Construct(client, resync)
	}}
}

func (e *entry) isStock() bool { return e.binding.own.Origin.Construct != nil }

// bind returns the binding for the settings' client. For a constructor of the
// caller's, that takes another call, whose informer gives up its source and is
// dropped.
func (e *entry) bind(settings config.Settings) (binding, error) {
	next, client := binding{settings.Client, e.binding.own}, *settings.Client
	if next.client == e.binding.client || reflect.ValueOf(client).Comparable() && client == *e.binding.client {
		return e.binding, nil
	}
	if rebind := e.informer.Config().Rebind; rebind != nil && e.Scope != nil {
		next.own.Origin = new(rebind(client))
		return next, nil
	}
	made := e.Construct(client, *settings.Resync)
	switch donor, ours := shared.Unwrap(made); {
	case made == nil:
		return next, errors.New("its constructor returned nil for the new client")
	case e.isStock():
		next.own.Origin = new(e.stockOrigin(client, *settings.Resync, made))
	case !ours:
		return next, fmt.Errorf("its constructor returned another kind of informer for the new client: a %T", made)
	default:
		next.own = donor.OwnSpec()
	}
	return next, nil
}

// spec returns what the configuration means for this informer. It calls the user's
// tweak, and perhaps the constructor.
func (e *entry) spec(c *config.Config) (shared.Spec, binding, error) {
	settings := c.For(e.Key.Kind)
	bound, err := e.bind(settings)
	spec, backoff := bound.own, config.Value(settings.Backoff)
	spec.Build, spec.Backlog = settings.ObjectOptions, cmp.Or(spec.Backlog, config.Value(settings.Backlog))
	spec.Tuning = listwatch.Tuning{
		FirstDelay: backoff.First,
		MaxDelay:   backoff.Max,
		Lists:      c.Lists,
		Optional:   config.Value(settings.Optional),
		SetAside:   config.Value(settings.SetAside),
	}
	if spec.Resync = e.informer.Config().ResyncPeriod; e.followsResync {
		spec.Resync = *settings.Resync
	}
	switch {
	case e.Scope == nil:
	case !e.isStock():
		if spec.Tweak = config.Value(settings.Tweak); !e.informer.Config().ClusterScoped {
			spec.Namespaces = *settings.Namespaces
		}
	case settings.Tweak != e.Scope.Tweak || settings.Namespaces != e.Scope.Namespaces || len(*settings.Namespaces) > 1:
		err = errors.New("the kind is newer than the generated factory, so it can have only the one namespace and the tweak that it began with: run safe-informer-gen again, or upgrade safeinformer")
	}
	// The factory's tweak may read a variable, and so go bad after its option was
	// checked. The server answers for a constructor's.
	var malformed error
	if spec.Selection, malformed = config.Select(spec.Tweak); err == nil && e.Scope != nil {
		err = malformed
	}
	return spec, bound, err
}

// specOrFailure is spec for an informer that is being built, when there is nobody to
// return an error to. The informer then fails at its start.
func (e *entry) specOrFailure(c *config.Config) shared.Spec {
	spec, bound, err := e.spec(c)
	if err != nil {
		spec.Origin = &shared.Origin{Connect: func(string, config.ObjectOptions) (listwatch.Source, error) { return nil, err }}
		return spec
	}
	e.binding = bound
	return spec
}
