package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/scheme"
)

// Manager is controller-runtime's, on this module's informers.
//
// It may gain methods, so other types implement it by embedding it.
type Manager interface {
	manager.Manager

	// SetupEveryTerm calls setup now, and again after each lost lease, once all that it added has stopped
	// and the lease can be read. Each call is a round, which gets what a restart would give, but with the
	// cache warm. Build the controllers in it, with all their state, on the manager that it is given:
	//
	//   - ctx and the runnables' contexts end when the lease is lost. ctx also ends when the manager stops.
	//   - The round's client, config and HTTP client refuse writes from then on.
	//   - Its handlers and field indexes are its own. After a lost lease, its reads wait until their kind
	//     is fresh. So do those of any cache from this package that are made with the round's contexts.
	//   - Webhooks, health checks, extra metrics handlers and Start are refused: they go on this manager.
	//
	// The manager outlives a lost lease only if all of its leader-only work is in rounds, its own Elected
	// has never been called, and every cache that is used outside the rounds is from this package.
	SetupEveryTerm(setup func(ctx context.Context, mgr manager.Manager) error) error

	// GetInformers returns the factory behind the cache. In its options and in Remove, an object
	// stands for its kind in every representation. Its Stop is refused.
	GetInformers() factory.Lifecycle

	// GetRegistry returns the kinds that the cache, the client and the API reader know. Unlike
	// GetScheme, it is safe to register into at any time.
	GetRegistry() *scheme.Registry
}

// NewManager takes what manager.New does, and then options for the factory behind the cache. The manager
// behaves as controller-runtime's, so a lost lease ends it unless the program uses SetupEveryTerm. But:
//
//   - If a cache does not sync, the error of Start, or of the read, has the cause.
//   - The cache, the client, the API reader and webhooks do not read GetScheme for a kind that it
//     had at Start, so a late AddToScheme cannot crash them.
//   - The metrics of the informers and the election are in controller-runtime's registry.
//
// A NewCache, NewClient or NewInformer of the program's own is honoured, and the log says what that costs.
func NewManager(restConfig *rest.Config, options manager.Options, more ...factory.Option) (Manager, error) {
	if restConfig == nil {
		return nil, errors.New("make a manager: the rest.Config is nil")
	}
	m, err := assemble(restConfig, options, more)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// termManager stands before a manager of controller-runtime's, which runs the servers and the cache,
// and whose own election is off.
type termManager struct {
	manager.Manager
	parts
	builders   builderScheme
	stamper    kindStamper
	apiReader  client.Reader
	runnables  *runnables
	leadership *leadership
	// election is nil if the options ask for none.
	election *election

	started      atomic.Bool
	startContext atomic.Pointer[context.Context]
	// failure gets the first error of a runnable.
	failure chan error
	// stopping ends when the manager begins to stop, and over when Start returns.
	stopping, over      context.Context
	beginStop, markOver context.CancelFunc
}

func (m *termManager) GetRegistry() *scheme.Registry { return m.kinds.registry }
func (m *termManager) GetAPIReader() client.Reader   { return m.apiReader }
func (m *termManager) Elected() <-chan struct{}      { return m.leadership.electedChannel() }

func (m *termManager) GetCache() cache.Cache {
	m.noteUseOfCache()
	return m.anyCache
}

func (m *termManager) GetFieldIndexer() client.FieldIndexer { return m.GetCache() }

func (m *termManager) GetClient() client.Client {
	m.noteUseOfCache()
	return m.Manager.GetClient()
}

// noteUseOfCache is for a cache that is not ours. Each round builds its own, so this one matters only if it is used.
func (m *termManager) noteUseOfCache() {
	if m.cache == nil {
		m.leadership.noteObstacle("the manager's cache is the program's own, and is used outside the rounds, where nothing can prove it fresh")
	}
}

func (m *termManager) GetInformers() factory.Lifecycle {
	if m.cache == nil {
		return noInformers()
	}
	return m.cache.GetInformers()
}

func (m *termManager) GetScheme() *runtime.Scheme {
	if calledByBuilder() {
		private, err := m.builders.get()
		if err == nil {
			return private
		}
		m.GetLogger().Error(err, "Could not copy the scheme, so a late AddToScheme can crash a webhook")
	}
	return m.kinds.program
}

func (m *termManager) GetEventRecorderFor(name string) record.EventRecorder {
	return coreRecorder{m.stamper, m.Manager.GetEventRecorderFor(name)} //nolint:staticcheck // The interface still has it.
}

func (m *termManager) GetWebhookServer() webhook.Server {
	server := m.Manager.GetWebhookServer()
	m.readiness.webhooks.Store(&server)
	return server
}

// GetConverterRegistry is called to build a conversion webhook, which may be after Start.
func (m *termManager) GetConverterRegistry() conversion.Registry {
	m.readiness.noteConversion(m.GetLogger())
	return m.Manager.GetConverterRegistry()
}

func (m *termManager) Add(r manager.Runnable) error {
	switch r := r.(type) {
	case everyTerm:
		return m.SetupEveryTerm(func(_ context.Context, round manager.Manager) error { return round.Add(r) })
	case *manager.Server:
		if !r.NeedLeaderElection() {
			return m.Manager.Add(r)
		}
	case hasCache:
		m.noteCache(r.GetCache())
	case webhook.Server:
		return m.Manager.Add(r)
	case cache.Cache:
		m.noteCache(r)
	}
	if needsLeader(r) {
		m.leadership.noteObstacle(nameOf(r) + " is leader-only, and outside it")
	}
	return m.runnables.add(r)
}

func (m *termManager) noteCache(c cache.Cache) {
	if _, ours := c.(*informerCache); !ours {
		m.leadership.noteObstacle(fmt.Sprintf("a cache outside it is a %T, which nothing can prove fresh: use controllerruntime.NewCache", c))
	}
}
