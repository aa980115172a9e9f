// Package controllerruntime checks package controllerruntime, and informer.New under
// controller-runtime's own cache, on real API servers.
package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/crds"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// patience bounds every wait. No test should come near it.
const patience = 2 * time.Minute

// running is the server that the tests share, once one of them has asked for it.
var running *server.Server

var kube = sync.OnceValue(func() (err error) {
	if running, err = server.Kube(context.Background()); err != nil {
		return err
	}
	return crds.Install(context.Background(), running.Config(), crds.Example)
})

type stoppingTheServer struct{ *testing.M }

func (m stoppingTheServer) Run() int {
	code := m.M.Run()
	if running != nil {
		if err := running.Stop(); err != nil {
			fmt.Println(err)
			return 1
		}
	}
	return code
}

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	// client-go's informer can leave this behind when it stops a metadata-only watch.
	goleak.VerifyTestMain(stoppingTheServer{m}, goleak.IgnoreTopFunction("k8s.io/apimachinery/pkg/watch.(*filteredWatch).loop"))
}

type cluster struct {
	*testing.T
	ctx    context.Context
	config *rest.Config
	scheme *runtime.Scheme
	direct client.Client // It has no cache.
}

func onKube(t *testing.T) *cluster {
	err := kube()
	if errors.Is(err, server.ErrNoAssets) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	must(t, err)
	c := on(t, running)
	c.direct, err = client.New(running.Config(), client.Options{Scheme: c.scheme})
	must(t, err)
	return c
}

func on(t *testing.T, s *server.Server) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	c := &cluster{T: t, ctx: ctx, config: s.Config(), scheme: runtime.NewScheme()}
	must(t, errors.Join(clientscheme.AddToScheme(c.scheme), gardenv1.AddToScheme(c.scheme)))
	return c
}

var namespaces atomic.Int64

func (c *cluster) namespace() string {
	name := fmt.Sprint("test-", namespaces.Add(1))
	must(c.T, c.direct.Create(c.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return name
}

// options returns those of a manager that opens no port.
func (c *cluster) options() manager.Options {
	options := manager.Options{Scheme: c.scheme}
	options.Metrics.BindAddress = "0"
	options.Controller.SkipNameValidation = new(true)
	return options
}

// start runs a manager or a cache. stop waits for it to return.
func (c *cluster) start(r manager.Runnable) (stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	done := make(chan error, 1)
	go func() { done <- r.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			c.Error(err)
		}
	})
	c.Cleanup(stop)
	return stop
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.Helper()
	if err := wait.PollUntilContextCancel(c.ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) { return holds(), nil }); err != nil {
		c.Fatalf("waiting until %s: %v", what, err)
	}
}

func cactus(namespace, name, greenhouse string) *gardenv1.Cactus {
	return &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: gardenv1.CactusSpec{Greenhouse: greenhouse}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
