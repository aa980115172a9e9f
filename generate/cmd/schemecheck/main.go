// Command schemecheck reports writes to a shared runtime.Scheme that can happen
// after start-up. It runs alone or under go vet:
//
//	schemecheck ./...
//	go vet -vettool="$(command -v schemecheck)" ./...
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/analysis/singlechecker"
	"golang.org/x/tools/go/packages"

	"github.com/safeinformer/safeinformer/generate/internal/schemecheck"
)

// The exit codes are singlechecker's.
const (
	exitClean    = 0
	exitFailed   = 1
	exitFindings = 3
)

func main() {
	// singlechecker holds the syntax of every dependency at once, which for an operator is
	// gigabytes. So it is left only go vet's protocol, the usage and the debugging flags.
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	tests := flags.Bool("test", true, "")
	asJSON := flags.Bool("json", false, "")
	contextLines := flags.Int("c", -1, "")
	schemecheck.Analyzer.Flags.VisitAll(func(f *flag.Flag) { flags.Var(f.Value, f.Name, f.Usage) })
	if flags.Parse(os.Args[1:]) != nil || flags.NArg() == 0 || strings.HasSuffix(flags.Arg(0), ".cfg") {
		singlechecker.Main(schemecheck.Analyzer) // It exits.
	}

	code, err := check(flags.Args(), *tests, *asJSON, *contextLines)
	if err != nil {
		fmt.Fprintln(os.Stderr, "schemecheck:", err)
	}
	os.Exit(code)
}

// check prints what singlechecker would for the packages, and returns the exit code.
func check(patterns []string, tests, asJSON bool, contextLines int) (int, error) {
	roots, err := packages.Load(&packages.Config{Mode: metadata, Tests: tests}, patterns...)
	if err != nil {
		return exitFailed, err
	}
	if len(roots) == 0 {
		return exitFailed, fmt.Errorf("%s matched no packages", strings.Join(patterns, " "))
	}
	graph := analyzeInTurn(schemecheck.Analyzer, roots)

	code := exitClean
	if packages.PrintErrors(roots) > 0 {
		code = exitFailed
	}
	if asJSON {
		err = graph.PrintJSON(os.Stdout)
	} else {
		err = graph.PrintText(os.Stderr, contextLines)
	}
	switch {
	case err != nil:
		return exitFailed, err
	case asJSON:
		return code, nil
	case slices.ContainsFunc(graph.Roots, func(a *checker.Action) bool { return a.Err != nil }):
		return exitFailed, nil
	case slices.ContainsFunc(graph.Roots, func(a *checker.Action) bool { return len(a.Diagnostics) > 0 }):
		return exitFindings, nil
	}
	return code, nil
}
