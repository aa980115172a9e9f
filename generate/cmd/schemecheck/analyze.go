package main

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"
)

// analyzeInTurn runs an analyzer that requires no other on the roots and on all that they
// import. It holds one package's syntax at a time: of the rest it keeps the types and facts.
func analyzeInTurn(analyzer *analysis.Analyzer, roots []*packages.Package) *checker.Graph {
	fset, known := token.NewFileSet(), facts{}
	graph := new(checker.Graph)
	for pkg := range packages.Postorder(roots) {
		action := &checker.Action{Analyzer: analyzer, Package: pkg, IsRoot: slices.Contains(roots, pkg)}
		if files, info := typeCheck(fset, pkg); pkg.IllTyped {
			action.Err = errors.New("analysis skipped due to errors in package")
		} else {
			_, action.Err = analyzer.Run(newPass(action, files, info, known))
		}
		if action.IsRoot || action.Err != nil && !pkg.IllTyped {
			graph.Roots = append(graph.Roots, action)
		}
	}
	return graph
}

func newPass(action *checker.Action, files []*ast.File, info *types.Info, known facts) *analysis.Pass {
	pkg := action.Package
	module := new(analysis.Module)
	if pkg.Module != nil {
		module.Path = pkg.Module.Path
	}
	return &analysis.Pass{
		Analyzer:   action.Analyzer,
		Fset:       pkg.Fset,
		Files:      files,
		Pkg:        pkg.Types,
		TypesInfo:  info,
		TypesSizes: pkg.TypesSizes,
		Module:     module,
		Report:     func(d analysis.Diagnostic) { action.Diagnostics = append(action.Diagnostics, d) },

		ImportObjectFact:  func(o types.Object, f analysis.Fact) bool { return known.get(subject{object: o}, f) },
		ExportObjectFact:  func(o types.Object, f analysis.Fact) { known.set(subject{object: o}, f) },
		ImportPackageFact: func(p *types.Package, f analysis.Fact) bool { return known.get(subject{pkg: p}, f) },
		ExportPackageFact: func(f analysis.Fact) { known.set(subject{pkg: pkg.Types}, f) },
	}
}

// subject is the object or the package that a fact is about.
type subject struct {
	object types.Object
	pkg    *types.Package
}

type factKey struct {
	subject
	kind reflect.Type
}

type facts map[factKey]analysis.Fact

func (known facts) set(about subject, fact analysis.Fact) {
	known[factKey{about, reflect.TypeOf(fact)}] = fact
}

func (known facts) get(about subject, into analysis.Fact) bool {
	fact, ok := known[factKey{about, reflect.TypeOf(into)}]
	if ok {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(fact).Elem())
	}
	return ok
}
