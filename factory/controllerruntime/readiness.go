package controllerruntime

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// Readiness returns a check for AddReadyzCheck. It fails until the informers that the program watches have
// synced, and while one of their watches has been down for longer than factory.WithReadinessGrace.
//
// A pod that is not ready gets no webhook requests, so think twice if the manager serves any. With a
// conversion webhook, which the informers may need in order to sync, the check always passes. If the
// cache is not from this package, it always fails, and says so.
func Readiness(m Manager) healthz.Checker {
	if m != nil {
		if informers, ours := m.GetInformers().(cacheLifecycle); ours {
			informers.cache.readiness.wanted.Store(true)
			return informers.cache.readiness.check
		}
	}
	return func(*http.Request) error { return fmt.Errorf("there are no informers to check: %w", errOwnCache) }
}

// readiness is the check of a cache's informers.
type readiness struct {
	cache *sharedCache
	// wanted says that the program has asked for the check.
	wanted atomic.Bool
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
	if !r.converts.Swap(true) && r.wanted.Load() {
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
		if !status.Ready && e.watchers.Load() > 0 && (!r.synced.Load() || status.LastError != "" || e.informer.HasSynced()) {
			errs = append(errs, fmt.Errorf("%s: %s %s", status.Resource, status.State, status.LastError))
		}
	}
	if len(errs) == 0 {
		r.synced.Store(true)
	}
	return errors.Join(errs...)
}
