package informergen

import (
	_ "embed"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"
	"text/template"

	"k8s.io/gengo/v2/generator"
)

//go:embed constructor.tmpl
var constructorText string

var constructorTemplate = template.Must(template.New("constructor").Parse(constructorText))

// constructorData fills constructor.tmpl. The expressions come from
// informer-gen's own constructor, so they use the file's import names.
type constructorData struct {
	Name, Resource       string
	Namespaced, Internal bool

	Wrap        string // cache.NewTypedSharedIndexInformer[*v1.Widget], or "" before v0.37
	API         string // v1
	Clientset   string // versioned.Interface
	TypedClient string // client.ExampleV1().Widgets(namespace)
}

// replaceConstructor gives a new body to the one function through which all of a
// kind's constructors and accessors build their informer.
func replaceConstructor(file *generator.File, k kind, internal bool) error {
	body := file.Body.String()
	parsed, offset, err := parseBody(body)
	if err != nil {
		return err
	}
	// From v0.37 the untyped constructor calls a typed one. Only the one that builds the informer has the expressions.
	name := "New" + k.name + "InformerWithOptions"
	names := []string{name, "NewTyped" + k.name + "InformerWithOptions"}
	for _, declaration := range parsed.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		data := constructorData{Name: k.name, Resource: k.resource, Namespaced: k.namespaced, Internal: internal}
		if !ok || !slices.Contains(names, function.Name.Name) || !data.readFrom(function) {
			continue
		}
		file.Body.Reset()
		file.Body.WriteString(body[:offset(function.Body.Lbrace)])
		if err := constructorTemplate.Execute(&file.Body, data); err != nil {
			return err
		}
		file.Body.WriteString(body[offset(function.Body.End()):])
		file.Imports[importLine("gensupport", gensupportImport)] = struct{}{}
		return pruneImports(file)
	}
	return fmt.Errorf("informer-gen wrote no %s of the shape that we know: use a version of k8s.io/code-generator that safeinformer supports, or upgrade safeinformer", name)
}

// readFrom reports whether it found all the expressions.
func (d *constructorData) readFrom(function *ast.FuncDecl) bool {
	if parameters := function.Type.Params.List; len(parameters) > 0 {
		d.Clientset = types.ExprString(parameters[0].Type)
	}
	for node := range ast.Preorder(function.Body) {
		switch node := node.(type) {
		case *ast.IndexExpr:
			if strings.HasSuffix(types.ExprString(node.Index), "."+d.Name) {
				d.Wrap = types.ExprString(node)
			}
		case *ast.CompositeLit:
			// The example object is the one literal without fields. A kind may be called ListWatch.
			if api, ok := strings.CutSuffix(types.ExprString(node.Type), "."+d.Name); ok && len(node.Elts) == 0 {
				d.API = api
			}
		case *ast.SelectorExpr:
			if _, isCall := node.X.(*ast.CallExpr); isCall && node.Sel.Name == "List" {
				d.TypedClient = types.ExprString(node.X)
			}
		}
	}
	return d.Clientset != "" && d.API != "" && d.TypedClient != ""
}

// parseBody parses declarations, and returns a way to find a position among them.
func parseBody(body string) (*ast.File, func(token.Pos) int, error) {
	const clause = "package p\n"
	files := token.NewFileSet()
	parsed, err := parser.ParseFile(files, "", clause+body, parser.SkipObjectResolution)
	return parsed, func(pos token.Pos) int { return files.Position(pos).Offset - len(clause) }, err
}

// pruneImports drops what only the old body used. gengo names every import.
func pruneImports(file *generator.File) error {
	parsed, _, err := parseBody(file.Body.String())
	if err != nil {
		return err
	}
	used := map[string]bool{}
	for node := range ast.Preorder(parsed) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			used[types.ExprString(selector.X)] = true
		}
	}
	maps.DeleteFunc(file.Imports, func(line string, _ struct{}) bool {
		name, _, _ := strings.Cut(line, " ")
		return !used[name]
	})
	return nil
}
