// Command chart reads the output of the benchmarks and writes an SVG chart of how
// much more CPU client-go takes for the same work.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"html/template"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func main() {
	if err := draw(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

var resultLine = regexp.MustCompile(`^Benchmark((?:FirstSync|Watch|Delivery|Relist|CacheSync)/\S+)/impl=(client-go|safeinformer)\b.*\s([\d.]+) cpu-ns/`)

type bar struct {
	Label    string
	Ratio    float64
	Y, Width float64
}

// ratios returns client-go's median over ours for each case, in the order of input.
func ratios(results io.Reader) ([]bar, error) {
	var names []string
	samples := map[[2]string][]float64{}
	lines := bufio.NewScanner(results)
	for lines.Scan() {
		match := resultLine.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		cpu, err := strconv.ParseFloat(match[3], 64)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(names, match[1]) {
			names = append(names, match[1])
		}
		key := [2]string{match[1], match[2]}
		samples[key] = append(samples[key], cpu)
	}
	if len(names) == 0 {
		return nil, errors.Join(lines.Err(), errors.New("the input has no result to draw"))
	}
	bars := make([]bar, len(names))
	for n, name := range names {
		theirs, ours := samples[[2]string{name, "client-go"}], samples[[2]string{name, "safeinformer"}]
		if len(theirs) == 0 || len(ours) == 0 {
			return nil, fmt.Errorf("%s was not run on both client-go and safeinformer", name)
		}
		bars[n] = bar{Label: strings.ReplaceAll(name, "/", ", "), Ratio: median(theirs) / median(ours)}
	}
	return bars, lines.Err()
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

var svg = template.Must(template.New("").Parse(`<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{{.Height}}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="22" font-size="14" font-weight="bold">client-go's CPU time over safeinformer's (the dashed line is 1)</text>
{{- range .Bars}}
<g transform="translate(380 {{.Y}})"><text x="-8" y="12" text-anchor="end">{{.Label}}</text><rect width="{{printf "%.1f" .Width}}" height="16" fill="#326ce5"/><text x="{{printf "%.1f" .Width}}" dx="6" y="12">{{printf "%.1f" .Ratio}}×</text></g>
{{- end}}
<path transform="translate(380 36)" d="M{{printf "%.1f" .Unit}} 0V{{.Height}}" stroke="black" stroke-dasharray="3"/>
</svg>
`))

func draw(results io.Reader, out io.Writer) error {
	const top, rowHeight, longestBar = 40, 22, 380
	bars, err := ratios(results)
	if err != nil {
		return err
	}
	unit := float64(longestBar)
	for _, b := range bars {
		unit = min(unit, longestBar/b.Ratio)
	}
	for n := range bars {
		bars[n].Y, bars[n].Width = float64(top+n*rowHeight), bars[n].Ratio*unit
	}
	return svg.Execute(out, struct {
		Bars   []bar
		Unit   float64
		Height int
	}{bars, unit, top + len(bars)*rowHeight})
}
