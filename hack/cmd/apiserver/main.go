// Command apiserver is a real API server for custom resources that needs only
// Go: apiextensions-apiserver and etcd in one process, on loopback.
//
// Usage: apiserver DIR [FLAG...]
//
// It keeps everything in the empty DIR, prints one line of JSON that says how to reach
// it, and runs until its standard input ends. It then removes DIR, so it leaves
// nothing behind even if its parent is killed. The flags are apiextensions-apiserver's.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	servertesting "k8s.io/apiextensions-apiserver/pkg/cmd/server/testing"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/safeinformer/safeinformer/hack/internal/server"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: apiserver DIR [FLAG...]")
	}
	dir := os.Args[1]
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		log.Fatalf("%s must be an empty directory, since it will be removed", dir)
	}
	// A dead parent also closes the pipe of our log, and must not end the clean-up.
	signal.Ignore(syscall.SIGPIPE)
	done := make(chan error, 2)
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		done <- err
	}()
	go func() {
		if err := serve(dir, os.Args[2:]); err != nil {
			done <- err
		}
	}()
	// The data is thrown away, so there is nothing to shut down in order.
	if err := errors.Join(<-done, os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func serve(dir string, flags []string) error {
	// The test server puts its certificates in the temporary directory.
	if err := os.Setenv("TMPDIR", dir); err != nil {
		return err
	}
	etcdAddress, err := startEtcd(filepath.Join(dir, "etcd"))
	if err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	// The server insists on a kube-apiserver to delegate to, and would otherwise
	// look for the cluster that it runs in. Its own token needs none.
	delegate := filepath.Join(dir, "kubeconfig")
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"none": {Server: "http://" + etcdAddress}},
		Contexts:       map[string]*clientcmdapi.Context{"none": {Cluster: "none"}},
		CurrentContext: "none",
	}, delegate); err != nil {
		return err
	}
	started, err := servertesting.StartTestServer(logger{}, nil, append([]string{
		"--etcd-servers=http://" + etcdAddress,
		"--kubeconfig=" + delegate,
		"--authentication-kubeconfig=" + delegate,
		"--authorization-kubeconfig=" + delegate,
		"--authentication-skip-lookup",
		"--enable-priority-and-fairness=false",
		"--disable-admission-plugins=NamespaceLifecycle,MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy,MutatingAdmissionPolicy",
	}, flags...), nil)
	if err != nil {
		return fmt.Errorf("start the API server: %w", err)
	}
	config := started.ClientConfig
	return json.NewEncoder(os.Stdout).Encode(server.Access{
		Host: config.Host, Token: config.BearerToken, CA: config.CAData, ServerName: config.ServerName,
	})
}

func startEtcd(dir string) (address string, err error) {
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenClientUrls, config.AdvertiseClientUrls = anyPort, anyPort
	config.ListenPeerUrls, config.AdvertisePeerUrls = anyPort, anyPort
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.EnableGRPCGateway = false
	config.UnsafeNoFsync = true
	config.LogLevel = "error"
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return "", err
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return etcd.Clients[0].Addr().String(), nil
	case <-time.After(time.Minute):
		return "", errors.New("not ready after a minute")
	}
}

type logger struct{}

func (logger) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (logger) Errorf(format string, args ...any) { log.Printf(format, args...) }
func (logger) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

// To set a feature gate, the test server wants these methods of a testing.TB too.

func (logger) Error(args ...any) { log.Print(args...) }
func (logger) Fatal(args ...any) { log.Fatal(args...) }
func (logger) Name() string      { return "apiserver" }
func (logger) Helper()           {}
func (logger) Cleanup(func())    {}
