package sharedinformer

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Config describes an informer as its constructor built it.
type Config struct {
	cache.SharedIndexInformerOptions

	Example runtime.Object
	// Resource is empty if the constructor does not know it.
	Resource schema.GroupVersionResource
	// ClusterScoped says that the resource is known to have no namespaces.
	ClusterScoped bool

	Sources SourceFactory
	// Rebind, if set, returns the sources for another client of the same type.
	Rebind func(client any) SourceFactory
	// FixedScope says that the sources decide for themselves what they read.
	FixedScope bool
	// Foreign is set if the informer is empty, and stands for one that others have built.
	Foreign   *Foreign
	Namespace string
	Tweak     func(*metav1.ListOptions)
	// Backlog is as in Spec, but zero leaves it to the factory.
	Backlog int

	// Complete, if set, edits each decoded object before the program's transform sees it.
	Complete func(runtime.Object)
	// Encoder, if set, has the objects held encoded, until somebody reads one through the store.
	Encoder *compact.Encoder
	// WrapHandler, if set, returns what to register in place of a handler, or refuses it.
	WrapHandler func(cache.ResourceEventHandler, cache.HandlerOptions) (cache.ResourceEventHandler, error)
}

// Spec is what a reload can change about an informer.
type Spec struct {
	Sources SourceFactory
	Scope   watchset.Scope
	// Shard is the factory's option, which SetShardSelector may stand in for.
	Shard  *sharding.Selector
	Resync time.Duration
	// Backlog is how many updates may wait for a handler before they merge. Zero is
	// the default, and below zero they never do.
	Backlog int
	Tuning  listwatch.Tuning
	// OnError, if set, stands in for the default error handler.
	OnError cache.WatchErrorHandlerWithContext
	// LeftScopeAsDelete says that a reload may take objects from the informer although it has handlers.
	LeftScopeAsDelete bool

	// rebuilds is that of the driver's callbacks when the reload to this spec began.
	rebuilds int
	// selector is the shard selector that applies, or nil. The driver sets it.
	selector sharding.Selector
	// otherShards has the namespaces that the selector has taken out of Scope.
	otherShards []string
}

// spec returns that of an informer which no factory has adopted.
func (c *Config) spec(target watchset.Target) *Spec {
	return &Spec{Sources: c.Sources, Scope: watchset.Scope{c.Namespace: target}, Resync: c.ResyncPeriod, Backlog: c.Backlog}
}

func (s *Spec) proposal(client watchset.ClientChange) watchset.Propose {
	return watchset.Propose{Scope: s.Scope, Optional: s.Tuning.Optional, Client: client}
}

// transform returns the option that sets the transform of its first namespace.
func (s *Spec) transform() *cache.TransformFunc { return s.Scope.For("").Objects.Transform }

// clientChange says how the client of s relates to that of old. It makes no request.
func (s *Spec) clientChange(old *Spec) watchset.ClientChange {
	if s.Sources == old.Sources {
		return watchset.SameClient
	}
	switch from, to := old.server(), s.server(); {
	case from == "" || to == "":
		return watchset.UnknownServer
	case from == to:
		return watchset.SameServer
	default:
		return watchset.OtherServer
	}
}

func (s *Spec) server() string {
	namespace := s.Scope.First()
	return s.Sources.Server(watchset.Key{Namespace: namespace, Objects: s.Scope[namespace].Objects})
}
