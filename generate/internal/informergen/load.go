package informergen

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
	"k8s.io/gengo/v2/parser"
)

// load is loader.LoadPackages, except that a wildcard must match something. The go
// command only warns of a misspelt one, whose informers would be removed as stale.
func load(loader *parser.Parser, patterns []string) error {
	if err := loader.LoadPackages(patterns...); err != nil {
		return err
	}
	if len(patterns) == 1 && len(loader.UserRequestedPackages()) > 0 {
		return nil
	}
	for _, pattern := range patterns {
		if !strings.Contains(pattern, "...") {
			continue
		}
		matched, err := loader.FindPackages(pattern)
		if err != nil {
			return err
		}
		if len(matched) == 0 {
			return fmt.Errorf("%s matches no packages", pattern)
		}
	}
	return nil
}

// notFound matches the ways in which a pattern fails to lead to a package.
var notFound = regexp.MustCompile(`matches no packages|does not contain|provides package|providing package|not one of the workspace modules|outside (main )?module`)

// explainLoad adds the cure to those errors of the go command that lack one.
func explainLoad(patterns []string, err error) error {
	var cure string
	text := err.Error()
	if notFound.MatchString(text) {
		cure = explainNested(patterns)
	}
	switch {
	case cure != "":
	case strings.Contains(text, "-mod may only be set"):
		cure = "\nA go.work file is in use: take -mod=mod out of GOFLAGS, or set GOWORK=off."
	case strings.Contains(text, "outside main module"), strings.Contains(text, "does not contain main module"), strings.Contains(text, "outside modules listed in go.work"):
		cure = "\nThe go command does not resolve symbolic links: give an import path, or a path relative to the working directory."
	}
	return fmt.Errorf("load %s: %w%s", strings.Join(patterns, " "), err, cure)
}

// samePackage reports whether dir is known to hold the package at importPath.
func samePackage(importPath, dir string) bool {
	if _, err := os.Stat(dir); err != nil {
		return false
	}
	// A package that does not load is reported when it is read.
	loaded, _ := packages.Load(&packages.Config{Mode: packages.NeedFiles}, importPath)
	return slices.ContainsFunc(loaded, func(p *packages.Package) bool { return sameDir(p.Dir, dir) })
}
