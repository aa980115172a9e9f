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
	row("", "reloads survived", "time per reload", "bytes read", "handler calls", "deletions missed")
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
		row(string(r.way), fmt.Sprintf("%d of %d", r.Survived, work.Paced+work.Rapid), elapsed, bytes, calls, missed)
	}
	_ = columns.Flush()

	fmt.Fprintf(&text, "\nTime, bytes and calls are medians of the %d paced reloads; missed deletions are their total.\n", work.Paced)
	for _, r := range results {
		switch {
		case r.crash != "":
			fmt.Fprintf(&text, "%s: crashed with %q.\n", r.way, r.crash)
		case r.way == stockRebuild:
			fmt.Fprintf(&text, "%s: happened not to crash this time. The crash is a race; -rapid gives it more chances.\n", r.way)
		}
	}
	return text.String()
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
