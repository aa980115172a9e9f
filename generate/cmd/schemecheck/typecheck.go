package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/packages"
)

// metadata is what typeCheck needs of a package. Loading it parses and compiles nothing.
const metadata = packages.NeedName | packages.NeedCompiledGoFiles | packages.NeedImports |
	packages.NeedDeps | packages.NeedTypesSizes | packages.NeedModule

// typeCheck fills in the Fset, Types, Errors and IllTyped of a package whose imports have
// theirs. It returns what is large, so that the package does not hold on to it.
func typeCheck(fset *token.FileSet, pkg *packages.Package) ([]*ast.File, *types.Info) {
	pkg.Fset = fset
	info := &types.Info{
		Types:        map[ast.Expr]types.TypeAndValue{},
		Defs:         map[*ast.Ident]types.Object{},
		Uses:         map[*ast.Ident]types.Object{},
		Implicits:    map[ast.Node]types.Object{},
		Instances:    map[*ast.Ident]types.Instance{},
		Scopes:       map[ast.Node]*types.Scope{},
		Selections:   map[*ast.SelectorExpr]*types.Selection{},
		FileVersions: map[*ast.File]string{},
	}
	if pkg.PkgPath == "unsafe" {
		pkg.Types = types.Unsafe
		return nil, info
	}

	var files []*ast.File
	for _, name := range pkg.CompiledGoFiles {
		file, err := parser.ParseFile(fset, name, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			addError(pkg, err)
		}
		if file != nil {
			files = append(files, file)
		}
	}
	config := types.Config{Importer: imports(pkg.Imports), Sizes: pkg.TypesSizes, Error: func(err error) { addError(pkg, err) }}
	if pkg.Module != nil && pkg.Module.GoVersion != "" {
		config.GoVersion = "go" + pkg.Module.GoVersion
	}
	pkg.Types, _ = config.Check(pkg.PkgPath, fset, files, info) // config.Error has had every error.

	pkg.IllTyped = len(pkg.Errors) > 0
	for _, imported := range pkg.Imports {
		pkg.IllTyped = pkg.IllTyped || imported.IllTyped
	}
	return files, info
}

func addError(pkg *packages.Package, err error) {
	if list, ok := errors.AsType[scanner.ErrorList](err); ok {
		for _, e := range list {
			pkg.Errors = append(pkg.Errors, packages.Error{Pos: e.Pos.String(), Msg: e.Msg, Kind: packages.ParseError})
		}
	} else if e, ok := errors.AsType[types.Error](err); ok {
		pkg.Errors = append(pkg.Errors, packages.Error{Pos: e.Fset.Position(e.Pos).String(), Msg: e.Msg, Kind: packages.TypeError})
	} else {
		pkg.Errors = append(pkg.Errors, packages.Error{Msg: err.Error()})
	}
}

// imports is a [types.Importer] of packages that have been checked.
type imports map[string]*packages.Package

func (i imports) Import(path string) (*types.Package, error) {
	if pkg := i[path]; pkg != nil && pkg.Types != nil {
		return pkg.Types, nil
	}
	return nil, fmt.Errorf("no metadata for %s", path)
}
