package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	page = `Text stays.
| Pods <!-- Cache/work=pods live-B/object cpu-ns/object cpu-ns/update --> | old | old | old |
| Real <!-- OwnPods/file=a live-B/object --> | 9 kB / 1 kB = **9.0×** |
| Reads <!-- Operator/work=pods cpu-ns/get --> | 8 µs / 1 µs = **8.0×** |
| Alone <!-- Grow/size=1 ns/op Grow/size=2 ns/op --> | | |
| Not run <!-- Other ns/op --> | 7 ms |
`
	theirs = `
BenchmarkCache/work=pods/impl=client-go-2  1  500 cpu-ns/object  9000 cpu-ns/update  22000 live-B/object
BenchmarkCache/work=pods/impl=client-go-2  1  9000 cpu-ns/object  9000 cpu-ns/update  22000 live-B/object
BenchmarkCache/work=pods/impl=client-go-2  1  400 cpu-ns/object  9000 cpu-ns/update  22000 live-B/object
`
	ours = `
BenchmarkCache/work=pods/impl=safeinformer-2  1  200.0 cpu-ns/object  10000 cpu-ns/update  1100 live-B/object
BenchmarkGrow/size=1/impl=safeinformer  5  999600 ns/op
BenchmarkGrow/impl=safeinformer/size=2-16  5  2500000000 ns/op
`
)

func chartOf(t *testing.T, results string) (table, chart, warnings string, err error) {
	name := filepath.Join(t.TempDir(), "page")
	if err := os.WriteFile(name+".md", []byte(page), 0o644); err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	err = run([]string{name + ".md"}, strings.NewReader(results), &stderr)
	md, _ := os.ReadFile(name + ".md")
	svg, _ := os.ReadFile(name + ".svg")
	return string(md), string(svg), stderr.String(), err
}

func TestACellIsTheRatioOfMedians(t *testing.T) {
	const want = `Text stays.
| Pods <!-- Cache/work=pods live-B/object cpu-ns/object cpu-ns/update --> | 22.0 kB / 1.10 kB = **20×** | 500 ns / 200 ns = **2.5×** | 9.00 µs / 10.0 µs = **0.90×** |
| Real <!-- OwnPods/file=a live-B/object --> | 9 kB / 1 kB = **9.0×** |
| Reads <!-- Operator/work=pods cpu-ns/get --> | 8 µs / 1 µs = **8.0×** |
| Alone <!-- Grow/size=1 ns/op Grow/size=2 ns/op --> | 1.00 ms | 2.50 s |
| Not run <!-- Other ns/op --> | 7 ms |
`
	table, chart, warnings, err := chartOf(t, theirs+ours)
	if err != nil || table != want {
		t.Errorf("%v:\n%s", err, table)
	}
	if !strings.Contains(warnings, `"Not run"`) || strings.Count(warnings, "\n") != 3 {
		t.Errorf("got the warnings %q, want one for each row that was not run", warnings)
	}
	for _, text := range []string{">Pods<", ">20×<", ">2.5×<", ">0.90×<", ">Plain informers<", ">Real<", ">9.0×<"} {
		if !strings.Contains(chart, text) {
			t.Errorf("the chart lacks %s:\n%s", text, chart)
		}
	}
	if strings.Contains(chart, "Reads") {
		t.Errorf("the chart has a row that is not of the heap:\n%s", chart)
	}
}

func TestBadInputChangesNothing(t *testing.T) {
	for input, want := range map[string]string{ours: "not run on both", "PASS": "no result"} {
		table, chart, _, err := chartOf(t, input)
		if err == nil || !strings.Contains(err.Error(), want) || table != page || chart != "" {
			t.Errorf("got %v, want %q and no change:\n%s%s", err, want, table, chart)
		}
	}
}

func TestASecondPageIsFilledAndNotDrawn(t *testing.T) {
	dir := t.TempDir()
	first, second := filepath.Join(dir, "first.md"), filepath.Join(dir, "second.md")
	const row = "| Heap <!-- Cache/work=pods live-B/object --> |"
	err := errors.Join(os.WriteFile(first, []byte(page), 0o644), os.WriteFile(second, []byte(row+" old |"), 0o644))
	if err = errors.Join(err, run([]string{first, second}, strings.NewReader(theirs+ours), io.Discard)); err != nil {
		t.Fatal(err)
	}
	filled, _ := os.ReadFile(second)
	charts, _ := filepath.Glob(filepath.Join(dir, "*.svg"))
	if string(filled) != row+" 22.0 kB / 1.10 kB = **20×** |" || len(charts) != 1 {
		t.Errorf("got %q and the charts %q", filled, charts)
	}
}
