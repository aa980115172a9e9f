// Package tenants checks optional namespaces, groups, shards and the waits for a
// program's own writes, on real API servers with RBAC and the default rate limit.
package tenants

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/hack/internal/crds"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

// patience bounds every wait. No test should come near it.
const patience = 4 * time.Minute

var (
	must = servertest.Must
	soak = os.Getenv("SOAK") != ""

	gardenGroup = gardenv1.SchemeGroupVersion.Group
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// TestTenants runs its parts at once, however few the processors: the longest mostly
// waits for its rate limiter. They share a kube-apiserver, in namespaces of their own.
func TestTenants(t *testing.T) {
	t.Parallel()
	kube := newSite(t, server.Kube)
	var parts sync.WaitGroup
	parts.Go(func() { t.Run("churn", func(t *testing.T) { testChurn(t, kube) }) })
	parts.Go(func() {
		t.Run("own writes", func(t *testing.T) { testOwnWrites(t, kube) })
		t.Run("shards in the client", func(t *testing.T) { testShardsInTheClient(t, kube) })
	})
	parts.Wait()
}

// clients reach the two kinds that the tests use.
type clients struct {
	garden versioned.Interface
	core   kubernetes.Interface
}

func newClients(config *rest.Config) clients {
	return clients{versioned.NewForConfigOrDie(config), kubernetes.NewForConfigOrDie(config)}
}

// site is a server that serves cacti, with its administrator's clients, which have no rate limit.
type site struct {
	*server.Server
	clients
}

func newSite(t *testing.T, start server.Starter) site {
	s := servertest.Start(t, start)
	must(t, crds.Install(t.Context(), s.Config(), crds.Example))
	return site{s, newClients(s.Config())}
}

// grant allows verbs on a resource in a namespace, or everywhere if that is empty.
func grant(t *testing.T, user *server.User, namespace, group, resource string, verbs ...string) {
	_, err := user.Grant(t.Context(), namespace, group, resource, verbs...)
	must(t, err)
}

// behindProxy returns a proxy, and a configuration for it that has the default rate limit.
func behindProxy(t *testing.T, as server.Access) (*proxy.Proxy, *rest.Config) {
	p, err := proxy.Start(as, proxy.HTTP2)
	must(t, err)
	t.Cleanup(func() { must(t, p.Stop()) })
	config := p.Config()
	config.QPS = 0
	return p, config
}

func numbered(prefix string, count int) (names []string) {
	for n := range count {
		names = append(names, fmt.Sprintf("%s-%03d", prefix, n))
	}
	return names
}

// forEach calls do for each item, a few at a time.
func forEach[T any](t *testing.T, items []T, do func(T) error) {
	t.Helper()
	var calls errgroup.Group
	calls.SetLimit(8)
	for _, item := range items {
		calls.Go(func() error { return do(item) })
	}
	must(t, calls.Wait())
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually polls until check returns nil, and otherwise fails with its last error.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	var last error
	if err := wait.PollUntilContextCancel(bounded(t), 200*time.Millisecond, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}); err != nil {
		t.Fatalf("%v: %v", err, last)
	}
}

// awaitWatches returns once no stream has a request left to make.
func awaitWatches(t *testing.T, f factory.Lifecycle) {
	t.Helper()
	eventually(t, func() error {
		status := f.InformerStatus()
		for _, i := range status.Informers {
			if i.State != factory.Watching {
				return fmt.Errorf("not every stream is watching:\n%v", status)
			}
		}
		return nil
	})
}

// versions has the resourceVersion of each key.
type versions map[string]string

func (v versions) add(obj metav1.Object) {
	v[cache.MetaObjectToName(obj).String()] = obj.GetResourceVersion()
}

func versionsIn(i cache.SharedInformer) versions {
	all := versions{}
	for _, obj := range i.GetStore().List() {
		all.add(obj.(metav1.Object))
	}
	return all
}

func same[T any](what string, got, want T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}
