package controllerruntime

import (
	"cmp"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/transport"

	"github.com/safeinformer/safeinformer/factory/leader"
)

// roundGate decides on the writes of a round's clients. On standby all pass, as on controller-runtime's.
// While the round leads, the elector's gate decides. Once it is over, none passes again.
type roundGate struct {
	// inTerm is the elector's gate, or nil if there is no election.
	inTerm  transport.WrapperFunc
	leading atomic.Bool
	// closedBy is why the round is over, or nil.
	closedBy atomic.Pointer[error]
}

func (g *roundGate) close(cause error) { g.closedBy.CompareAndSwap(nil, &cause) }

func (g *roundGate) wrap(next http.RoundTripper) http.RoundTripper { return gatedTransport{g, next} }

// guard returns a copy of an HTTP client that has the gate.
func (g *roundGate) guard(client *http.Client) *http.Client {
	guarded := *client
	guarded.Transport = g.wrap(cmp.Or(client.Transport, http.DefaultTransport))
	return &guarded
}

// refuseWrites is the gate of an elector that never runs, and so knows what is a write.
var refuseWrites = sync.OnceValue(func() transport.WrapperFunc {
	idle, _ := leader.New(nil, leader.Config{Disabled: true}) // A disabled elector has nothing to be refused for.
	return idle.WriteGate()
})

type gatedTransport struct {
	gate *roundGate
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the transport, as to close its idle connections.
func (t gatedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t gatedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	switch cause := t.gate.closedBy.Load(); {
	case cause != nil:
		sent := &sentNote{next: t.next}
		response, err := refuseWrites()(sent).RoundTrip(request)
		if !sent.sent {
			err = fmt.Errorf("%w in the round of SetupEveryTerm that made this client: %w", err, *cause)
		}
		return response, err
	case t.gate.inTerm != nil && t.gate.leading.Load():
		return t.gate.inTerm(t.next).RoundTrip(request)
	default:
		return t.next.RoundTrip(request)
	}
}

// sentNote tells a gate's refusal from the error of a request that it has let by.
type sentNote struct {
	next http.RoundTripper
	sent bool
}

func (n *sentNote) RoundTrip(request *http.Request) (*http.Response, error) {
	n.sent = true
	return n.next.RoundTrip(request)
}
