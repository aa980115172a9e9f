// Package e2e checks the informers against real API servers.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/hack/internal/crds"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// patience bounds every wait. No test should come near it.
const patience = 2 * time.Minute

// backend is a server that the tests share, started on first use.
type backend struct {
	name  string
	start server.Starter
	// hasNamespaces says that a namespace must exist before its objects can.
	hasNamespaces bool

	once    sync.Once
	running *server.Server
	err     error
}

var backends = []*backend{
	{name: "embedded", start: server.Embedded},
	{name: "kube-apiserver", start: server.Kube, hasNamespaces: true},
}

type stoppingServers struct{ *testing.M }

func (m stoppingServers) Run() int {
	code := m.M.Run()
	for _, b := range backends {
		if errors.Is(b.err, server.ErrNoAssets) {
			fmt.Println("SKIPPED:", b.err) // A test's own skip shows only with -v.
		}
		if b.running == nil {
			continue
		}
		if err := b.running.Stop(); err != nil {
			fmt.Println(err)
			code = 1
		}
	}
	return code
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(stoppingServers{m}) }

// cluster is a server, and a namespace on it that is one test's own.
type cluster struct {
	*testing.T
	*server.Server
	ctx       context.Context
	namespace string
}

var namespaces atomic.Int64

func onEachServer(t *testing.T, test func(*cluster)) {
	for _, b := range backends {
		t.Run(b.name, func(t *testing.T) { on(t, b, test) })
	}
}

func on(t *testing.T, b *backend, test func(*cluster)) {
	b.once.Do(func() {
		ctx := context.Background()
		if b.running, b.err = b.start(ctx); b.err == nil {
			b.err = errors.Join(crds.Install(ctx, b.running.Config(), crds.Example), crds.Install(ctx, b.running.Config(), crds.NFD))
		}
	})
	if errors.Is(b.err, server.ErrNoAssets) && os.Getenv("CI") != "true" {
		t.Skip(b.err)
	}
	must(t, b.err)

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c := &cluster{T: t, Server: b.running, ctx: ctx, namespace: fmt.Sprint("test-", namespaces.Add(1))}
	if b.hasNamespaces {
		namespace := &unstructured.Unstructured{}
		namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
		namespace.SetName(c.namespace)
		_, err := dynamic.NewForConfigOrDie(c.Config()).Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Create(ctx, namespace, metav1.CreateOptions{})
		must(t, err)
	}
	test(c)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t *testing.T, what string, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.Helper()
	if err := wait.PollUntilContextCancel(c.ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) { return holds(), nil }); err != nil {
		c.Fatalf("waiting until %s: %v", what, err)
	}
}

// wire sees, and may edit, the requests of one client.
type wire struct {
	next http.RoundTripper

	mu        sync.Mutex
	edit      func(*http.Request)
	exchanges []exchange
}

type exchange struct{ verb, contentType string }

func (c *cluster) tap() (*rest.Config, *wire) {
	config, w := c.Config(), &wire{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		w.next = next
		return w
	})
	return config, w
}

func (w *wire) RoundTrip(request *http.Request) (*http.Response, error) {
	w.mu.Lock()
	edit := w.edit
	w.mu.Unlock()
	if edit != nil {
		request = request.Clone(request.Context())
		edit(request)
	}
	response, err := w.next.RoundTrip(request)
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.exchanges = append(w.exchanges, exchange{verbOf(request), response.Header.Get("Content-Type")})
	}
	return response, err
}

func verbOf(request *http.Request) string {
	switch query := request.URL.Query(); {
	case query.Has("sendInitialEvents"):
		return "stream"
	case query.Has("watch"):
		return "watch"
	case strings.Contains(request.Header.Get("Accept"), "PartialObjectMetadataList"):
		return "metadata"
	default:
		return "list"
	}
}

// setParam makes requests of one verb go out with another value for a parameter.
func (w *wire) setParam(verb, name string, value func(old string) string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.edit = func(request *http.Request) {
		if query := request.URL.Query(); verbOf(request) == verb {
			query.Set(name, value(query.Get(name)))
			request.URL.RawQuery = query.Encode()
		}
	}
}

func (w *wire) take() []exchange {
	w.mu.Lock()
	defer w.mu.Unlock()
	exchanges := w.exchanges
	w.exchanges = nil
	return exchanges
}

func count(exchanges []exchange, verbs ...string) (n int) {
	for _, e := range exchanges {
		if slices.Contains(verbs, e.verb) {
			n++
		}
	}
	return n
}
