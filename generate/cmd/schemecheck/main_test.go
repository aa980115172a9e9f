package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func build(t *testing.T) string {
	t.Helper()
	tool := filepath.Join(t.TempDir(), "schemecheck.exe")
	if output, err := exec.Command("go", "build", "-o", tool, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return tool
}

// The analyzer's own tests use stand-ins. These use the real apimachinery.
func TestAloneAndUnderVet(t *testing.T) {
	tool := build(t)
	finding := regexp.MustCompile(`main\.go:(\d+):\d+: .* scheme scheme\.Scheme after goroutines have started.*; register in init.* scheme\.Isolate`)
	for name, command := range map[string][]string{"alone": {tool}, "vet": {"go", "vet", "-vettool=" + tool}} {
		t.Run(name, func(t *testing.T) {
			check := func(pkg string) ([]byte, error) {
				return exec.Command(command[0], slices.Concat(command[1:], []string{pkg})...).CombinedOutput()
			}
			output, err := check("./testdata/faulty")
			var lines []string
			for _, match := range finding.FindAllSubmatch(output, -1) {
				lines = append(lines, string(match[1]))
			}
			if err == nil || !slices.Equal(lines, []string{"20", "21"}) {
				t.Errorf("want a failure for lines 20 and 21, got %v:\n%s", err, output)
			}
			if output, err := check("../../example/clientset/versioned/scheme"); err != nil || len(output) > 0 {
				t.Errorf("a package that registers in init: %v:\n%s", err, output)
			}
		})
	}
}

// outcome is all that a run shows.
type outcome struct {
	stdout, stderr string
	code           int
}

// runOnStandIns runs the tool on the analyzer's own cases.
func runOnStandIns(t *testing.T, tool string, arguments ...string) outcome {
	t.Helper()
	gopath, err := filepath.Abs("../../internal/schemecheck/testdata")
	if err != nil {
		t.Fatal(err)
	}
	var stdout, stderr bytes.Buffer
	command := exec.Command(tool, arguments...)
	command.Env = append(os.Environ(), "GO111MODULE=off", "GOPATH="+gopath)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func TestARunShowsWhatSinglecheckerWould(t *testing.T) {
	tool := build(t)
	for name, c := range map[string]struct {
		arguments []string
		code      int
	}{
		"findings":        {[]string{"cases/operator"}, exitFindings},
		"context":         {[]string{"-c=1", "cases/advice"}, exitFindings},
		"JSON":            {[]string{"-json", "cases/advice"}, exitClean},
		"in tests":        {[]string{"cases/suite"}, exitFindings},
		"without tests":   {[]string{"-test=false", "cases/suite"}, exitClean},
		"through tests":   {[]string{"-through-tests", "flagged/constructor"}, exitFindings},
		"a type error":    {[]string{"illtyped", "cases/advice"}, exitFailed},
		"an error, JSON":  {[]string{"-json", "illtyped"}, exitFailed},
		"no such package": {[]string{"absent"}, exitFailed},
		"no match":        {[]string{"absent/..."}, exitFailed},
	} {
		t.Run(name, func(t *testing.T) {
			got := runOnStandIns(t, tool, c.arguments...)
			// -v=false does nothing, but only singlechecker has it.
			want := runOnStandIns(t, tool, append([]string{"-v=false"}, c.arguments...)...)
			if got != want || got.code != c.code {
				t.Errorf("got %+v\nwant %+v, with code %d", got, want, c.code)
			}
		})
	}
}

// Only go vet serializes the facts that cross packages.
func TestVetFollowsAManagersSchemeAcrossPackages(t *testing.T) {
	got := runOnStandIns(t, "go", "vet", "-vettool="+build(t), "cases/operator")
	if want := "controller.Add writes to a manager's"; got.code == exitClean || !strings.Contains(got.stderr, want) {
		t.Errorf("want a failure with %q, got %+v", want, got)
	}
}
