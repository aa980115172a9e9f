package controllerruntime

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"

	"github.com/safeinformer/safeinformer/factory/leader"
)

// writeGate keeps a leader's writes inside its terms. Webhooks and runnables that need no leader
// share its client and must write on a standby too, so it tells them apart by their contexts.
type writeGate struct {
	elector *leader.Elector
	// armed says that leader-only code has run, so a write with a context of its own may be the leader's.
	armed atomic.Bool
}

func (g *writeGate) arm()    { g.armed.Store(true) }
func (g *writeGate) disarm() { g.armed.Store(false) }

// anyReplicaKey is that of a bool in a context: whether its work is for standbys too.
type anyReplicaKey struct{}

func forAnyReplica(ctx context.Context) context.Context {
	return context.WithValue(ctx, anyReplicaKey{}, true)
}

func forLeader(ctx context.Context) context.Context {
	return context.WithValue(ctx, anyReplicaKey{}, false)
}

// guard returns a copy of an HTTP client that has the gate.
func (g *writeGate) guard(client *http.Client) *http.Client {
	guarded, open := *client, cmp.Or(client.Transport, http.DefaultTransport)
	guarded.Transport = &gatedTransport{gate: g, open: open, gated: g.elector.WriteGate()(open)}
	return &guarded
}

type gatedTransport struct {
	gate        *writeGate
	open, gated http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the transport, as to close its idle connections.
func (t *gatedTransport) WrappedRoundTripper() http.RoundTripper { return t.open }

func (t *gatedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if anyReplica, _ := request.Context().Value(anyReplicaKey{}).(bool); anyReplica || !t.gate.armed.Load() {
		return t.open.RoundTrip(request)
	}
	return t.gated.RoundTrip(request)
}
