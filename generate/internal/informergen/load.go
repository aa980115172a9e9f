package informergen

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// explainLoad adds the cure to those errors of the go command that lack one.
func explainLoad(patterns []string, err error) error {
	var cure string
	switch text := err.Error(); {
	case strings.Contains(text, "-mod may only be set"):
		cure = "\nA go.work file is in use: take -mod=mod out of GOFLAGS, or set GOWORK=off."
	case strings.Contains(text, "outside main module"), strings.Contains(text, "does not contain main module"), strings.Contains(text, "outside modules listed in go.work"):
		cure = "\nThe go command does not resolve symbolic links: give an import path, or a path relative to the working directory."
	}
	return fmt.Errorf("load %s: %w%s", strings.Join(patterns, " "), err, cure)
}

// samePackage reports whether dir is known to hold the package at importPath.
func samePackage(importPath, dir string) bool {
	info, err := os.Stat(dir)
	if err != nil {
		return false
	}
	// A package that does not load is reported when it is read.
	loaded, _ := packages.Load(&packages.Config{Mode: packages.NeedFiles}, importPath)
	return slices.ContainsFunc(loaded, func(p *packages.Package) bool {
		other, err := os.Stat(p.Dir)
		return err == nil && os.SameFile(info, other)
	})
}
