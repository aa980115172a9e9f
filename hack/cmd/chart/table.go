package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// tableRow matches a row's label, its comment and its other cells.
var tableRow = regexp.MustCompile(`(?m)^\| (.+?) <!-- (.+?) --> \|(.*)$`)

// fill returns the page with new figures, and the labels of the rows that it had none for.
func fill(page string, measured map[figure]samples) (filled string, unfilled []string) {
	filled = tableRow.ReplaceAllStringFunc(page, func(row string) string {
		match := tableRow.FindStringSubmatch(row)
		updated := strings.TrimSuffix(row, match[3])
		var benchmark string
		for word := range strings.FieldsSeq(match[2]) {
			if unicode.IsUpper(rune(word[0])) {
				benchmark = word
				continue
			}
			s := measured[figure{benchmark, word}]
			if len(s.ours) == 0 {
				unfilled = append(unfilled, match[1])
				return row
			}
			updated += " " + cell(s, word) + " |"
		}
		return updated
	})
	return filled, unfilled
}

// cell gives both medians and their ratio, or ours alone if there is nothing to compare with.
func cell(s samples, unit string) string {
	ours := median(s.ours)
	if len(s.theirs) == 0 {
		return quantity(ours, unit)
	}
	theirs := median(s.theirs)
	text := quantity(theirs, unit) + " / " + quantity(ours, unit)
	if ours > 0 {
		text += fmt.Sprintf(" = **%s×**", round(theirs/ours, 2))
	}
	return text
}

// quantity scales a time or a size to read well.
func quantity(value float64, unit string) string {
	suffixes := []string{""}
	switch {
	case strings.Contains(unit, "ns/"):
		suffixes = []string{" ns", " µs", " ms", " s"}
	case strings.Contains(unit, "B/"):
		suffixes = []string{" B", " kB", " MB", " GB"}
	}
	for value >= 999.5 && len(suffixes) > 1 {
		value, suffixes = value/1000, suffixes[1:]
	}
	return round(value, 3) + suffixes[0]
}

// round keeps that many significant digits, and uses no exponent.
func round(value float64, digits int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64) // It parses what it formats.
	decimals := digits - len(strconv.Itoa(int(rounded)))
	if rounded < 1 {
		decimals++
	}
	return strconv.FormatFloat(rounded, 'f', max(decimals, 0), 64)
}
