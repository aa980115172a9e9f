//go:build unix

package faults

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// setup is how a rig differs from a program with no options, behind an HTTP/2 proxy.
type setup struct {
	kind     kind
	protocol proxy.Protocol
	// direct leaves the proxy out, so that a dead server refuses and does not 502.
	direct bool
	// paged never asks for a streamed list.
	paged bool
	// brisk shortens the back-off after an error reply.
	brisk bool
	// watchTimeout and pings shorten the minutes that it takes to notice a silence.
	watchTimeout time.Duration
	pings        bool
	options      []factory.Option
	// patience replaces the package's, if it is longer.
	patience time.Duration
}

// backoff returns the first and the longest delay after an error reply.
func (s setup) backoff() (first, longest time.Duration) {
	if s.brisk {
		return 400 * time.Millisecond, 2 * time.Second
	}
	return 800 * time.Millisecond, 30 * time.Second
}

func (s setup) tweak(options *metav1.ListOptions) {
	if s.paged {
		options.SendInitialEvents = nil
	}
	if s.watchTimeout > 0 {
		options.TimeoutSeconds = new(int64(s.watchTimeout.Seconds()))
	}
}

// rig is a factory with one informer, and a namespace, user and proxy of its own.
type rig struct {
	*testing.T
	setup
	site      *site
	ctx       context.Context
	namespace string
	proxy     *proxy.Proxy
	user      *server.User
	revokers  map[string]func(context.Context) error // by verb
	objects   dynamic.ResourceInterface

	factory  informers
	informer cache.SharedIndexInformer
	started  bool
	writes   int

	ledger ledger
	tap    tap
	said   transcript
}

var rigCount atomic.Int64

// newRig returns a rig that has no objects, and has not started.
func newRig(t *testing.T, s *site, setup setup) *rig {
	r := &rig{T: t, setup: setup, site: s, namespace: fmt.Sprint("rig-", rigCount.Add(1)), revokers: map[string]func(context.Context) error{}}
	r.ledger.objects, r.ledger.live = map[string]gist{}, map[types.UID]bool{}
	r.ctx = klog.NewContext(context.WithValue(t.Context(), tapKey{}, &r.tap), r.said.logger())
	r.objects = s.admin.Resource(r.kind.resource).Namespace(r.namespace)

	access := s.Access
	var err error
	if s.isKube {
		r.user, err = s.User(t.Context(), r.namespace, "controller")
		must(t, err)
		r.grant("list", "watch")
		access = r.user.Access
	}
	if !r.direct {
		r.proxy, err = proxy.Start(access, cmp.Or(r.protocol, proxy.HTTP2))
		must(t, err)
		t.Cleanup(func() { must(t, r.proxy.Stop()) })
		access = r.proxy.Access
	}

	options := append([]factory.Option{
		factory.WithNamespaces(r.namespace),
		factory.WithReadinessGrace(100 * time.Millisecond),
		externalversions.WithTweakListOptions(r.tweak),
	}, r.options...)
	if r.brisk {
		options = append(options, factory.WithBackoff(r.backoff()))
	}
	f, informer := r.kind.watch(r.config(access), options)
	r.factory, r.informer = f, informer
	_, err = informer.AddEventHandler(&r.ledger)
	must(t, err)
	t.Cleanup(func() {
		f.Shutdown()
		r.checkDiscretion(access.Token)
		r.checkMetrics()
		if t.Failed() {
			lines := strings.Split(r.said.String(), "\n")
			t.Logf("%s last said:\n%s", r.namespace, strings.Join(lines[max(0, len(lines)-40):], "\n"))
		}
	})
	return r
}

func (r *rig) config(access server.Access) *rest.Config {
	config := access.Config()
	if r.pings {
		// client-go takes these only from the environment, which all rigs share.
		tls, err := rest.TLSConfigFor(config)
		must(r.T, err)
		transport := &http.Transport{
			TLSClientConfig: tls, TLSHandshakeTimeout: 10 * time.Second, ForceAttemptHTTP2: true,
			HTTP2: &http.HTTP2Config{SendPingTimeout: time.Second, PingTimeout: 3 * time.Second},
		}
		r.Cleanup(transport.CloseIdleConnections)
		config.TLSClientConfig, config.Transport = rest.TLSClientConfig{}, transport
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return through{&r.tap, next} })
	return config
}

func (r *rig) grant(verbs ...string) {
	for _, verb := range verbs {
		revoke, err := r.user.Grant(r.Context(), r.namespace, r.kind.resource.Group, r.kind.resource.Resource, verb)
		must(r.T, err)
		r.revokers[verb] = revoke
	}
}

// revoke also ends the open watch, which would outlive the permission.
func (r *rig) revoke(verbs ...string) {
	for _, verb := range verbs {
		must(r.T, r.revokers[verb](r.Context()))
	}
	r.proxy.Disconnect()
}

func (r *rig) start() {
	if !r.started {
		r.started = true
		r.factory.StartWithContext(r.ctx)
	}
}

// warm gives the rig some objects, and waits until it watches them.
func (r *rig) warm() *rig {
	r.change()
	r.start()
	r.awaitHealth()
	return r
}

func (r *rig) create(name string) {
	r.writes++
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(r.kind.resource.GroupVersion().WithKind(r.kind.name))
	obj.SetName(name)
	obj.SetAnnotations(map[string]string{contents: fmt.Sprint(secret, r.writes)})
	created, err := r.objects.Create(r.Context(), obj, metav1.CreateOptions{})
	must(r.T, err)
	r.ledger.editLive(func(live map[types.UID]bool) { live[created.GetUID()] = true })
}

func (r *rig) patch(name, patch string) (version string) {
	patched, err := r.objects.Patch(r.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(r.T, err)
	return patched.GetResourceVersion()
}

func (r *rig) update(name string) (version string) {
	r.writes++
	return r.patch(name, fmt.Sprintf(`{"metadata":{"annotations":{%q:"%s%d"}}}`, contents, secret, r.writes))
}

func (r *rig) delete(name string, uid types.UID) {
	r.ledger.editLive(func(live map[types.UID]bool) { delete(live, uid) })
	must(r.T, r.objects.Delete(r.Context(), name, metav1.DeleteOptions{}))
}

// change makes one change of every sort, and leaves one object alone.
func (r *rig) change() {
	held := r.onServer()
	for name, obj := range held {
		switch name {
		case "untouched":
		case "updated":
			r.update(name)
		default:
			r.delete(name, obj.UID)
			delete(held, name)
		}
	}
	for _, name := range []string{"untouched", "updated", "replaced", fmt.Sprint("passing-", r.writes)} {
		if _, ok := held[name]; !ok {
			r.create(name)
		}
	}
}

func (r *rig) onServer() map[string]gist {
	list, err := r.objects.List(r.Context(), metav1.ListOptions{})
	must(r.T, err)
	held := map[string]gist{}
	for _, obj := range list.Items {
		held[obj.GetName()] = gistOf(&obj)
	}
	return held
}

func (r *rig) inStore() map[string]gist {
	held := map[string]gist{}
	for _, stored := range r.informer.GetStore().List() {
		obj := stored.(metav1.Object)
		held[obj.GetName()] = gistOf(obj)
	}
	return held
}
