package main

import (
	"io"
	"strings"
	"testing"
)

func TestABarIsTheRatioOfMedians(t *testing.T) {
	const theirs = `
BenchmarkWatch/pod/impl=client-go-2      1  9 ns/op  500 cpu-ns/event
BenchmarkWatch/pod/impl=client-go-2      1  9 ns/op  9000 cpu-ns/event
BenchmarkWatch/pod/impl=client-go-2      1  9 ns/op  400 cpu-ns/event
`
	const ours = `BenchmarkWatch/pod/impl=safeinformer-2   1  9 ns/op  200.0 cpu-ns/event  7 live-B/object`
	var chart strings.Builder
	if err := draw(strings.NewReader(theirs+ours), &chart); err != nil || !strings.Contains(chart.String(), ">Watch, pod<") || !strings.Contains(chart.String(), ">2.5×<") {
		t.Errorf("%v:\n%s", err, &chart)
	}
	ofCaches := strings.ReplaceAll(theirs+ours, "Watch", "CacheSync")
	if err := draw(strings.NewReader(ofCaches), &chart); err != nil || !strings.Contains(chart.String(), ">CacheSync, pod<") {
		t.Errorf("%v:\n%s", err, &chart)
	}
	for input, want := range map[string]string{theirs: "not run on both", "PASS": "no result"} {
		if err := draw(strings.NewReader(input), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
