package main

import (
	"cmp"
	"errors"
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/astutil"
	"golang.org/x/tools/go/packages"
)

const (
	// exportedPrefix makes a name such as "reflector.Error" count as exported.
	exportedPrefix = "API·"
	// opaque is a function type whose parameter is internal. Programs can only pass
	// its values on, so what lies behind that parameter may change.
	opaque = "factory.Option"
)

// module has the directory of each of a module's libraries, from the module's root.
type module map[*types.Package]string

// loadAPI returns the module in dir as one package. That declares everything under
// a qualified name, and exports what the public packages do. Unexported fields and
// methods keep their names, so one can hide another package's method that its type embeds.
func loadAPI(dir string) (*types.Package, error) {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.LoadSyntax | packages.NeedModule}, "./...")
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("it does not compile")
	}
	loaded = slices.DeleteFunc(loaded, func(p *packages.Package) bool { return p.Name == "main" })
	if len(loaded) == 0 {
		return nil, errors.New("it has no library")
	}

	m, imports := module{}, importer{}
	for _, p := range loaded {
		m[p.Types] = strings.TrimPrefix(p.PkgPath, p.Module.Path+"/")
		for _, imported := range p.Types.Imports() {
			imports[imported.Path()] = imported
		}
	}
	var files []*ast.File
	for _, p := range loaded {
		for _, file := range p.Syntax {
			m.qualify(file, p.TypesInfo)
			files = append(files, file)
		}
	}
	config := types.Config{Importer: imports, IgnoreFuncBodies: true}
	api, err := config.Check(loaded[0].Module.Path, loaded[0].Fset, files, nil)
	if err != nil {
		return nil, err
	}

	for p, path := range m {
		if slices.Contains(strings.Split(path, "/"), "internal") {
			continue
		}
		for _, name := range p.Scope().Names() {
			if obj := p.Scope().Lookup(name); obj.Exported() {
				api.Scope().Insert(exported(api.Scope().Lookup(m.nameOf(obj))))
			}
		}
	}
	return api, nil
}

// nameOf returns a name such as "reflector.Error", or "" unless obj is declared at
// the top level of one of m's packages.
func (m module) nameOf(obj types.Object) string {
	if obj == nil || m[obj.Pkg()] == "" || obj.Pkg().Scope().Lookup(obj.Name()) != obj {
		return ""
	}
	return m[obj.Pkg()] + "." + obj.Name()
}

// qualify rewrites a file so that it can share a package with all of m's others.
func (m module) qualify(file *ast.File, info *types.Info) {
	file.Name.Name = "api"
	astutil.Apply(file, nil, func(c *astutil.Cursor) bool {
		switch node := c.Node().(type) {
		case *ast.Ident:
			if name := cmp.Or(m.nameOf(info.Uses[node]), m.nameOf(info.Defs[node])); name != "" {
				node.Name = name
			}
		case *ast.SelectorExpr:
			if m.nameOf(info.Uses[node.Sel]) != "" {
				c.Replace(node.Sel)
			}
		case *ast.StructType:
			m.nameEmbedded(node.Fields, info)
		case *ast.CompositeLit:
			if _, ok := info.TypeOf(node).Underlying().(*types.Struct); ok {
				node.Elts = nil // nameEmbedded may have added to its fields.
			}
		case *ast.TypeSpec:
			if signature, ok := node.Type.(*ast.FuncType); ok && node.Name.Name == opaque {
				signature.Params.List = nil
			}
		}
		return true
	})
}

// nameEmbedded adds a field under the name that each embedded one had, before its
// type was renamed.
func (m module) nameEmbedded(fields *ast.FieldList, info *types.Info) {
	for _, field := range fields.List {
		if field.Names != nil {
			continue
		}
		for node := range ast.Preorder(field.Type) {
			if id, ok := node.(*ast.Ident); ok && info.Defs[id] != nil && m.nameOf(info.Uses[id]) != "" {
				fields.List = append(fields.List, &ast.Field{Names: []*ast.Ident{ast.NewIdent(info.Defs[id].Name())}, Type: field.Type})
			}
		}
	}
}

// importer has packages by path.
type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) { return i[path], nil }

// exported returns a copy of a top-level object under an exported name.
func exported(obj types.Object) types.Object {
	name := exportedPrefix + obj.Name()
	switch obj := obj.(type) {
	case *types.Const:
		return types.NewConst(obj.Pos(), obj.Pkg(), name, obj.Type(), obj.Val())
	case *types.Func:
		return types.NewFunc(obj.Pos(), obj.Pkg(), name, obj.Signature())
	case *types.TypeName:
		return types.NewTypeName(obj.Pos(), obj.Pkg(), name, forwarded(obj.Type()))
	default:
		return types.NewVar(obj.Pos(), obj.Pkg(), name, obj.Type())
	}
}

// forwarded returns B if t is an alias of the form "A[T] = B[T]", and otherwise t.
// apidiff would take B[T] and B for two types.
func forwarded(t types.Type) types.Type {
	alias, isAlias := t.(*types.Alias)
	target, isNamed := types.Unalias(t).(*types.Named)
	if isAlias && isNamed && slices.EqualFunc(
		slices.Collect(alias.TypeParams().TypeParams()), slices.Collect(target.TypeArgs().Types()),
		func(param *types.TypeParam, arg types.Type) bool { return param == arg },
	) {
		return target.Origin()
	}
	return t
}
