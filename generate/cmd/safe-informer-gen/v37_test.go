//go:build clientgo37

package main

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAPackageCanOptOut(t *testing.T) {
	p := newProject(t)
	want := p.mustGenerate("./apis/...")
	p.writeAPI("apis/zoo/v1", "// +k8s:informer-gen=false", kind("Cage"))
	p.expectOutput(want, "./apis/...")

	p.writeAPI("apis/zoo/v1", "// +k8s:informer-gen=false\n// +k8s:informer-gen=true", kind("Cage"))
	p.expectFailure("+k8s:informer-gen has the values", "./apis/...")
}

func TestABreachOfALintRuleIsNamedAndChangesNothing(t *testing.T) {
	p := newProject(t)
	before := p.mustGenerate("./apis/...")
	p.writeAPI("apis/shop/v1", "// +k8s:deepcpy-gen=package", kind("Cart"))

	output, err := p.generate("--lint-rules=known-tags-only", "./apis/...")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || !strings.Contains(output, "+k8s:deepcpy-gen") || strings.Contains(output, "goroutine") {
		t.Errorf("%v: %s", err, output)
	}
	if diff := cmp.Diff(before, p.output()); diff != "" {
		t.Errorf("the output changed (-before +after):\n%s", diff)
	}
}
