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
func Embedded(ctx context.Context) (*Server, error) {
	// The binary is built without -race, and stays in Go's build cache.
	var problems bytes.Buffer
	build := exec.CommandContext(ctx, "go", "tool", "-n", embeddedPackage)
	build.Stderr = &problems
	build.Cancel = func() error { return build.Process.Signal(os.Interrupt) } // so that it cleans up
	binary, err := build.Output()
	if err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", embeddedPackage, err, &problems)
	}

	return start(func(s *Server) error {
		cmd := exec.Command(strings.TrimSpace(string(binary)), s.dir)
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
