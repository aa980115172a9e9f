//go:build unix

package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// asOperator makes the test binary the operator, so that it runs under -race.
const asOperator = "RUN_AS_OPERATOR"

func TestMain(m *testing.M) {
	if os.Getenv(asOperator) != "" {
		go func() { // The pipe closes if the test is killed.
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(3)
		}()
		main()
	}
	goleak.VerifyTestMain(m)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// apply creates the objects in a shipped manifest.
func apply(t *testing.T, s *server.Server, name string) {
	text, err := os.ReadFile(filepath.Join("manifests", name))
	must(t, err)
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(string(text))); ; {
		var obj unstructured.Unstructured
		if err = decoder.Decode(&obj); errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
		_, err = dynamic.NewForConfigOrDie(s.Config()).Resource(resource).Namespace(obj.GetNamespace()).
			Create(t.Context(), &obj, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		must(t, err)
	}
}

// mount is a directory that changes as a mounted ConfigMap does.
type mount struct {
	t   *testing.T
	dir string
}

func newMount(t *testing.T, text string) mount {
	m := mount{t: t, dir: t.TempDir()}
	m.swap(text)
	must(t, os.Symlink("..data/config.yaml", m.path()))
	return m
}

func (m mount) path() string { return filepath.Join(m.dir, "config.yaml") }

func (m mount) swap(text string) {
	version, err := os.MkdirTemp(m.dir, "..")
	must(m.t, err)
	must(m.t, os.WriteFile(filepath.Join(version, "config.yaml"), []byte(text), 0o600))
	must(m.t, os.Symlink(version, filepath.Join(m.dir, "..data_tmp")))
	must(m.t, os.Rename(filepath.Join(m.dir, "..data_tmp"), filepath.Join(m.dir, "..data")))
}

// operator is a process, and the proxy that it reaches the server through.
type operator struct {
	*proxy.Proxy
	t            *testing.T
	cmd          *exec.Cmd
	log, address string
}

func startOperator(t *testing.T, as server.Access, m mount, flags ...string) *operator {
	p, err := proxy.Start(as, proxy.HTTP2)
	must(t, err)
	port, err := server.ReservePort()
	must(t, err)
	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: p.Host, CertificateAuthorityData: p.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: p.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, kubeconfig))

	o := &operator{Proxy: p, t: t, log: filepath.Join(dir, "log"), address: port.Address()}
	o.cmd = exec.Command(os.Args[0], append([]string{"--kubeconfig", kubeconfig, "--config", m.path(), "--listen", o.address}, flags...)...)
	o.cmd.Env = []string{asOperator + "=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	log, err := os.Create(o.log)
	must(t, err)
	o.cmd.Stderr = log
	// In a group of its own, one that is paused is hung up on and woken if the test dies.
	o.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = o.cmd.StdinPipe()
	must(t, err)
	must(t, errors.Join(o.cmd.Start(), log.Close()))
	t.Cleanup(func() {
		_, _ = o.cmd.Process.Kill(), o.cmd.Wait() // It has usually exited.
		if t.Failed() {
			t.Logf("the log of the operator with %q:\n%s", flags, o.logged())
		}
		port.Release()
		must(t, p.Stop())
	})
	return o
}

func (o *operator) logged() string {
	text, err := os.ReadFile(o.log)
	must(o.t, err)
	return string(text)
}

func (o *operator) awaitLog(text string) {
	o.t.Helper()
	eventually(o.t, "it logs "+text, func() bool { return strings.Contains(o.logged(), text) })
}

func (o *operator) awaitPage(path string, status int, text string) {
	o.t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	eventually(o.t, path+" says "+text, func() bool {
		response, err := client.Get("http://" + o.address + path)
		if err != nil {
			return false
		}
		body, err := io.ReadAll(response.Body)
		must(o.t, errors.Join(err, response.Body.Close()))
		return response.StatusCode == status && strings.Contains(string(body), text)
	})
}

func (o *operator) terminate() {
	o.t.Helper()
	must(o.t, o.cmd.Process.Signal(syscall.SIGTERM))
	must(o.t, o.cmd.Wait())
}
