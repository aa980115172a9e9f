package informergen

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"iter"
	"path"
	"strconv"

	"golang.org/x/tools/go/packages"
)

// sourceFile is a Go file that is parsed and not type-checked, which is enough
// for generated code and takes no compiling.
type sourceFile struct{ *ast.File }

// parsePackages returns the files of the packages that match, by import path.
func parsePackages(patterns ...string) (map[string][]sourceFile, error) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedFiles}, patterns...)
	if err != nil {
		return nil, err
	}
	files, positions := map[string][]sourceFile{}, token.NewFileSet()
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			return nil, p.Errors[0]
		}
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
			if err != nil {
				return nil, err
			}
			files[p.PkgPath] = append(files[p.PkgPath], sourceFile{file})
		}
	}
	return files, nil
}

// resolve splits an expression like v1.Pod into an import path and a name. The
// path is empty for any other expression.
func (f sourceFile) resolve(expression ast.Expr) (pkg, name string) {
	selector, ok := expression.(*ast.SelectorExpr)
	if !ok {
		return "", ""
	}
	for _, spec := range f.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
		local := path.Base(imported)
		if spec.Name != nil {
			local = spec.Name.Name
		}
		if local == types.ExprString(selector.X) {
			return imported, selector.Sel.Name
		}
	}
	return "", ""
}

// find returns the nodes of type N in the files.
func find[N ast.Node](files ...sourceFile) iter.Seq2[sourceFile, N] {
	return func(yield func(sourceFile, N) bool) {
		for _, file := range files {
			for node := range ast.Preorder(file.File) {
				if wanted, ok := node.(N); ok && !yield(file, wanted) {
					return
				}
			}
		}
	}
}

// declaredNames returns the variables and functions of a package.
func declaredNames(files []sourceFile) map[string]bool {
	names := map[string]bool{}
	for _, file := range files {
		for _, declaration := range file.Decls {
			switch d := declaration.(type) {
			case *ast.FuncDecl:
				if d.Recv == nil {
					names[d.Name.Name] = true
				}
			case *ast.GenDecl:
				for _, spec := range d.Specs {
					if values, ok := spec.(*ast.ValueSpec); ok {
						for _, name := range values.Names {
							names[name.Name] = true
						}
					}
				}
			}
		}
	}
	return names
}

// declaresFunction reports whether the package exists and has the function.
func declaresFunction(pkg, name string) bool {
	files, _ := parsePackages(pkg) // A package that does not load declares nothing.
	for _, function := range find[*ast.FuncDecl](files[pkg]...) {
		if function.Name.Name == name {
			return true
		}
	}
	return false
}
