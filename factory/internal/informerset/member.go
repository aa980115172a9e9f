package informerset

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/foreign"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/source"
	"github.com/safeinformer/safeinformer/internal/wire"
)

// member is the informer for one key.
type member struct {
	Request
	// built is closed when the constructor has returned or panicked.
	built chan struct{}
	// handle is what callers get: informer, a typed wrapper around it, or the foreign informer that it stands for.
	handle   cache.SharedIndexInformer
	informer *sharedinformer.Informer
	// foreignTransform is the option that a foreign informer was given.
	foreignTransform *cache.TransformFunc
	// followsResync says that the constructor used the period that it was given.
	followsResync bool
	// binding is written by whoever builds the member, and then by one reload at a time.
	binding binding
	// covered says that a Start has seen it, so the sync wait includes it. The set's lock guards it.
	covered bool
	// hold is that of the Start that last ran it. The set's lock guards it.
	hold *run.Hold
	// requested says that the factory itself has been asked for it, and not only a view.
	requested atomic.Bool
	// removed says that the program has called Remove for it.
	removed atomic.Bool
}

// binding is what the constructor makes of one client.
type binding struct {
	client *any // as the settings have it
	own    sharedinformer.Config
}

func (m *member) constructor(settings config.Settings) foreign.Constructor {
	client, resync := *settings.Client, *settings.Resync
	return foreign.Constructor{
		Call:        func() cache.SharedIndexInformer { return m.Construct(client, resync) },
		Description: m.Key.String(), OnFake: config.IsFake(client),
	}
}

// foreign is nil unless the handle is an informer that runs as on client-go.
func (m *member) foreign() *sharedinformer.Foreign { return m.informer.Config().Foreign }

// bind returns the binding for the settings' client. For a constructor of the caller's,
// that takes another call, whose informer gives up its sources and is dropped.
func (m *member) bind(settings config.Settings) (binding, error) {
	next, client := binding{settings.Client, m.binding.own}, *settings.Client
	if next.client == m.binding.client || reflect.ValueOf(client).Comparable() && client == *m.binding.client {
		return m.binding, nil
	}
	if rebind := m.informer.Config().Rebind; rebind != nil && m.Scope != nil {
		next.own.Sources = rebind(client)
		return next, nil
	}
	if f := m.foreign(); f != nil {
		return next, f.Refuse("it cannot take another client")
	}
	donor, err := m.constructor(settings).BuildForSources()
	if err != nil {
		return next, fmt.Errorf("for the new client, %w", err)
	}
	next.own = *donor
	return next, nil
}

var errFixedScope = errors.New("the kind is newer than the generated factory, so it can have only the one namespace and the tweak that it began with: run safe-informer-gen again, or upgrade safeinformer")

// checkForeign refuses the options that would change what a foreign informer holds, and that it cannot take.
func (m *member) checkForeign(settings config.Settings) error {
	switch f := m.foreign(); {
	case f == nil:
		return nil
	case settings.Filter != nil:
		return f.Refuse("WithFilter cannot apply to it")
	case config.Value(settings.Keep).Fields != nil:
		return f.Refuse("KeepFields cannot apply to it")
	case settings.Transform != m.foreignTransform:
		return f.Refuse("its transform cannot change")
	default:
		return nil
	}
}

func (m *member) checkKeptFields(kept *wire.Fields, informer *sharedinformer.Config) error {
	example := informer.Example
	if !m.Key.GVK.Empty() && m.Key.Representation == config.Metadata {
		example = &unstructured.Unstructured{} // Paths outside the metadata are for the kind's other representations.
	}
	if err := kept.Check(example); err != nil {
		return fmt.Errorf("bad option KeepFields: %w", err)
	}
	return nil
}

// spec returns what the configuration means for this informer. It calls the program's
// tweak, and perhaps the constructor.
func (m *member) spec(c *config.Config) (sharedinformer.Spec, binding, error) {
	settings := c.For(m.Key.Kind)
	bound, err := m.bind(settings)
	own, backoff := &bound.own, config.Value(settings.Backoff)
	spec := sharedinformer.Spec{
		Sources: own.Sources,
		Scope:   watchset.Scope{},
		Shard:   settings.Shard,
		Resync:  m.informer.Config().ResyncPeriod,
		Backlog: cmp.Or(own.Backlog, config.Value(settings.Backlog)),
		// The handlers of controller-runtime's cache never hear of what leaves the scope.
		LeftScopeAsDelete: config.Value(settings.LeftScopeAsDelete) || c.Cache != nil,
		Tuning: listwatch.Tuning{
			FirstDelay:    backoff.First,
			MaxDelay:      backoff.Max,
			Lists:         c.Lists,
			ExtraRequests: c.ExtraRequests,
			Optional:      config.Value(settings.Optional),
			SetAside:      config.Value(settings.SetAside),
		},
	}
	if m.followsResync {
		spec.Resync = *settings.Resync
	}

	namespaces, target := []string{own.Namespace}, watchset.Target{Tweak: own.Tweak, Objects: settings.ObjectOptions}
	// An informer that was built with a scope of its own takes only what names its kind.
	scope := c.OnlyFor(m.Key.Kind)
	if m.Scope != nil {
		scope, target.Tweak = settings, nil
	}
	switch {
	case !own.FixedScope:
		if scope.Tweak != nil {
			target.Tweak = *scope.Tweak
		}
		if scope.Namespaces != nil && !own.ClusterScoped {
			namespaces, target.Optional = config.OrNoNamespace(*scope.Namespaces), config.Value(scope.OptionalNamespaces)
		}
	case m.Scope == nil:
	case settings.Tweak != m.Scope.Tweak || settings.Namespaces != m.Scope.Namespaces || len(*settings.Namespaces) != 1 || config.Value(settings.OptionalNamespaces):
		err = errFixedScope
	}
	// The factory's tweak may read a variable, and so go bad after its option was
	// checked. The server answers for a constructor's.
	var malformed error
	if target.Selection, malformed = config.Select(target.Tweak); err == nil && scope.Tweak != nil {
		err = malformed
	}
	target.Selection.Filter = settings.Filter
	err = cmp.Or(err, m.checkForeign(settings))
	if kept := config.Value(settings.Keep).Fields; kept != nil && err == nil {
		err = m.checkKeptFields(kept, own)
	}
	for _, namespace := range namespaces {
		spec.Scope[namespace] = target
	}
	if err == nil && m.Shape != nil {
		err = m.Shape(c, &spec)
	}
	return spec, bound, err
}

// adopt gives a new informer its spec. There is nobody to return an error to, so an
// informer with a bad one fails at its start.
func (m *member) adopt(c *config.Config) {
	if m.foreign() != nil {
		m.foreignTransform = c.For(m.Key.Kind).Transform
		if transform := config.Value(m.foreignTransform); transform != nil {
			_ = m.handle.SetTransform(transform) // As in client-go, one that has started keeps its own.
		}
	}
	spec, bound, err := m.spec(c)
	if err == nil {
		m.binding = bound
	} else {
		spec.Sources = sharedinformer.Connect(func(string, config.ObjectOptions) (source.Source, error) { return nil, err })
	}
	m.informer.Adopt(spec)
}
