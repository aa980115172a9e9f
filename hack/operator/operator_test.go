//go:build unix

package main

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

const leading = `safeinformer_election_leading{elector="garden",lease="garden/gardener"} 1`

var leases = proxy.PathContains("/leases")

// garden is a server with the shipped manifests, and nothing more, applied.
type garden struct {
	*testing.T
	*server.Server
	gardener *server.User
	// shipped is the sample configuration file.
	shipped string
}

func TestOperator(t *testing.T) {
	s := servertest.Start(t, server.Kube)
	apply(t, s, "crd.yaml")
	apply(t, s, "rbac.yaml")
	gardener, err := s.User(t.Context(), "garden", "gardener")
	must(t, err)
	shipped, err := os.ReadFile("config.yaml")
	must(t, err)
	eventually(t, "cacti are served", func() bool {
		_, err := versioned.NewForConfigOrDie(gardener.Config()).GardenV1().Cacti("garden").List(t.Context(), metav1.ListOptions{})
		return err == nil
	})
	for name, test := range map[string]func(garden){
		"failover": testFailover, "reload": testReload, "bad start": testBadStart, "tenants": testTenants, "shards": testShards,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(garden{T: t, Server: s, gardener: gardener, shipped: string(shipped)})
		})
	}
}

func (g garden) plant(namespace, name, care string) {
	cactus := &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"care": care}}}
	_, err := versioned.NewForConfigOrDie(g.Config()).GardenV1().Cacti(namespace).Create(g.Context(), cactus, metav1.CreateOptions{})
	must(g, err)
}

func (g garden) tended(namespace, name string) bool {
	cactus, err := versioned.NewForConfigOrDie(g.Config()).GardenV1().Cacti(namespace).Get(g.Context(), name, metav1.GetOptions{})
	must(g, err)
	return cactus.Status.ObservedGeneration == cactus.Generation
}

func (g garden) awaitTended(namespace, name string) {
	g.Helper()
	eventually(g.T, name+" is tended", func() bool { return g.tended(namespace, name) })
}

// bind repeats the shipped RoleBinding in a namespace, as its comment says to.
func (g garden) bind(namespace string) {
	rbac := kubernetes.NewForConfigOrDie(g.Config()).RbacV1()
	binding, err := rbac.RoleBindings("garden").Get(g.Context(), "gardener", metav1.GetOptions{})
	must(g, err)
	binding.ObjectMeta = metav1.ObjectMeta{Name: "gardener"}
	_, err = rbac.RoleBindings(namespace).Create(g.Context(), binding, metav1.CreateOptions{})
	must(g, err)
	must(g, g.gardener.AwaitAllowed(g.Context(), authorizationv1.ResourceAttributes{Namespace: namespace, Group: "garden.example.com", Resource: "cacti", Verb: "list"}, true))
}

func testFailover(g garden) {
	m := newMount(g.T, g.shipped)
	timings := []string{"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=250ms"}
	g.plant("garden", "saguaro", "operator")
	g.plant("garden", "bonsai", "manual")
	a := startOperator(g.T, g.gardener.Access, m, timings...)
	g.awaitTended("garden", "saguaro")
	b := startOperator(g.T, g.gardener.Access, m, timings...)
	b.awaitPage("/healthz", http.StatusOK, "Standby")
	b.awaitPage("/readyz", http.StatusOK, "ok")
	b.awaitPage("/metrics", http.StatusOK, `safeinformer_informer_objects{factory="garden",resource="cacti.v1.garden.example.com"} 1`)

	heal := a.Refuse()
	g.plant("garden", "cholla", "operator")
	g.awaitTended("garden", "cholla")
	b.awaitPage("/metrics", http.StatusOK, leading)
	a.awaitPage("/healthz", http.StatusOK, "Unreachable")
	heal()
	a.awaitPage("/healthz", http.StatusOK, "Standby")

	// A leader that wakes after its lease has expired steps down, and lives on.
	must(g, b.cmd.Process.Signal(syscall.SIGSTOP))
	a.awaitPage("/metrics", http.StatusOK, leading)
	must(g, b.cmd.Process.Signal(syscall.SIGCONT))
	b.awaitPage("/healthz", http.StatusOK, "Standby")

	a.terminate()
	g.plant("garden", "peyote", "operator")
	g.awaitTended("garden", "peyote")
	b.terminate()

	lease, err := kubernetes.NewForConfigOrDie(g.Config()).CoordinationV1().Leases("garden").Get(g.Context(), "gardener", metav1.GetOptions{})
	must(g, err)
	if holder := *lease.Spec.HolderIdentity; holder != "" {
		g.Errorf("%s did not release the lease", holder)
	}
	if g.tended("garden", "bonsai") {
		g.Error("the selector was ignored")
	}
	g.expectAllowed(a, b)
	if requests := a.Requests(func(r proxy.Request) bool { return r.Path == "/api/v1/namespaces" }); len(requests) > 0 {
		g.Errorf("with a list of namespaces, %d requests for all of them", len(requests))
	}
}

func (g garden) expectAllowed(operators ...*operator) {
	for _, o := range operators {
		for _, request := range o.Requests(func(r proxy.Request) bool { return r.Status == http.StatusForbidden }) {
			g.Errorf("the shipped roles do not allow %s %s", request.Method, request.Path)
		}
	}
}

func testReload(g garden) {
	must(g, g.EnsureNamespaces(g.Context(), "desert", "mesa"))
	g.bind("desert")
	g.plant("desert", "first", "operator")
	g.plant("desert", "manual", "manual")
	g.plant("mesa", "far", "operator")
	m := newMount(g.T, "namespaces: [desert]\nselector: care=operator\n")
	o := startOperator(g.T, g.gardener.Access, m, "--leader-elect=false")
	g.awaitTended("desert", "first")

	must(g, o.cmd.Process.Signal(syscall.SIGHUP))
	o.awaitLog("Reloaded the configuration")

	m.swap("namespaces: [desert]\nselecter: care=manual\n")
	o.awaitLog("line 2: selecter: unknown key")
	o.awaitPage("/metrics", http.StatusOK, "gardener_config_current 0")
	m.swap("namespaces: [mesa]\n")
	o.awaitLog("forbidden")
	g.plant("desert", "second", "operator")
	g.awaitTended("desert", "second")
	o.awaitPage("/readyz", http.StatusOK, "ok")
	if g.tended("desert", "manual") {
		g.Error("a configuration that failed changed the selector")
	}

	g.bind("mesa")
	must(g, o.cmd.Process.Signal(syscall.SIGHUP))
	g.awaitTended("mesa", "far")
	o.awaitLog(`"A reload took a cactus out of scope" cactus="desert/first"`)
	o.awaitPage("/metrics", http.StatusOK, "gardener_config_current 1")

	must(g, os.WriteFile(m.path(), []byte("\ufeffnamespaces:\r\n- 'desert'\r\n- mesa\r\nresync: \"1h\"\r\n"), 0o600))
	g.awaitTended("desert", "manual")

	o.BlackHole()
	o.terminate()
	if requests := o.Requests(leases); len(requests) > 0 {
		g.Errorf("with election off, %d requests for Leases", len(requests))
	}
}

func testBadStart(g garden) {
	for want, o := range map[string]*operator{
		"config.yaml: line 1: namespace: unknown key": startOperator(g.T, g.gardener.Access, newMount(g.T, "namespace: garden")),
		"LeaseDuration (5s) must be longer":           startOperator(g.T, g.gardener.Access, newMount(g.T, g.shipped), "--leader-elect-lease-duration=5s"),
		`unexpected argument "false"`:                 startOperator(g.T, g.gardener.Access, newMount(g.T, g.shipped), "--leader-elect", "false"),
	} {
		if err := o.cmd.Wait(); o.cmd.ProcessState.ExitCode() != 1 || !strings.Contains(o.logged(), want) || o.Connections() > 0 {
			g.Errorf("got %v after %d connections, want %q", err, o.Connections(), want)
		}
	}
}
