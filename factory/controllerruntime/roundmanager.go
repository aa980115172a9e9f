package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"
)

// roundManager is the manager that a set-up function gets. The logger and the recorders are the outer one's.
type roundManager struct {
	manager.Manager
	round *round
	// again says that the function has been called before.
	again      bool
	config     *rest.Config
	httpClient *http.Client
	mapper     meta.RESTMapper
	cache      cache.Cache
	client     client.Client
	apiReader  client.Reader

	mu sync.Mutex
	// refusals are those during the set-up. setUp says that it is over.
	refusals []error
	setUp    bool
}

func newRoundManager(r *round, again bool) (_ *roundManager, err error) {
	outer := r.outer
	m := &roundManager{Manager: outer, round: r, again: again, config: rest.CopyConfig(outer.config), httpClient: r.gate.guard(outer.GetHTTPClient())}
	m.config.Wrap(r.gate.wrap)
	provider := outer.given.MapperProvider
	if provider == nil {
		provider = apiutil.NewDynamicRESTMapper
	}
	if m.mapper, err = provider(withUserAgent(m.config), m.httpClient); err != nil {
		return nil, fmt.Errorf("make a REST mapper: %w", err)
	}
	if err = m.makeCache(); err != nil {
		return nil, err
	}
	reading := client.Options{HTTPClient: m.httpClient, Mapper: m.mapper}
	if m.apiReader, err = newIsolatedClient(m.config, reading, outer.kinds); err != nil {
		return nil, err
	}
	options := outer.given.Client
	options.Mapper, options.HTTPClient = cmp.Or(options.Mapper, m.mapper), r.gate.guard(cmp.Or(options.HTTPClient, outer.GetHTTPClient()))
	m.client, err = outer.newClient(withUserAgent(m.config), options, m.cache)
	return m, err
}

func withUserAgent(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.UserAgent = cmp.Or(config.UserAgent, rest.DefaultKubernetesUserAgent())
	return config
}

// makeCache takes a view of our cache. Any other cannot be proved fresh, so the round builds its own, as a restart would.
func (m *roundManager) makeCache() (err error) {
	outer := m.round.outer
	if outer.cache != nil {
		m.cache = &informerCache{sharedCache: outer.cache.sharedCache, round: m.round.views}
		m.round.runnables.addCache(m.cache)
		return nil
	}
	options := outer.given.Cache
	options.Mapper, options.HTTPClient = cmp.Or(options.Mapper, m.mapper), cmp.Or(options.HTTPClient, m.httpClient)
	if m.cache, err = outer.newOwnCache(withUserAgent(m.config), options); err != nil {
		return err
	}
	m.round.runnables.addCache(m.cache)
	return m.round.runnables.clusters.add("the cache", m.cache.Start)
}

func (m *roundManager) GetConfig() *rest.Config              { return m.config }
func (m *roundManager) GetHTTPClient() *http.Client          { return m.httpClient }
func (m *roundManager) GetRESTMapper() meta.RESTMapper       { return m.mapper }
func (m *roundManager) GetCache() cache.Cache                { return m.cache }
func (m *roundManager) GetFieldIndexer() client.FieldIndexer { return m.cache }
func (m *roundManager) GetClient() client.Client             { return m.client }
func (m *roundManager) GetAPIReader() client.Reader          { return m.apiReader }
func (m *roundManager) Elected() <-chan struct{}             { return m.round.elected }

// GetScheme keeps the builders of later rounds off the program's scheme, which it may be writing to by then.
func (m *roundManager) GetScheme() *runtime.Scheme {
	kinds := m.round.outer.kinds
	if !calledByBuilder() || (!m.again && kinds.copyAll() != nil) {
		return kinds.program
	}
	return kinds.current()
}

// GetControllerOptions lets the controllers take the names that they had in the round before.
func (m *roundManager) GetControllerOptions() ctrlconfig.Controller {
	options := m.Manager.GetControllerOptions()
	if m.again {
		options.SkipNameValidation = new(true)
	}
	return options
}

func (m *roundManager) Add(r manager.Runnable) error {
	switch r := r.(type) {
	case webhook.Server:
		return m.refuse("a webhook server")
	case everyTerm:
		return m.Add(r.Runnable)
	}
	if name, ok := controllerName(r); ok {
		m.round.controllers.Store(name, true)
	}
	return m.round.runnables.add(r)
}

func (m *roundManager) Start(context.Context) error { return m.refuse("Start") }

func (m *roundManager) AddHealthzCheck(string, healthz.Checker) error {
	return m.refuse("AddHealthzCheck")
}

func (m *roundManager) AddReadyzCheck(string, healthz.Checker) error {
	return m.refuse("AddReadyzCheck")
}

func (m *roundManager) AddMetricsServerExtraHandler(string, http.Handler) error {
	return m.refuse("AddMetricsServerExtraHandler")
}

// GetWebhookServer returns one that is never started. The builder skips a path that a server has
// already, so on the real one the first round's webhook, with that round's client, would serve for ever.
func (m *roundManager) GetWebhookServer() webhook.Server {
	_ = m.refuse("a webhook") // It is reported by SetupEveryTerm or by Start.
	return webhook.NewServer(webhook.Options{})
}

func (m *roundManager) GetConverterRegistry() conversion.Registry {
	_ = m.refuse("a webhook") // It is reported by SetupEveryTerm or by Start.
	return conversion.NewRegistry()
}

// refuse also makes the set-up fail or, after that, the manager, since not every call can return an error.
func (m *roundManager) refuse(what string) error {
	err := fmt.Errorf("%s belongs outside SetupEveryTerm, on the manager from NewManager, since it must go on between terms", what)
	m.mu.Lock()
	late := m.setUp
	m.refusals = append(m.refusals, err)
	m.mu.Unlock()
	if late {
		m.round.fail(err)
	}
	return err
}

// endSetup returns the set-up's error with its first refusal, which the function may have dropped.
func (m *roundManager) endSetup(err error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.setUp = true; len(m.refusals) == 0 || errors.Is(err, m.refusals[0]) {
		return err
	}
	return errors.Join(m.refusals[0], err)
}
