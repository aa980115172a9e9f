// Package proxy puts a faulty network between a test's client and its server.
//
// A proxy listens on loopback, ends TLS, and forwards to one server. It adds no
// credentials: each client's bearer token goes through. Give each client a proxy of
// its own to fail them separately.
//
// A method that switches a fault on returns the function that switches it off.
// Faults combine, and every method may be called from any goroutine.
package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"k8s.io/client-go/util/cert"

	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// Protocol is what a proxy speaks to its clients, as http.Response.Proto names it.
type Protocol string

// A client opens a connection for each request in progress on HTTP1, and one for all
// on HTTP2.
const (
	HTTP1 Protocol = "HTTP/1.1"
	HTTP2 Protocol = "HTTP/2.0"
)

// Proxy is a running proxy.
type Proxy struct {
	// Access reaches the server through the proxy, with the token that [Start] was
	// given. Copy it and set Token to be another user.
	server.Access

	port     *server.Port
	front    *http.Server
	back     *http.Transport
	forward  *httputil.ReverseProxy
	running  sync.WaitGroup
	stopOnce sync.Once

	mu sync.Mutex
	// changed is broadcast when a fault ends or a connection closes.
	changed     *sync.Cond
	faults      []*fault
	listener    *listener
	conns       map[*conn]struct{}
	connections int
	requests    []*Request
	stopped     bool
	err         error
}

var certificate = sync.OnceValues(func() ([2][]byte, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	return [2][]byte{chain, key}, err
})

// Start starts a proxy with no fault. While it cannot reach the server it answers
// 502, as a load balancer does.
func Start(to server.Access, protocol Protocol) (*Proxy, error) {
	target, err := url.Parse(to.Host)
	if err != nil {
		return nil, err
	}
	pem, err := certificate()
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(pem[0], pem[1])
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(to.CA) {
		return nil, errors.New("the server's CA holds no certificate")
	}

	p := &Proxy{conns: map[*conn]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	if p.port, err = server.ReservePort(); err != nil {
		return nil, err
	}
	p.Access = server.Access{Host: "https://" + p.port.Address(), Token: to.Token, CA: pem[0]}
	quiet := log.New(io.Discard, "", 0) // Broken connections are the point.
	p.back = &http.Transport{
		TLSClientConfig:    &tls.Config{RootCAs: roots, ServerName: to.ServerName},
		ForceAttemptHTTP2:  true,
		DisableCompression: true,
	}
	p.forward = &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:      p.back,
		ModifyResponse: p.onResponse,
		FlushInterval:  -1,
		ErrorLog:       quiet,
	}
	p.front = &http.Server{
		Handler:   http.HandlerFunc(p.serve),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}},
		Protocols: new(http.Protocols),
		ErrorLog:  quiet,
	}
	p.front.Protocols.SetHTTP1(true)
	p.front.Protocols.SetHTTP2(protocol == HTTP2)

	p.mu.Lock()
	p.settle()
	err = p.err
	p.mu.Unlock()
	if err != nil {
		return nil, p.Stop()
	}
	return p, nil
}

// Stop closes the proxy and its connections. It fails if the proxy was ever unable
// to listen.
func (p *Proxy) Stop() error {
	p.stopOnce.Do(func() {
		p.mu.Lock()
		p.stopped = true
		p.settle()
		p.mu.Unlock()
		p.running.Wait()
		p.back.CloseIdleConnections()
		p.port.Release()
	})
	return p.err
}

type requestKey struct{}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	request := p.record(r)
	if request == nil {
		return
	}
	defer p.finish(request)
	w = &recorder{ResponseWriter: w, proxy: p, request: request}
	if f := p.find(reply, request); f != nil {
		f.handler.ServeHTTP(w, r)
		return
	}
	p.forward.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), requestKey{}, request)))
}
