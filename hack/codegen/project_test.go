// Package codegen runs the generator beside the stock ones, on real APIs and on
// each layout, and checks that its output compiles and has informer-gen's API.
package codegen

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/tools/go/packages"
)

const (
	app     = "example.com/app"
	library = "github.com/safeinformer/safeinformer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// project is a module with this module's requirements, so it shares our build cache.
type project struct {
	*testing.T
	dir string
}

func newProject(t *testing.T) project {
	t.Parallel()
	p := project{t, t.TempDir()}
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join("..", name))
		must(t, err)
		p.write(name, string(text))
	}
	root, err := filepath.Abs("../..")
	must(t, err)
	p.run(p.dir, "go", "mod", "edit", "-module", app, "-replace", library+"="+root)
	return p
}

func (p project) write(name, text string) {
	p.Helper()
	path := filepath.Join(p.dir, name)
	must(p.T, os.MkdirAll(filepath.Dir(path), 0o755))
	must(p.T, os.WriteFile(path, []byte(text), 0o644))
}

func (p project) read(name string) string {
	p.Helper()
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	must(p.T, err)
	return string(text)
}

func (p project) run(dir, name string, arguments ...string) string {
	p.Helper()
	var problems bytes.Buffer
	cmd := exec.CommandContext(p.Context(), name, arguments...)
	cmd.Dir, cmd.Stderr = dir, &problems
	output, err := cmd.Output()
	if err != nil {
		p.Fatalf("%v: %v\n%s", cmd, err, &problems)
	}
	return strings.TrimSpace(string(output))
}

// building is held while the go command builds a tool. Two builds of one tool write the
// same file in its cache, which cannot be run while either has it open.
var building sync.Mutex

func (p project) build(tool string) (binary string) {
	p.Helper()
	building.Lock()
	defer building.Unlock()
	return p.run(".", "go", "tool", "-n", tool)
}

// generate runs one of this module's tools, with its output under dir.
func (p project) generate(tool, dir string, arguments ...string) {
	p.Helper()
	p.run(p.dir, p.build(tool), append([]string{"--output-dir", dir, "--output-pkg", app + "/" + dir}, arguments...)...)
}

// universe is type-checked packages, by import path.
type universe map[string]*types.Package

// typeCheck checks all of the project from source, which is far quicker than
// compiling it. The result also has what the project imports, and the patterns.
func (p project) typeCheck(patterns ...string) universe {
	p.Helper()
	own, err := packages.Load(&packages.Config{Dir: p.dir, Mode: packages.NeedName | packages.NeedFiles}, "./...")
	must(p.T, err)
	c := checker{T: p.T, positions: token.NewFileSet(), sources: map[string][]*ast.File{}, universe: universe{"unsafe": types.Unsafe}}
	for _, pkg := range own {
		for _, name := range pkg.GoFiles {
			file, err := parser.ParseFile(c.positions, name, nil, parser.SkipObjectResolution)
			must(p.T, err)
			c.sources[pkg.PkgPath] = append(c.sources[pkg.PkgPath], file)
			for _, spec := range file.Imports {
				if path := strings.Trim(spec.Path.Value, `"`); !strings.HasPrefix(path, app+"/") {
					patterns = append(patterns, path)
				}
			}
		}
	}
	slices.Sort(patterns)
	imported, err := packages.Load(&packages.Config{Dir: p.dir, Mode: packages.NeedName | packages.NeedTypes}, slices.Compact(patterns)...)
	must(p.T, err)
	for _, pkg := range imported {
		if len(pkg.Errors) > 0 {
			p.Fatal(pkg.Errors)
		}
		c.universe[pkg.PkgPath] = pkg.Types
	}
	for _, path := range slices.Sorted(maps.Keys(c.sources)) {
		_, err := c.Import(path)
		must(p.T, err)
	}
	return c.universe
}

type checker struct {
	*testing.T
	positions *token.FileSet
	sources   map[string][]*ast.File
	universe  universe
}

// Import implements types.Importer.
func (c checker) Import(path string) (pkg *types.Package, err error) {
	switch {
	case c.universe[path] != nil:
	case c.sources[path] == nil:
		return nil, os.ErrNotExist
	default:
		c.universe[path], err = (&types.Config{Importer: c}).Check(path, c.positions, c.sources[path], nil)
	}
	return c.universe[path], err
}
