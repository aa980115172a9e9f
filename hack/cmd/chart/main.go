// Command chart puts the output of the benchmarks into a Markdown page's tables, and draws
// the page's main table as an SVG file of the same name.
//
//	chart docs/performance.md <results.txt
//
// A table row that it fills ends its first cell with a comment, which names a benchmark
// and then a unit for each cell that follows. Another name may come between units.
//
//	| Pods <!-- Cache/work=pods live-B/object cpu-ns/object --> | | |
//
// A row that the input has no result for stays as it is, and is named on standard error.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

func main() {
	if err := run(os.Args[1:], os.Stdin, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

func run(args []string, input io.Reader, warnings io.Writer) error {
	if len(args) != 1 {
		return errors.New("usage: chart page.md <results.txt")
	}
	measured, err := parse(input)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	page, unfilled := fill(string(text), measured)
	for _, label := range unfilled {
		_, _ = fmt.Fprintf(warnings, "chart: no result for the row %q, which keeps its figures\n", label)
	}
	var chart bytes.Buffer
	if err := draw(page, &chart); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(args[0], []byte(page), 0o644),
		os.WriteFile(strings.TrimSuffix(args[0], ".md")+".svg", chart.Bytes(), 0o644))
}
