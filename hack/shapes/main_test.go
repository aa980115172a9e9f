// Package shapes runs programs in the shapes of real operators through lost leases on kube-apiserver:
// on controller-runtime's manager, on ours with one line changed, and in SetupEveryTerm.
package shapes

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

// patience bounds every wait. No test should come near it.
const patience = 2 * time.Minute

var must = servertest.Must

// api is the server that the tests share, once one of them has called startAPI.
var api *server.Server

var startAPI = sync.OnceValue(func() (err error) {
	api, err = server.Kube(context.Background())
	return err
})

func TestMain(m *testing.M) {
	if spec := os.Getenv(asProgram); spec != "" {
		fmt.Fprintln(os.Stderr, exitPrefix, runProgram(spec))
		os.Exit(1)
	}
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	code := m.Run()
	var err error
	if api != nil {
		err = api.Stop()
	}
	if err == nil && code == 0 {
		err = goleak.Find()
	}
	if err != nil {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}

// site is a namespace with three ConfigMaps, and a proxy for the program that works in it.
type site struct {
	*testing.T
	namespace string
	direct    client.Client // It has no cache, proxy or rate limit.
	proxy     *proxy.Proxy
}

var (
	objects    = []string{"a", "b", "c"}
	namespaces atomic.Int64
	leases     = proxy.PathContains("/leases")
)

func newSite(t *testing.T) *site {
	must(t, startAPI())
	s := &site{T: t, namespace: fmt.Sprint("site-", namespaces.Add(1))}
	var err error
	s.direct, err = client.New(api.Config(), client.Options{})
	must(t, err)
	s.proxy, err = proxy.Start(api.Access, proxy.HTTP2)
	must(t, err)
	t.Cleanup(func() { must(t, s.proxy.Stop()) })
	s.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}})
	for _, name := range objects {
		s.create(&corev1.ConfigMap{ObjectMeta: s.named(name)})
	}
	return s
}

func (s *site) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func (s *site) create(obj client.Object) {
	s.Helper()
	must(s, s.direct.Create(s.Context(), obj))
}

// setVersion writes to each of the three ConfigMaps.
func (s *site) setVersion(version string) {
	for _, name := range objects {
		must(s, s.direct.Patch(s.Context(), &corev1.ConfigMap{ObjectMeta: s.named(name)}, merge(`{"data": {"version": %q}}`, version)))
	}
}

// giveLeaseTo names a holder for an hour, or with "" frees the lease.
func (s *site) giveLeaseTo(holder string) {
	lease := &coordinationv1.Lease{ObjectMeta: s.named(s.namespace)}
	must(s, s.direct.Patch(s.Context(), lease, merge(`{"spec": {"holderIdentity": %q, "leaseDurationSeconds": 3600}}`, holder)))
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	if err := wait.PollUntilContextTimeout(s.Context(), 100*time.Millisecond, patience, true, func(context.Context) (bool, error) { return holds(), nil }); err != nil {
		s.Fatalf("waiting until %s: %v", what, err)
	}
}

// awaitLeaseRequests lets time pass by the program's own clock, however slowly it is running.
func (s *site) awaitLeaseRequests(more int) {
	s.Helper()
	before := len(s.proxy.Requests(leases))
	s.eventually("the program has asked about its lease", func() bool { return len(s.proxy.Requests(leases)) >= before+more })
}

func merge(format string, args ...any) client.Patch {
	return client.RawPatch(client.Merge.Type(), fmt.Appendf(nil, format, args...))
}

// plainWatches are those of ConfigMaps that are no streamed list.
func plainWatches(r proxy.Request) bool {
	return strings.HasSuffix(r.Path, "/configmaps") && proxy.Watches(r) && !proxy.StreamingLists(r)
}

// fullLists leaves out those that prove freshness, which ask for one object or only for metadata.
func fullLists(r proxy.Request) bool {
	proves := r.Query.Get("limit") == "1" || strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
	return strings.HasSuffix(r.Path, "/configmaps") && !proves && (proxy.Reads(r) || proxy.StreamingLists(r))
}
