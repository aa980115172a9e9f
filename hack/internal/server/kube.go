package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// ErrNoAssets is why [Kube] fails on a machine without the binaries.
var ErrNoAssets = errors.New(`kube-apiserver and etcd were not found: run "make test", or export KUBEBUILDER_ASSETS="$(hack/scripts/kube-assets.sh)"`)

// Kube starts the kube-apiserver and etcd that are in $KUBEBUILDER_ASSETS.
func Kube(ctx context.Context) (*Server, error) {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	etcd, apiserver := filepath.Join(assets, "etcd"), filepath.Join(assets, "kube-apiserver")
	for _, binary := range []string{etcd, apiserver} {
		if _, err := os.Stat(binary); assets == "" || err != nil {
			return nil, ErrNoAssets
		}
	}
	return start(func(s *Server) error {
		ports, err := freePorts(3)
		if err != nil {
			return err
		}
		store, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
		s.Host = "https://127.0.0.1:" + ports[2]
		if err := s.writeCredentials(); err != nil {
			return err
		}
		for _, cmd := range []*exec.Cmd{
			exec.Command(etcd, "--data-dir=etcd",
				"--listen-client-urls="+store, "--advertise-client-urls="+store,
				"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer),
			exec.Command(apiserver, "--etcd-servers="+store,
				"--bind-address=127.0.0.1", "--secure-port="+ports[2],
				"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
				"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
				"--service-account-key-file=tls.key", "--service-account-signing-key-file=tls.key", "--service-account-issuer="+s.Host,
				"--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
		} {
			// An empty environment: ETCD_* variables would change what etcd joins.
			cmd.Dir, cmd.Env = s.dir, []string{}
			dieWithParent(cmd)
			if _, err := s.spawn(cmd); err != nil {
				return err
			}
		}
		return s.awaitReady(ctx)
	})
}

func freePorts(n int) ([]string, error) {
	ports := make([]string, n)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() //nolint:errcheck // Held until all are chosen, so that they differ.
		ports[i] = fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

func (s *Server) writeCredentials() error {
	certificates, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	s.CA, s.Token = certificates, rand.Text()
	return errors.Join(
		cert.WriteCert(filepath.Join(s.dir, "tls.crt"), certificates),
		keyutil.WriteKey(filepath.Join(s.dir, "tls.key"), key),
		os.WriteFile(filepath.Join(s.dir, "tokens.csv"), []byte(s.Token+",admin,admin,system:masters\n"), 0o600),
	)
}

func (s *Server) awaitReady(ctx context.Context) error {
	client, err := rest.HTTPClientFor(s.Config())
	if err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		for _, p := range s.processes {
			select {
			case <-p.exited:
				return false, fmt.Errorf("%s exited", filepath.Base(p.cmd.Path))
			default:
			}
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Host+"/readyz", nil)
		if err != nil {
			return false, err
		}
		response, err := client.Do(request)
		if err != nil {
			return false, nil //nolint:nilerr // It is not listening yet.
		}
		return response.StatusCode == http.StatusOK, response.Body.Close()
	})
	if err != nil {
		return fmt.Errorf("kube-apiserver did not become ready: %w", err)
	}
	return nil
}
