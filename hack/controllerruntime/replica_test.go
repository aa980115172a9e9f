package controllerruntime

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// replica is one of our managers, behind a proxy of its own, with health and webhook servers.
type replica struct {
	controllerruntime.Manager
	proxy *proxy.Proxy
	// health and webhooks are the URLs of its servers, which caller trusts.
	health, webhooks string
	caller           *http.Client
}

// certificate is that of every webhook server: its chain, and its key.
var certificate = sync.OnceValues(func() ([2][]byte, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	return [2][]byte{chain, key}, err
})

// in returns the options of a manager that reads only some namespaces.
func (c *cluster) in(namespaces ...string) manager.Options {
	options := c.options()
	options.Cache.DefaultNamespaces = map[string]cache.Config{}
	for _, namespace := range namespaces {
		options.Cache.DefaultNamespaces[namespace] = cache.Config{}
	}
	return options
}

func (c *cluster) replica(access server.Access, options manager.Options, more ...factory.Option) *replica {
	pem, err := certificate()
	must(c.T, err)
	pair, err := tls.X509KeyPair(pem[0], pem[1])
	must(c.T, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem[0])

	health, webhooks := c.address(), c.address()
	r := &replica{
		proxy: c.proxy(access), health: "http://" + health, webhooks: "https://" + webhooks,
		caller: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
	}
	c.Cleanup(r.caller.CloseIdleConnections)

	host, port, err := net.SplitHostPort(webhooks)
	must(c.T, err)
	serving := webhook.Options{Host: host, TLSOpts: []func(*tls.Config){func(config *tls.Config) {
		config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair, nil }
	}}}
	serving.Port, err = strconv.Atoi(port)
	must(c.T, err)
	options.HealthProbeBindAddress, options.WebhookServer = health, webhook.NewServer(serving)
	r.Manager, err = controllerruntime.NewManager(r.proxy.Config(), options, more...)
	must(c.T, err)
	must(c.T, r.AddHealthzCheck("ping", healthz.Ping))
	must(c.T, r.AddReadyzCheck("informers", controllerruntime.Readiness(r.Manager)))
	return r
}

func (c *cluster) proxy(to server.Access) *proxy.Proxy {
	p, err := proxy.Start(to, proxy.HTTP2)
	must(c.T, err)
	c.Cleanup(func() { must(c.T, p.Stop()) })
	return p
}

// address returns one on loopback that is kept for this test.
func (c *cluster) address() string {
	port, err := server.ReservePort()
	must(c.T, err)
	c.Cleanup(port.Release)
	return port.Address()
}

// call posts JSON to one of the replica's servers. Any status but 200 is an error.
func (r *replica) call(ctx context.Context, url, body string) (reply string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := r.caller.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }() // It has been read.
	data, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, data)
	}
	return string(data), err
}

func (r *replica) ready(ctx context.Context) error {
	_, err := r.call(ctx, r.health+"/readyz", "")
	return err
}

// admit asks a webhook about a new cactus with an empty spec. A refusal is an error.
func (r *replica) admit(ctx context.Context, path string) error {
	reply, err := r.call(ctx, r.webhooks+path, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
		"uid": "1", "operation": "CREATE", "object": {"apiVersion": "garden.example.com/v1", "kind": "Cactus", "spec": {}}}}`)
	if err == nil && !strings.Contains(reply, `"allowed":true`) {
		err = fmt.Errorf("the webhook refused: %s", reply)
	}
	return err
}

// repeat calls work on another goroutine until stop, which returns how often it did. An error
// fails the test.
func (c *cluster) repeat(work func() error) (stop func() int) {
	ctx, cancel := context.WithCancel(c.ctx)
	var calls int
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; calls++ {
			if err := work(); err != nil {
				c.Error(err)
				return
			}
		}
	})
	stop = func() int {
		cancel()
		running.Wait()
		return calls
	}
	c.Cleanup(func() { stop() })
	return stop
}

func receive[T any](c *cluster, what string, from <-chan T) (value T) {
	c.Helper()
	select {
	case value = <-from:
	case <-c.ctx.Done():
		c.Fatalf("waiting until %s: %v", what, c.ctx.Err())
	}
	return value
}
