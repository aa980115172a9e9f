package leader

import (
	"net"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	applyv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/gentype"
	typedv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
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
	config.Timeout = c.requestTimeout()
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

// lock returns a lock on the Lease that config names.
func (c *client) lock(config *Config) resourcelock.Interface {
	return &leaseLock{resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: config.Namespace, Name: config.Name},
		Client:     c,
		LockConfig: resourcelock.ResourceLockConfig{Identity: config.Identity},
	}}
}

// hangUp closes the connections, unless the caller supplied the whole transport.
func (c *client) hangUp() { c.dialer.CloseAll() }
