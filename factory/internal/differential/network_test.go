package differential

import (
	"net/http"
	"sync"
	"time"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// latency is the time from a request to its reply. With none, requests would never overlap.
const latency = 5 * time.Millisecond

// network stands between a client and the server. It injects faults, and counts requests.
type network struct {
	world *world

	mu       sync.Mutex
	fault    fault
	requests []apitest.Request
}

func (n *network) set(f fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fault = f
}

func (n *network) RoundTrip(httpRequest *http.Request) (*http.Response, error) {
	request := apitest.Request{Request: httpRequest}
	n.mu.Lock()
	n.requests = append(n.requests, request)
	n.mu.Unlock()
	// A server that cannot resume loses the writes between a list and its watch, whoever the
	// client is. So there the two happen at one instant.
	if habits := n.world.habits; request.Verb() != apitest.Watch || (!habits.NoVersions && !habits.ReplaysWatches) {
		time.Sleep(latency)
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}

	n.mu.Lock()
	reply := n.fault.replyTo(request)
	n.mu.Unlock()
	response, err := reply.send(n.world, request)
	n.world.meter.count(func(f *figures) {
		switch {
		case reply.from == fromNetwork:
		case isCheck(request):
			f.checks++
		case reply.from == fromServerError:
			f.refusals++
		case err != nil || response.StatusCode != http.StatusOK:
			f.refusals++
		case request.Verb() == apitest.StreamedList && n.world.habits.StreamedListsFail:
			f.refusals++
		case request.Verb() != apitest.Watch && request.Param("continue") == "":
			f.lists++
		}
	})
	return response, err
}

func (n *network) sent() []apitest.Request {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.requests
}
