// Command chart puts the output of the benchmarks into the tables of Markdown pages, and draws
// the first page's tables of heap as an SVG file of the same name.
//
//	chart docs/performance.md README.md <results.txt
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
	if len(args) == 0 {
		return errors.New("usage: chart page.md... <results.txt")
	}
	measured, err := parse(input)
	if err != nil {
		return err
	}
	files := map[string][]byte{} // They are written only once all have been made.
	for _, name := range args {
		text, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		page, unfilled := fill(string(text), measured)
		for _, label := range unfilled {
			_, _ = fmt.Fprintf(warnings, "chart: no result for the row %q, which keeps its figures\n", label)
		}
		files[name] = []byte(page)
	}
	var chart bytes.Buffer
	if err := draw(string(files[args[0]]), &chart); err != nil {
		return err
	}
	files[strings.TrimSuffix(args[0], ".md")+".svg"] = chart.Bytes()
	for name, contents := range files {
		err = errors.Join(err, os.WriteFile(name, contents, 0o644))
	}
	return err
}
