package main

import (
	"errors"
	"html/template"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
)

const (
	top, rowHeight         = 56, 22
	labelWidth             = 330
	panelWidth, longestBar = 190, 140
)

// panels are the columns of the rows that are drawn, which are those of BenchmarkCache.
var panels = []string{"Live heap", "CPU, first sync", "CPU, update"}

var ratioInCell = regexp.MustCompile(`\*\*([\d.]+)×\*\*`)

type label struct {
	Text string
	X, Y int
}

type bar struct {
	label
	Width float64
}

var svg = template.Must(template.New("").Parse(`<svg xmlns="http://www.w3.org/2000/svg" width="{{.Width}}" height="{{.Height}}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="22" font-size="14" font-weight="bold">How many times more client-go takes (logarithmic, from 1×)</text>
{{- range .Panels}}
<text x="{{.X}}" y="{{.Y}}" dy="-10" font-weight="bold">{{.Text}}</text><path d="M{{.X}} {{.Y}}V{{$.Height}}" stroke="black"/>
{{- end}}
{{- range .Rows}}
<text x="{{.X}}" y="{{.Y}}" dx="-12" dy="12" text-anchor="end">{{.Text}}</text>
{{- end}}
{{- range .Bars}}
<g transform="translate({{.X}} {{.Y}})"><rect width="{{printf "%.1f" .Width}}" height="16" fill="#326ce5"/><text x="{{printf "%.1f" .Width}}" dx="6" y="12">{{.Text}}×</text></g>
{{- end}}
</svg>
`))

// draw takes its ratios from the page, so that chart and table cannot differ. A ratio under 1 has no bar.
func draw(page string, out io.Writer) error {
	var chart struct {
		Width, Height int
		Panels, Rows  []label
		Bars          []bar
	}
	for n, title := range panels {
		chart.Panels = append(chart.Panels, label{title, labelWidth + n*panelWidth, top})
	}
	longest := 1.0
	for _, row := range tableRow.FindAllStringSubmatch(page, -1) {
		ratios := ratioInCell.FindAllStringSubmatch(row[3], -1)
		if !strings.HasPrefix(row[2], "Cache/") {
			continue
		}
		if len(ratios) != len(panels) {
			return errors.New(row[1] + ": it was not run on both client-go and safeinformer")
		}
		y := top + len(chart.Rows)*rowHeight
		chart.Rows = append(chart.Rows, label{strings.ReplaceAll(row[1], "`", ""), labelWidth, y})
		for n, match := range ratios {
			ratio, err := strconv.ParseFloat(match[1], 64)
			if err != nil {
				return err
			}
			length := max(math.Log(ratio), 0)
			chart.Bars, longest = append(chart.Bars, bar{label{match[1], chart.Panels[n].X, y}, length}), max(longest, length)
		}
	}
	for n := range chart.Bars {
		chart.Bars[n].Width *= longestBar / longest
	}
	chart.Width, chart.Height = labelWidth+len(panels)*panelWidth, top+len(chart.Rows)*rowHeight
	return svg.Execute(out, chart)
}
