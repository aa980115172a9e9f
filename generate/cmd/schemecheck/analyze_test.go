package main

import (
	"go/ast"
	"runtime"
	"testing"
	"weak"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/packages"
)

func TestOnePackagesSyntaxIsHeldAtATime(t *testing.T) {
	roots, err := packages.Load(&packages.Config{Mode: metadata}, "strings")
	if err != nil {
		t.Fatal(err)
	}
	earlier := map[string]weak.Pointer[ast.File]{}
	analyzeInTurn(&analysis.Analyzer{Run: func(pass *analysis.Pass) (any, error) {
		runtime.GC()
		for path, file := range earlier {
			if file.Value() != nil {
				t.Fatalf("the syntax of %s is still held at %s", path, pass.Pkg.Path())
			}
		}
		if len(pass.Files) > 0 {
			earlier[pass.Pkg.Path()] = weak.Make(pass.Files[0])
		}
		return nil, nil
	}}, roots)
	if _, reached := earlier["strings"]; !reached || len(earlier) < 2 {
		t.Errorf("want strings and its imports analyzed, got %v", earlier)
	}
}
