package informer_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// The side-by-side tests check that the page has their rows. This is the other direction.
func TestEachRowOfTheDifferencesPageHasASideBySideTest(t *testing.T) {
	files, err := filepath.Glob("../*/*_test.go")
	must(t, err)
	tested := map[string]bool{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		must(t, err)
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok {
				tested[stringOf(rowOf(call))] = true
			}
		}
	}

	page, err := os.ReadFile("../../docs/differences.md")
	must(t, err)
	rows := map[string]bool{}
	for line := range strings.Lines(string(page)) {
		cells := strings.Split(line, "|")
		if len(cells) == 1 || cells[0] != "" {
			continue
		}
		row := strings.TrimSpace(cells[1])
		switch {
		case strings.Trim(row, "-") == "": // the head of a table
			continue
		case rows[row]:
			t.Errorf("two rows are named %q", row)
		case !tested[row]:
			t.Errorf("no side-by-side test names the row %q", row)
		}
		rows[row] = true
	}
	if len(rows) == 0 {
		t.Error("the page has no rows")
	}
}

// rowOf returns the row in difference{row, ...}.check(...), differ(t, row, ...) or
// differInAChild(t, row, ...), and nil for any other call.
func rowOf(call *ast.CallExpr) ast.Expr {
	if isNamed(call.Fun, "differ") || isNamed(call.Fun, "differInAChild") {
		return call.Args[1]
	}
	if method, ok := call.Fun.(*ast.SelectorExpr); ok && method.Sel.Name == "check" {
		if literal, ok := method.X.(*ast.CompositeLit); ok && isNamed(literal.Type, "difference") {
			return literal.Elts[0]
		}
	}
	return nil
}

func isNamed(expr ast.Expr, name string) bool {
	ident, ok := expr.(*ast.Ident)
	return ok && ident.Name == name
}

// stringOf returns the value of a string literal, or "".
func stringOf(expr ast.Expr) (value string) {
	if literal, ok := expr.(*ast.BasicLit); ok {
		value, _ = strconv.Unquote(literal.Value) // A row is always a string.
	}
	return value
}
