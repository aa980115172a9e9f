// Package servertest ties a real API server to a test.
package servertest

import (
	"errors"
	"os"
	"testing"

	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// Start starts a server, and stops it when t and its subtests are done.
func Start(t testing.TB, start server.Starter) *server.Server {
	t.Helper()
	s, err := start(t.Context())
	Must(t, err)
	t.Cleanup(func() {
		if err := s.Stop(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Must ends the test on an error. Missing binaries skip it, except under CI=true.
func Must(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, server.ErrNoAssets) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
