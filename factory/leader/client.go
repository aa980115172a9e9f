package leader

import (
	"net"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	applyv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/gentype"
	typedv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/safeinformer/safeinformer/scheme"
)

// client reaches Leases with the caller's address and credentials, and with its own
// scheme, rate limiter, timeout and connections. client-go's typed client would read
// the global scheme.
type client struct {
	rest       rest.Interface
	parameters runtime.ParameterCodec
	dialer     *connrotation.Dialer
}

func newClient(base *rest.Config, c *Config) (*client, error) {
	registry, err := scheme.New(coordinationv1.AddToScheme)
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(base)
	config.ContentConfig = rest.ContentConfig{
		GroupVersion:         new(coordinationv1.SchemeGroupVersion),
		ContentType:          runtime.ContentTypeJSON,
		NegotiatedSerializer: registry.Codecs(),
	}
	// An attempt is three requests at most, so this never delays one.
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(float32(4/c.RetryPeriod.Seconds()), 10)
	config.APIPath = "/apis"
	// One request that hangs leaves time for another.
	config.Timeout = c.RenewDeadline / 2
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	config.UserAgent += "/leader-election"

	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: config.Timeout, KeepAlive: 30 * time.Second}).DialContext
	}
	dialer := connrotation.NewDialer(config.Dial)
	config.Dial = dialer.DialContext

	restClient, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &client{rest: restClient, parameters: registry.ParameterCodec(), dialer: dialer}, nil
}

// Leases implements the interface that client-go's lock wants.
func (c *client) Leases(namespace string) typedv1.LeaseInterface {
	return gentype.NewClientWithListAndApply[*coordinationv1.Lease, *coordinationv1.LeaseList, *applyv1.LeaseApplyConfiguration](
		"leases", c.rest, c.parameters, namespace,
		func() *coordinationv1.Lease { return &coordinationv1.Lease{} },
		func() *coordinationv1.LeaseList { return &coordinationv1.LeaseList{} },
	)
}

// hangUp closes the connections, unless the caller supplied the whole transport.
func (c *client) hangUp() { c.dialer.CloseAll() }
