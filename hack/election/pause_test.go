//go:build unix

package election

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/safeinformer/safeinformer/factory/leader"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// asSleeper holds a [sleeper] in JSON, and makes the test binary run it.
const asSleeper = "RUN_AS_SLEEPER"

// sleeper is a leader in a process of its own, which a test can stop.
type sleeper struct {
	Server    server.Access
	Namespace string
	Gated     bool
}

// runSleeper prints a line when a term begins. It creates the ConfigMap that each line of
// standard input names, and prints the result. It ends when the input does.
func runSleeper(order string) error {
	var s sleeper
	if err := json.Unmarshal([]byte(order), &s); err != nil {
		return err
	}
	restConfig, config := s.Server.Config(), steady
	config.Namespace, config.Name = s.Namespace, "lock"
	elector, err := leader.New(restConfig, config)
	if err != nil {
		return err
	}
	if s.Gated {
		restConfig.Wrap(elector.WriteGate())
	}
	configMaps := kubernetes.NewForConfigOrDie(restConfig).CoreV1().ConfigMaps(s.Namespace)

	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		for names := bufio.NewScanner(os.Stdin); names.Scan(); {
			// Under the term's context, its timer would race with the gate to stop the write.
			_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: names.Text()}}, metav1.CreateOptions{})
			fmt.Println("wrote:", err)
		}
	}()
	return elector.Run(ctx, func(term context.Context) error {
		fmt.Println("leading")
		return obedient(term)
	})
}

// testPausedLeader stops a leader until a rival leads, and has it write as soon as it wakes.
func testPausedLeader(c *cluster, gated bool) {
	p := c.proxy(c.Access, proxy.HTTP2)
	order, err := json.Marshal(sleeper{Server: p.Access, Namespace: c.namespace, Gated: gated})
	must(c, err)
	ctx, cancel := context.WithTimeout(c.Context(), 2*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = []string{asSleeper + "=" + string(order), "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	cmd.Stderr = os.Stderr
	// In a group of its own, one that is paused is hung up on and woken if the test dies.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	must(c, err)
	stdout, err := cmd.StdoutPipe()
	must(c, err)
	must(c, cmd.Start())
	c.Cleanup(func() { _ = cmd.Wait() }) // It has exited, or ctx has killed it.
	write := func(name string) {
		_, err := fmt.Fprintln(stdin, name)
		must(c, err)
	}
	lines := bufio.NewScanner(stdout)
	hear := func(want string) {
		c.Helper()
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			c.Fatalf("the sleeper said %q, want %q", lines.Text(), want)
		}
	}
	const accepted = "wrote: <nil>"

	hear("leading")
	write("before")
	hear(accepted)

	must(c, cmd.Process.Signal(syscall.SIGSTOP))
	rival := c.replica("rival", steady).start(obedient)
	rival.await(leader.Leading)
	write("stale") // This waits in the pipe.
	must(c, cmd.Process.Signal(syscall.SIGCONT))
	if gated {
		hear("this replica is not leading")
	} else {
		hear(accepted)
	}

	// The process lives on, and its gate opens for its next term.
	rival.cancel()
	hear("leading")
	write("after")
	hear(accepted)
	must(c, stdin.Close())
	must(c, cmd.Wait())

	_, err = c.admin.CoreV1().ConfigMaps(c.namespace).Get(ctx, "stale", metav1.GetOptions{})
	sent := len(p.Requests(func(r proxy.Request) bool {
		return r.Method == http.MethodPost && strings.HasSuffix(r.Path, "/configmaps")
	}))
	if gated && (sent != 2 || !apierrors.IsNotFound(err)) || !gated && (sent != 3 || err != nil) {
		c.Errorf("%d of 3 writes reached the server, and reading the stale one gave: %v", sent, err)
	}
}
