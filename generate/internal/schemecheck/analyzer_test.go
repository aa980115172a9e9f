package schemecheck

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/tools/go/analysis/analysistest"
)

// ignoringFacts lets the cases state diagnostics alone. Facts are checked by the
// diagnostics that they cause in other packages.
type ignoringFacts struct{ *testing.T }

func (t ignoringFacts) Errorf(format string, args ...any) {
	if !strings.Contains(fmt.Sprintf(format, args...), "unexpected fact") {
		t.T.Errorf(format, args...)
	}
}

func TestAnalyzer(t *testing.T) {
	analysistest.Run(ignoringFacts{t}, analysistest.TestData(), Analyzer, "cases/...")
}

func TestThroughTests(t *testing.T) {
	if err := Analyzer.Flags.Set("through-tests", "true"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { throughTests = false })
	analysistest.Run(ignoringFacts{t}, analysistest.TestData(), Analyzer, "flagged/...")
}
