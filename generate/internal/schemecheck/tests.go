package schemecheck

import (
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// throughTests is the -through-tests flag.
var throughTests bool

func init() {
	Analyzer.Flags.BoolVar(&throughTests, "through-tests", false, "also report writes that are late only because a test calls the code that makes them")
}

func (c *checker) inTestFile(pos token.Pos) bool {
	return strings.HasSuffix(c.pass.Fset.Position(pos).Filename, "_test.go")
}

// isTest includes the methods of test suites, which are called by reflection.
func (c *checker) isTest(f *ssa.Function) bool {
	object, ok := f.Object().(*types.Func)
	return ok && f.Name() != "TestMain" && callee{object: object}.nameBegins("Test", "Benchmark", "Fuzz", "Example") && c.inTestFile(f.Pos())
}

// excusesUse reports whether u is a test that runs the code under test, whose writes are
// judged by how the program runs it. A test still answers for calling another package just
// to register, which is how a function that returns at most an error is read.
func (c *checker) excusesUse(u use, of family) bool {
	if throughTests || !c.inTestFile(position(u.at)) {
		return false
	}
	if u.body != nil {
		return !c.inTestFile(u.body.Pos())
	}
	return of == managed || !returnsAtMostAnError(u.object.Signature())
}

// excusesWrite reports whether at is a test that writes to the scheme of a client or a
// reconciler. It has nearly always built those for itself, on a fake.
func (c *checker) excusesWrite(at ssa.Instruction, s shared) bool {
	return !throughTests && (s.Holder == inClient || s.Holder == inReconciler) && c.inTestFile(position(at))
}
