package server

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

const embeddedPackage = "github.com/safeinformer/safeinformer/hack/cmd/apiserver"

// Embedded starts apiextensions-apiserver on an embedded etcd. It serves custom
// resources and their definitions, and needs only Go. The working directory must
// be inside this module.
func Embedded(ctx context.Context) (*Server, error) { return embedded(ctx, nil) }

// Sharding is a flag for [EmbeddedWith] that makes the server honour shard selectors.
const Sharding = "--feature-gates=ShardedListAndWatch=true"

// EmbeddedWith is [Embedded] with more flags for the server.
func EmbeddedWith(flags ...string) Starter {
	return func(ctx context.Context) (*Server, error) { return embedded(ctx, flags) }
}

func embedded(ctx context.Context, flags []string) (*Server, error) {
	binary, err := buildEmbedded(ctx)
	if err != nil {
		return nil, err
	}
	return start(func(s *Server) error {
		cmd := exec.Command(binary, append([]string{s.dir}, flags...)...)
		// If we are killed, the pipe closes, and the child cleans up and exits.
		if _, err := cmd.StdinPipe(); err != nil {
			return err
		}
		output, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		p, err := s.spawn(cmd)
		if err != nil {
			return err
		}
		s.api = p
		defer context.AfterFunc(ctx, p.kill)()
		if err := json.NewDecoder(output).Decode(&s.Access); err != nil {
			return fmt.Errorf("the embedded API server did not start: %w", err)
		}
		return nil
	})
}

// buildEmbedded returns the path of the server in Go's build cache, built without
// -race. "go tool -n" ignores the compiler flags that a user has set, and would compile it all again.
func buildEmbedded(ctx context.Context) (binary string, err error) {
	// The run that links it prints a temporary path instead.
	for range 2 {
		var problems bytes.Buffer
		build := exec.CommandContext(ctx, "go", "run", "-exec=echo", embeddedPackage)
		build.Stderr = &problems
		build.Cancel = func() error { return build.Process.Signal(os.Interrupt) } // so that it cleans up
		var output []byte
		if output, err = build.Output(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", embeddedPackage, err, &problems)
		}
		binary = strings.TrimSpace(string(output))
		if _, err = os.Stat(binary); err == nil {
			break
		}
	}
	return binary, err
}
