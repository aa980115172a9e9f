package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// orders tell a child process which program to be. scheme.Isolate cannot be undone, and a race
// fails the process that has it, so each program needs its own.
type orders struct {
	Access    server.Access
	Namespace string
	Clientset string
	Isolate   bool
}

const ordersVariable = "E2E_ORDERS"

func TestAWholeProgramSurvivesAnAddToSchemeLoop(t *testing.T) {
	if given := os.Getenv(ordersVariable); given != "" {
		var o orders
		must(t, json.Unmarshal([]byte(given), &o))
		runProgram(t, o)
		return
	}
	for clientset := range workloads {
		t.Run(clientset+"/isolated", func(t *testing.T) {
			on(t, backends[1], func(c *cluster) {
				if output, err := runChild(c, clientset, true); err != nil {
					t.Errorf("%v\n%s", err, output)
				}
			})
		})
		t.Run(clientset+"/not isolated", func(t *testing.T) {
			if build, _ := debug.ReadBuildInfo(); !slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
				t.Skip("without -race, the crash is a matter of chance")
			}
			on(t, backends[1], func(c *cluster) {
				output, _ := runChild(c, clientset, false)
				if !strings.Contains(output, "runtime.(*Scheme)") || !strings.Contains(output, "DATA RACE") && !strings.Contains(output, "concurrent map") {
					t.Errorf("want a race on the scheme, got:\n%s", output)
				}
			})
		})
	}
}

func runChild(c *cluster, clientset string, isolate bool) (output string, err error) {
	given, err := json.Marshal(orders{c.Access, c.namespace, clientset, isolate})
	must(c.T, err)
	test, _, _ := strings.Cut(c.Name(), "/")
	child := exec.CommandContext(c.ctx, os.Args[0], "-test.run=^"+test+"$")
	child.Env = append(os.Environ(), ordersVariable+"="+string(given), "GORACE=halt_on_error=1")
	printed, err := child.CombinedOutput()
	return string(printed), err
}
