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

// panels are the first columns of the rows that are drawn. A row may have fewer.
var panels = []string{"Live heap", "CPU, first sync", "CPU, update"}

// headings has the benchmarks whose rows are drawn.
var headings = map[string]string{"Operator": "controller-runtime's cache", "OwnPods": "controller-runtime's cache", "Cache": "Plain informers"}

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
<text x="10" y="22" font-size="14" font-weight="bold">How many times more the stock cache takes (logarithmic, from 1×)</text>
{{- range .Panels}}
<text x="{{.X}}" y="{{.Y}}" dy="-10" font-weight="bold">{{.Text}}</text><path d="M{{.X}} {{.Y}}V{{$.Height}}" stroke="black"/>
{{- end}}
{{- range .Headings}}
<text x="10" y="{{.Y}}" dy="12" font-weight="bold">{{.Text}}</text>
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
		Width, Height          int
		Panels, Headings, Rows []label
		Bars                   []bar
	}
	for n, title := range panels {
		chart.Panels = append(chart.Panels, label{title, labelWidth + n*panelWidth, top})
	}
	longest, y := 1.0, top
	for _, row := range tableRow.FindAllStringSubmatch(page, -1) {
		ratios := ratioInCell.FindAllStringSubmatch(row[3], -1)
		benchmark, _, _ := strings.Cut(row[2], "/")
		heading, drawn := headings[benchmark]
		if !drawn || !strings.Contains(row[2], " live-B/object") {
			continue
		}
		if len(ratios) != strings.Count(row[3], "|") {
			return errors.New(row[1] + ": it was not run on both client-go and safeinformer")
		}
		if n := len(chart.Headings); n == 0 || chart.Headings[n-1].Text != heading {
			chart.Headings, y = append(chart.Headings, label{Text: heading, Y: y}), y+rowHeight
		}
		chart.Rows = append(chart.Rows, label{strings.ReplaceAll(row[1], "`", ""), labelWidth, y})
		for n, match := range ratios[:min(len(ratios), len(panels))] {
			ratio, err := strconv.ParseFloat(match[1], 64)
			if err != nil {
				return err
			}
			length := max(math.Log(ratio), 0)
			chart.Bars, longest = append(chart.Bars, bar{label{match[1], chart.Panels[n].X, y}, length}), max(longest, length)
		}
		y += rowHeight
	}
	for n := range chart.Bars {
		chart.Bars[n].Width *= longestBar / longest
	}
	chart.Width, chart.Height = labelWidth+len(panels)*panelWidth, y
	return svg.Execute(out, chart)
}
