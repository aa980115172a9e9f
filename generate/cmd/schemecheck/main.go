// Command schemecheck reports writes to a package-level runtime.Scheme that can
// happen after start-up. It runs alone or under go vet:
//
//	schemecheck ./...
//	go vet -vettool="$(command -v schemecheck)" ./...
package main

import (
	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/safeinformer/safeinformer/generate/internal/schemecheck"
)

func main() { singlechecker.Main(schemecheck.Analyzer) }
