// Package schemecheck finds writes to a shared runtime.Scheme that can happen after
// start-up. A scheme is shared if it is in a package-level variable, or belongs to
// controller-runtime (shared.go, controllerruntime.go).
//
// It works on one package at a time, in SSA form. It finds where each function is
// used (uses.go) and where start-up ends (startup.go), follows schemes back to
// their holders (origin.go), and sums up what each function does with them
// (summary.go). Summaries reach importing packages as facts. A write is reported
// in the first package that shows it to be late (report.go), unless only a test
// makes it so (tests.go).
package schemecheck

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"
)

const runtimePath = "k8s.io/apimachinery/pkg/runtime"

// Analyzer reports late writes to a shared scheme.
var Analyzer = &analysis.Analyzer{
	Name: "schemecheck",
	Doc: `report writes to a shared runtime.Scheme after start-up

A Scheme has no lock, and clients and informers read it all the time. A write that
meets a read ends the process with "concurrent map read and map write". The schemes
checked are those in package-level variables, and those of controller-runtime's
managers, clients and reconcilers.

Writes in init, in package variables, at the top of main or TestMain, in helpers
called only from those, and to a scheme that was just created, are not reported.
To accept a write, put "//schemecheck:ignore reason" on its line or the one above.`,
	Run:       run,
	FactTypes: []analysis.Fact{new(seesSchemes), new(summary)},
}

// seesSchemes marks a package that imports apimachinery's runtime, however indirectly.
type seesSchemes struct{}

func (*seesSchemes) AFact()         {}
func (*seesSchemes) String() string { return "sees schemes" }

// checker holds what is known about one package.
type checker struct {
	pass      *analysis.Pass
	program   *ssa.Program
	module    string
	functions []*ssa.Function

	summaries map[*ssa.Function]*summary
	uses      map[*ssa.Function][]use // by the function that has them
	// stored is what is assigned to each local variable and field that holds a scheme.
	stored  map[place][]ssa.Value
	ignored map[line]bool
	// managerSchemes are the calls whose result a manager is built with.
	managerSchemes map[*ssa.Call]bool

	// What starts and inLongLoop have found.
	finalStarts map[*ssa.Function][]ssa.Instruction
	longLoops   map[*ssa.BasicBlock]bool
}

func run(pass *analysis.Pass) (any, error) {
	relevant := pass.Pkg.Path() == runtimePath || slices.ContainsFunc(pass.Pkg.Imports(), func(p *types.Package) bool {
		return pass.ImportPackageFact(p, new(seesSchemes))
	})
	// The main package that go test writes only hands the tests to package testing.
	if !relevant || pass.Pkg.Name() == "main" && strings.HasSuffix(pass.Pkg.Path(), ".test") {
		return nil, nil
	}
	pass.ExportPackageFact(new(seesSchemes))

	c := newChecker(pass)
	c.findIgnored()
	c.findStores()
	c.findManagerSchemes()
	c.findCalledParameters()
	c.findUses()
	c.findStarters()
	c.summarize()
	c.report()
	return nil, nil
}

// newChecker builds the package's SSA form. Requiring the buildssa analyzer would
// build it for every dependency, and most cannot see a scheme.
func newChecker(pass *analysis.Pass) *checker {
	c := &checker{
		pass:      pass,
		program:   ssa.NewProgram(pass.Fset, 0),
		summaries: map[*ssa.Function]*summary{},
		uses:      map[*ssa.Function][]use{},
		ignored:   map[line]bool{},
		stored:    map[place][]ssa.Value{},

		managerSchemes: map[*ssa.Call]bool{},

		finalStarts: map[*ssa.Function][]ssa.Instruction{},
		longLoops:   map[*ssa.BasicBlock]bool{},
	}
	if pass.Module != nil {
		c.module = pass.Module.Path
	}
	for _, imported := range pass.Pkg.Imports() {
		c.program.CreatePackage(imported, nil, nil, true)
	}
	pkg := c.program.CreatePackage(pass.Pkg, pass.Files, pass.TypesInfo, false)
	pkg.Build()

	c.add(pkg.Func("init")) // It initializes the package's variables.
	for _, file := range pass.Files {
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok {
				c.add(c.program.FuncValue(pass.TypesInfo.Defs[f.Name].(*types.Func)))
			}
		}
	}
	return c
}

func (c *checker) add(f *ssa.Function) {
	if f == nil {
		return
	}
	c.functions = append(c.functions, f)
	c.summaries[f] = &summary{Module: c.module}
	for _, literal := range f.AnonFuncs {
		c.add(literal)
	}
}
