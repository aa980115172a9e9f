package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/recorder"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/scheme"
)

// Manager is controller-runtime's, on this module's informers and leadership terms.
//
// It may gain methods, so other types implement it by embedding it.
type Manager interface {
	manager.Manager

	// GetInformers returns the factory behind the cache. In its options and in Remove, an object
	// stands for its kind in every representation. Its Stop is refused.
	GetInformers() factory.Lifecycle

	// GetRegistry returns the kinds that the cache, the client and the API reader know. Unlike
	// GetScheme, it is safe to register into at any time.
	GetRegistry() *scheme.Registry
}

// NewManager takes what manager.New does, and then options for the factory behind the cache.
//
//   - If a cache does not sync, the error of Start has the cause.
//   - A lost lease ends a term, and the manager campaigns again. Between terms no controller
//     reconciles, and the client refuses their writes. Any other leader-only runnable ends the
//     manager then, unless it is in [EveryTerm].
//   - The cache, the client, the API reader and webhooks do not read GetScheme for a kind that it
//     had at Start, so a late AddToScheme cannot crash them.
//   - The informers' readiness is the check "informers" of /readyz, and their metrics are in
//     controller-runtime's registry.
//
// A NewCache, NewClient or NewInformer of the program's own is honoured, and the log says what that costs.
func NewManager(restConfig *rest.Config, options manager.Options, more ...factory.Option) (Manager, error) {
	if restConfig == nil {
		return nil, errors.New("make a manager: the rest.Config is nil")
	}
	return assemble(restConfig, options, more)
}

// termManager stands before a manager of controller-runtime's whose own election is off.
type termManager struct {
	manager.Manager
	kinds     *kinds
	builders  builderScheme
	stamper   kindStamper
	apiReader client.Reader
	// cache is nil if the program has made its own.
	cache     *informerCache
	caches    *cacheList
	readiness *readiness
	// election is nil if the options ask for none.
	election *election
	elected  chan struct{}
	started  atomic.Bool
}

func (m *termManager) GetRegistry() *scheme.Registry { return m.kinds.registry }
func (m *termManager) GetAPIReader() client.Reader   { return m.apiReader }

// Elected is closed when the first term begins. It stays closed between terms.
func (m *termManager) Elected() <-chan struct{} { return m.elected }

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

func (m *termManager) GetEventRecorder(name string) recorder.EventRecorder {
	return eventsRecorder{m.stamper, m.Manager.GetEventRecorder(name)}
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

func (m *termManager) Add(r manager.Runnable) (err error) {
	m.caches.note(r)
	if m.election != nil && needsLeader(r) {
		if r, err = m.election.terms.confine(r, m.GetLogger()); err != nil {
			return err
		}
	}
	return m.Manager.Add(r)
}

func (m *termManager) Start(ctx context.Context) error {
	if m.started.Swap(true) {
		return errors.New("manager already started") // Programs match controller-runtime's text.
	}
	if err := m.kinds.copyAll(); err != nil {
		return fmt.Errorf("start the manager: %w", err)
	}
	m.builders.freeze()
	if m.cache != nil {
		m.readiness.begin(m.GetLogger())
		defer registerMetrics(m.cache.set, m.GetLogger())()
	}

	ctx, cancel := context.WithCancel(forAnyReplica(ctx))
	defer cancel()
	context.AfterFunc(ctx, m.caches.giveUp)
	stopped, result := make(chan struct{}), error(nil)
	go func() {
		defer close(stopped)
		result = m.Manager.Start(ctx)
	}()

	select {
	case <-m.Manager.Elected(): // The servers, the caches and the warm-ups are up, or have been given up.
		if m.caches.abandoned() {
			break
		}
		if m.election == nil {
			close(m.elected)
		} else if err := m.election.run(ctx, stopped, m.caches, m.elected); err != nil {
			return err // Another replica is about to lead, so there is no time for a graceful stop.
		}
	case <-stopped:
	}
	<-stopped
	return m.withCause(result)
}

// withCause adds to a controller's "timed out waiting for cache to be synced" the reason for it.
func (m *termManager) withCause(err error) error {
	if err == nil || !strings.Contains(err.Error(), "caches to sync") {
		return err
	}
	if cause := m.caches.whyNotSynced(); cause != nil {
		return fmt.Errorf("%w\n%w", cause, err) // The cause is first, for errors.As to find its status.
	}
	return err
}
