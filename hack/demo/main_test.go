//go:build unix

package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDemo(t *testing.T) {
	// Built without -race, under which the stock controller's fault is a report.
	binary := filepath.Join(t.TempDir(), "demo")
	if output, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	// run runs a small demo in a process group of its own, calls act when a line
	// with cue is printed, and checks that nothing is left.
	run := func(t *testing.T, cue string, act func(pid int) error) (string, error) {
		temp := t.TempDir()
		cmd := exec.Command(binary, "-objects=50", "-paced=2", "-rapid=100", "-runs=2")
		cmd.Env = append(os.Environ(), "TMPDIR="+temp)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		// Every descendant inherits this pipe, so it ends when the last one has.
		alive, held, err := os.Pipe()
		must(t, err)
		cmd.ExtraFiles = []*os.File{held}
		stdout, err := cmd.StdoutPipe()
		must(t, err)
		cmd.Stderr = cmd.Stdout
		must(t, errors.Join(cmd.Start(), held.Close()))

		var output strings.Builder
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			output.WriteString(lines.Text() + "\n")
			if act != nil && strings.Contains(lines.Text(), cue) {
				must(t, act(cmd.Process.Pid))
				act = nil
			}
		}
		exit := cmd.Wait()

		must(t, alive.SetReadDeadline(time.Now().Add(time.Minute)))
		if _, err := io.ReadAll(alive); errors.Join(err, alive.Close()) != nil {
			t.Errorf("a process was left: %v", err)
		}
		if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
			t.Errorf("files were left: %v, %v", left, err)
		}
		return output.String(), exit
	}

	t.Run("to the end", func(t *testing.T) {
		output, err := run(t, "", nil)
		for _, want := range []string{
			`client-go, new factory: (crashed with .* in run [12] of at most 2|happened not to crash by run 2)`,
			// The number after the reloads is that of the typed calls.
			`safeinformer, same program +102 of 102 +[1-9]`,
			`safeinformer, Stop and Start +102 of 102 +[1-9].* 0\n`,
			`safeinformer, Reload +102 of 102 +[1-9].* 0\n`,
		} {
			if err != nil || !regexp.MustCompile(want).MatchString(output) {
				t.Errorf("%v; want %q in:\n%s", err, want, output)
			}
		}
	})
	t.Run("Ctrl-C", func(t *testing.T) {
		output, err := run(t, "paced reload 1", func(pid int) error { return syscall.Kill(-pid, syscall.SIGINT) })
		if err == nil || !strings.HasSuffix(output, "demo: interrupted\n") {
			t.Errorf("%v:\n%s", err, output)
		}
	})
	t.Run("killed", func(t *testing.T) {
		if output, err := run(t, "paced reload 1", func(pid int) error { return syscall.Kill(pid, syscall.SIGKILL) }); err == nil {
			t.Errorf("it was not killed:\n%s", output)
		}
	})
}

func TestOnlyOurFailuresFailTheDemo(t *testing.T) {
	for _, tc := range []struct {
		result result
		fails  bool
	}{
		{result{way: stockRebuild, crash: mapCrash}, false},
		{result{way: safeRebuild}, false},
		{result{way: safeRebuild, crash: mapCrash}, true},
		{result{way: safeRestart, report: report{Differs: true}}, true},
	} {
		if err := verdict([]result{tc.result}); (err != nil) != tc.fails {
			t.Errorf("%+v: %v", tc.result, err)
		}
	}
}
