//go:build unix

package election

import (
	"crypto/tls"
	"errors"
	"net/http"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/factory/leader"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// switchable sends requests through a transport that can be replaced.
type switchable struct {
	current atomic.Pointer[http.RoundTripper]
}

func (s *switchable) RoundTrip(request *http.Request) (*http.Response, error) {
	return (*s.current.Load()).RoundTrip(request)
}

// resultAfter leads, lets spoil change how the server is reached, and returns what Run does.
func (c *cluster) resultAfter(spoil func(*rest.Config)) error {
	config, via := c.Config(), &switchable{}
	connect := func() {
		transport, err := rest.TransportFor(config)
		must(c, err)
		via.current.Store(&transport)
	}
	connect()
	a := c.replicaOn(nil, &rest.Config{Host: config.Host, Transport: via}, "a", brisk).start(obedient)
	a.await(leader.Leading)
	spoil(config)
	connect()
	c.eventually("Run returns", a.exited)
	return a.err
}

func testRefusedToken(c *cluster) {
	if err := c.resultAfter(func(config *rest.Config) { config.BearerToken = "outdated" }); !apierrors.IsUnauthorized(err) {
		c.Errorf("Run returned %v", err)
	}
}

func testRefusedCertificate(c *cluster) {
	otherCA := c.proxy(c.Access, proxy.HTTP2).Config().CAData
	err := c.resultAfter(func(config *rest.Config) { config.CAData = otherCA })
	if !errors.As(err, new(*tls.CertificateVerificationError)) {
		c.Errorf("Run returned %v", err)
	}
}
