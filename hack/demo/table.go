package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

func table(work workload, results []result) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	row := func(cells ...string) { _, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) } // A Builder cannot fail.
	row("", "reloads survived", "typed calls", "time per reload", "bytes read", "handler calls", "deletions missed")
	for _, r := range results {
		elapsed, bytes, calls, missed := "-", "-", "-", "-"
		if len(r.Paced) > 0 {
			elapsed = fmt.Sprintf("%.1f ms", median(r.Paced, func(m measurement) float64 { return m.Time.Seconds() * 1000 }))
			bytes = formatBytes(median(r.Paced, func(m measurement) int64 { return m.Bytes }))
			calls = fmt.Sprint(median(r.Paced, func(m measurement) int64 { return m.Calls }))
		}
		if r.Checks > 0 {
			missed = fmt.Sprint(r.Missed)
		}
		survived := fmt.Sprintf("%d of %d", r.Survived, work.reloads())
		if r.earlierRuns > 0 {
			survived += fmt.Sprintf(" (run %d)", r.earlierRuns+1)
		}
		row(string(r.way), survived, fmt.Sprint(r.TypedCalls), elapsed, bytes, calls, missed)
	}
	_ = columns.Flush()

	fmt.Fprintf(&text, "\nTime, bytes and handler calls are medians of the %d paced reloads; missed deletions are their total.\n", work.Paced)
	for _, r := range results {
		if ending := describeEnding(work, r); ending != "" {
			fmt.Fprintf(&text, "%s: %s\n", r.way, ending)
		}
	}
	return text.String()
}

// describeEnding tells of a crash, and of how many runs client-go's controller had. It is
// empty for one of ours that survived.
func describeEnding(work workload, r result) string {
	switch {
	case r.way != stockRebuild && r.crash == "":
		return ""
	case r.way != stockRebuild:
		return fmt.Sprintf("crashed with %q.", r.crash)
	case r.crash == "":
		return fmt.Sprintf("happened not to crash by run %d. The crash is a race, which needs two cores; -runs gives it more chances.", r.earlierRuns+1)
	}
	ending := fmt.Sprintf("crashed with %q in run %d of at most %d.", r.crash, r.earlierRuns+1, work.Runs)
	if r.earlierRuns > 0 {
		ending += fmt.Sprintf(" Each earlier run survived all %d reloads.", work.reloads())
	}
	return ending
}

// verdict fails if one of our controllers crashed or got something wrong.
func verdict(results []result) error {
	var failures []error
	for _, r := range results {
		switch {
		case r.way == stockRebuild:
		case r.crash != "":
			failures = append(failures, fmt.Errorf("%s: crashed: %s", r.way, r.crash))
		case r.Differs:
			failures = append(failures, fmt.Errorf("%s: the cache or the handler differs from the server", r.way))
		}
	}
	return errors.Join(failures...)
}

func median[T cmp.Ordered](measurements []measurement, of func(measurement) T) T {
	values := make([]T, len(measurements))
	for i, m := range measurements {
		values[i] = of(m)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func formatBytes(n int64) string {
	if n >= 1e6 {
		return fmt.Sprintf("%.1f MB", float64(n)/1e6)
	}
	return fmt.Sprintf("%.1f kB", float64(n)/1e3)
}
