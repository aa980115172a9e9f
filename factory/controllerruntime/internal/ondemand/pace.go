package ondemand

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	// maxOpening is how many requests for names may be waiting for the server's reply.
	maxOpening = 16
	// openingTime is how long a request counts as one of them. Some proxies hold a watch's headers until its first event.
	openingTime = time.Second
)

// Paced returns a copy of client that lets only a few requests wait for a reply at once.
//
// When a connection drops, all of its watches open again at the same moment. An HTTP/2 transport that has no
// connection with a free stream dials one for each request, and would make a TLS handshake for every name.
func Paced(client *http.Client) *http.Client {
	paced := *client
	paced.Transport = &pacedTransport{cmp.Or(client.Transport, http.DefaultTransport), make(chan struct{}, maxOpening)}
	return &paced
}

type pacedTransport struct {
	next    http.RoundTripper
	opening chan struct{}
}

func (t *pacedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	select {
	case t.opening <- struct{}{}:
	case <-request.Context().Done():
		return nil, context.Cause(request.Context()) // Lists and watches have no body to close.
	}
	release := sync.OnceFunc(func() { <-t.opening })
	defer release()
	defer time.AfterFunc(openingTime, release).Stop()
	return t.next.RoundTrip(request)
}
