// Package server starts real API servers for tests and the demo.
//
// Each is a child process on loopback with a store of its own. None reads a
// kubeconfig, so nothing here can reach a cluster that somebody uses.
package server

import (
	"context"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/rest"
)

// Access says how to reach a server, and as whom. A [Server]'s is its administrator's.
type Access struct {
	Host       string
	Token      string
	CA         []byte
	ServerName string
}

// Config returns a new client configuration, with no rate limit.
func (a Access) Config() *rest.Config {
	return &rest.Config{
		Host:            a.Host,
		BearerToken:     a.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: a.CA, ServerName: a.ServerName},
		QPS:             -1,
	}
}

// Server is a running API server. Calls that stop, start or pause it must not overlap.
type Server struct {
	Access
	dir       string
	processes []*process
	ports     []*Port
	// api is the process that serves the API.
	api *process
	// kube is nil for the embedded server.
	kube *kube
}

// Starter is [Embedded] or [Kube].
type Starter func(context.Context) (*Server, error)

// start gives launch a server with a directory, and cleans up if it fails.
func start(launch func(*Server) error) (*Server, error) {
	dir, err := os.MkdirTemp("", "safeinformer-")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir}
	if err := launch(s); err != nil {
		_ = s.Stop() // The first error is the one that explains.
		var logs strings.Builder
		for _, p := range s.processes {
			fmt.Fprintf(&logs, "\n%s", p.tail())
		}
		return nil, fmt.Errorf("%w%s", err, logs.String())
	}
	return s, nil
}

// Stop ends the server's processes and removes its files.
func (s *Server) Stop() error {
	for _, p := range s.processes {
		p.kill()
	}
	for _, port := range s.ports {
		port.Release()
	}
	s.ports = nil
	return os.RemoveAll(s.dir)
}
