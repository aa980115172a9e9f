package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

// The analyzer's own tests use stand-ins. These use the real apimachinery.
func TestAloneAndUnderVet(t *testing.T) {
	tool := filepath.Join(t.TempDir(), "schemecheck.exe")
	if output, err := exec.Command("go", "build", "-o", tool, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	finding := regexp.MustCompile(`main\.go:(\d+):\d+: .* scheme scheme\.Scheme after goroutines have started.*; register in init`)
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
