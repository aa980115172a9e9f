package schemecheck

import (
	"cmp"
	"fmt"
	"go/token"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"
)

const ignoreDirective = "//schemecheck:ignore"

type line struct {
	file   string
	number int
}

func (c *checker) lineOf(pos token.Pos) line {
	p := c.pass.Fset.Position(pos)
	return line{p.Filename, p.Line}
}

// report names each late write where the package-level scheme is named, or else
// where this package reaches the one that names it.
func (c *checker) report() {
	late := c.lateFunctions(c.functions)
	check := func(f *ssa.Function, u use, schemes []string, subject string) {
		if len(schemes) == 0 {
			return
		}
		pos, why := position(u.at), c.lateUse(u)
		if why.cause == "" {
			why = late[f]
		}
		if why.cause == "" {
			return
		}
		when := string(why.cause)
		if where := c.lineOf(why.pos); where != c.lineOf(pos) {
			when += fmt.Sprintf(" (from %s:%d)", filepath.Base(where.file), where.number)
		}
		c.pass.Report(analysis.Diagnostic{Pos: pos, Message: fmt.Sprintf(
			"%s writes to the package-level scheme %s %s, which can crash whatever is reading it; "+
				"register in init or at the top of main, or use a scheme of your own from runtime.NewScheme",
			subject, strings.Join(schemes, " and "), when)})
	}
	for _, f := range c.functions {
		for _, w := range c.writes(f) {
			check(f, use{at: w.at, detached: w.detached}, w.globals, cmp.Or(w.name(), "this call"))
		}
		for _, u := range c.foreignUses(f) {
			check(f, u, c.summaryOf(u.callee).Globals, u.object.Pkg().Name()+"."+u.name())
		}
	}
}

// foreignUses returns f's uses of other packages' functions.
func (c *checker) foreignUses(f *ssa.Function) (found []use) {
	for _, u := range c.uses[f] {
		if u.body == nil && u.path() != "" && !c.isIgnored(u.at) {
			found = append(found, u)
		}
	}
	return found
}

// findIgnored notes the lines that a directive covers: its own and the next.
func (c *checker) findIgnored() {
	for _, file := range c.pass.Files {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				if words := strings.Fields(comment.Text); words[0] == ignoreDirective {
					at := c.lineOf(comment.Pos())
					c.ignored[at], c.ignored[line{at.file, at.number + 1}] = true, true
				}
			}
		}
	}
}

func (c *checker) isIgnored(at ssa.Instruction) bool {
	return len(c.ignored) > 0 && c.ignored[c.lineOf(position(at))]
}
