package main

import (
	"bufio"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// figure is one unit of one benchmark, whose name lacks "Benchmark" and the implementation.
type figure struct{ benchmark, unit string }

// samples has a figure's value in each run.
type samples struct{ theirs, ours []float64 }

var resultLine = regexp.MustCompile(`^Benchmark(\S+)/impl=(client-go|safeinformer)(\S*?)(?:-\d+)?\s+\d+\s+(.*)`)

func parse(input io.Reader) (map[figure]samples, error) {
	measured := map[figure]samples{}
	lines := bufio.NewScanner(input)
	for lines.Scan() {
		match := resultLine.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		for fields := strings.Fields(match[4]); len(fields) >= 2; fields = fields[2:] {
			value, err := strconv.ParseFloat(fields[0], 64)
			if err != nil {
				return nil, err
			}
			f := figure{match[1] + match[3], fields[1]}
			s := measured[f]
			if match[2] == "safeinformer" {
				s.ours = append(s.ours, value)
			} else {
				s.theirs = append(s.theirs, value)
			}
			measured[f] = s
		}
	}
	if len(measured) == 0 {
		return nil, errors.Join(lines.Err(), errors.New("the input has no result"))
	}
	return measured, lines.Err()
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
