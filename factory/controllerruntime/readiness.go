package controllerruntime

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/metrics"
)

// readiness is the informers' check on /readyz. A pod that is not ready gets no webhook requests,
// so the check passes wherever failing would take webhooks down for no gain.
type readiness struct {
	cache *informerCache
	// webhooks is nil unless the program has asked for the server.
	webhooks atomic.Pointer[webhook.Server]
	// converts says that the informers' own lists may need this pod's conversion webhook.
	converts atomic.Bool
	// synced says that the check has passed once. An informer that is requested later is only syncing.
	synced atomic.Bool
}

// begin is called before the servers start.
func (r *readiness) begin(logger logr.Logger) {
	server := r.webhooks.Load()
	if server == nil || (*server).WebhookMux() == nil {
		return
	}
	if _, pattern := (*server).WebhookMux().Handler(&http.Request{Method: http.MethodPost, URL: &url.URL{Path: "/convert"}}); pattern == "/convert" {
		r.noteConversion(logger)
	}
}

func (r *readiness) noteConversion(logger logr.Logger) {
	if !r.converts.Swap(true) && r.cache != nil {
		logger.Info("The informers do not count towards readiness, since they may need this manager's conversion webhook to sync")
	}
}

func (r *readiness) check(*http.Request) error {
	if r.converts.Load() {
		return nil
	}
	if !run.IsClosed(r.cache.entries.started) {
		return errors.New("the cache has not started")
	}
	var errs []error
	for _, e := range r.cache.entries.list() {
		status := e.informer.Status(r.cache.set.ReadinessGrace())
		// An informer that only a read has asked for may be one that the program can do without.
		if !status.Ready && e.watched.Load() && (!r.synced.Load() || status.LastError != "" || e.informer.HasSynced()) {
			errs = append(errs, fmt.Errorf("%s: %s %s", status.Resource, status.State, status.LastError))
		}
	}
	if len(errs) == 0 {
		r.synced.Store(true)
	}
	return errors.Join(errs...)
}

// registerMetrics adds the informers' metrics to controller-runtime's registry. Their label "factory"
// is "manager", with a number after it for further managers in one process.
func registerMetrics(informers factory.Lifecycle, logger logr.Logger) (unregister func()) {
	for n, name := 2, "manager"; ; n, name = n+1, fmt.Sprint("manager-", n) {
		collector := metrics.NewCollector(name, informers)
		switch err := ctrlmetrics.Registry.Register(collector); {
		case err == nil:
			return func() { ctrlmetrics.Registry.Unregister(collector) }
		case !errors.As(err, &prometheus.AlreadyRegisteredError{}):
			logger.Error(err, "Could not register the informers' metrics")
			return func() {}
		}
	}
}
