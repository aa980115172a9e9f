package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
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

// NoStreamingLists is a flag for [KubeOptions] that makes the server refuse them.
const NoStreamingLists = "--feature-gates=WatchList=false"

// KubeOptions change what [KubeWith] starts.
type KubeOptions struct {
	// APIServer and Etcd are binaries to use in place of those in $KUBEBUILDER_ASSETS.
	APIServer, Etcd string
	// Flags are added to kube-apiserver's.
	Flags []string
}

// kube is how to run a kube-apiserver and its etcd again.
type kube struct {
	KubeOptions
	store, peer, secure *Port
	etcd                *process
}

// Kube starts the kube-apiserver and etcd that are in $KUBEBUILDER_ASSETS, with RBAC.
func Kube(ctx context.Context) (*Server, error) { return KubeWith(KubeOptions{})(ctx) }

// KubeWith is [Kube] with options.
func KubeWith(options KubeOptions) Starter {
	return func(ctx context.Context) (*Server, error) {
		k := &kube{KubeOptions: options}
		if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
			k.APIServer = cmp.Or(k.APIServer, filepath.Join(assets, "kube-apiserver"))
			k.Etcd = cmp.Or(k.Etcd, filepath.Join(assets, "etcd"))
		}
		if !exists(k.APIServer) || !exists(k.Etcd) {
			return nil, ErrNoAssets
		}
		return start(func(s *Server) (err error) {
			s.kube = k
			for _, port := range []**Port{&k.store, &k.peer, &k.secure} {
				if *port, err = ReservePort(); err != nil {
					return err
				}
				s.ports = append(s.ports, *port)
			}
			s.Host = "https://" + k.secure.Address()
			if err := s.writeCredentials(); err != nil {
				return err
			}
			if err := s.startEtcd(); err != nil {
				return err
			}
			return s.startAPIServer(ctx)
		})
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// command has an empty environment: ETCD_* variables would change what etcd joins.
func (s *Server) command(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.Env = s.dir, []string{}
	dieWithParent(cmd)
	return cmd
}

// memberFlags are those that etcd and a restore must agree on.
func (k *kube) memberFlags() []string {
	peer := "http://" + k.peer.Address()
	return []string{"--data-dir=etcd", "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer}
}

func (s *Server) startEtcd() (err error) {
	k := s.kube
	store := "http://" + k.store.Address()
	k.etcd, err = s.spawn(s.command(context.Background(), k.Etcd, append(k.memberFlags(),
		"--listen-client-urls="+store, "--advertise-client-urls="+store, "--listen-peer-urls=http://"+k.peer.Address())...))
	return err
}

func (s *Server) startAPIServer(ctx context.Context) (err error) {
	k := s.kube
	s.api, err = s.spawn(s.command(context.Background(), k.APIServer, append([]string{
		"--etcd-servers=http://" + k.store.Address(),
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", k.secure.number),
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
		"--service-account-key-file=tls.key", "--service-account-signing-key-file=tls.key", "--service-account-issuer=" + s.Host,
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
	}, k.Flags...)...))
	if err != nil {
		return err
	}
	return s.awaitReady(ctx)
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
		for _, p := range []*process{s.kube.etcd, s.api} {
			select {
			case <-p.exited:
				return false, fmt.Errorf("%s exited; %s", filepath.Base(p.cmd.Path), p.tail())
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
