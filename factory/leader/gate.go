package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
)

var errNotLeading = errors.New("leader election: the write was not sent, because this replica is not leading")

// gate knows the term whose work is running, if any.
type gate struct{ current atomic.Pointer[term] }

// run calls work, and admits writes for as long as both it and its term last.
func (g *gate) run(t *term, work func(context.Context) error) error {
	g.current.Store(t)
	defer g.current.Store(nil)
	return work(t.ctx)
}

// admit returns the term under which a write may begin now.
func (g *gate) admit() (*term, error) {
	t := g.current.Load()
	if t == nil {
		return nil, errNotLeading
	}
	if reason := t.ended(); reason != nil {
		return nil, fmt.Errorf("%w: %w", errNotLeading, reason)
	}
	return t, nil
}

// gatedTransport sends writes only during a term.
type gatedTransport struct {
	gate *gate
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the transport, as to close its idle connections.
func (g gatedTransport) WrappedRoundTripper() http.RoundTripper { return g.next }

func (g gatedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !needsTerm(request) {
		return g.next.RoundTrip(request)
	}
	t, err := g.gate.admit()
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must, and the refusal is the error to report.
		}
		return nil, err
	}

	ctx, cancel := context.WithCancel(request.Context())
	detach := context.AfterFunc(t.ctx, cancel)
	response, err := g.next.RoundTrip(request.WithContext(ctx))
	// Once the server has answered, cancelling would undo nothing, and hide the outcome.
	detach()

	switch {
	case err != nil:
		cancel()
		if reason := t.ended(); reason != nil {
			err = fmt.Errorf("leader election: the term ended (%w) during a write, which the server may still apply: %w", reason, err)
		}
	case response.Body == nil || response.StatusCode == http.StatusSwitchingProtocols:
		cancel() // An upgraded connection is the caller's, and outlives the request's context.
	default:
		response.Body = cancelOnClose{response.Body, cancel}
	}
	return response, err
}

// cancelOnClose keeps a request's context alive for as long as its reply is being read.
type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}
