package schemecheck

import (
	"cmp"
	"fmt"
	"go/token"
	"path/filepath"
	"slices"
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

// report names each late write where the shared scheme is named, or else where this
// package reaches the one that names it.
func (c *checker) report() {
	late := map[family]map[*ssa.Function]lateness{
		packageLevel: c.lateFunctions(c.functions, packageLevel),
		managed:      c.lateFunctions(c.functions, managed),
	}
	// check reports at most once, and prefers to name a variable.
	check := func(u use, schemes []shared, subject string) {
		for _, of := range []family{packageLevel, managed} {
			written := slices.DeleteFunc(slices.Clone(schemes), func(s shared) bool { return s.family() != of || c.excusesWrite(u.at, s) })
			if len(written) == 0 || u.callee != (callee{}) && c.excusesUse(u, of) {
				continue
			}
			why, early := c.lateUse(u, of)
			if why.cause == "" && !early {
				why = late[of][u.at.Parent()]
			}
			if why.cause != "" {
				c.reportWrite(position(u.at), subject, written, why)
				return
			}
		}
	}
	for _, f := range c.functions {
		for _, w := range c.writes(f) {
			check(use{at: w.at, detached: w.detached}, w.shared, cmp.Or(w.name(), "this call"))
		}
		for _, u := range c.foreignUses(f) {
			check(u, c.summaryOf(u.callee).Shared, u.object.Pkg().Name()+"."+u.name())
		}
	}
}

func (c *checker) reportWrite(pos token.Pos, subject string, written []shared, why lateness) {
	when := string(why.cause)
	if where := c.lineOf(why.pos); where != c.lineOf(pos) {
		when += fmt.Sprintf(" (from %s:%d)", filepath.Base(where.file), where.number)
	}
	name, cure := describe(written)
	c.pass.Report(analysis.Diagnostic{Pos: pos, Message: fmt.Sprintf(
		"%s writes to %s %s, which can crash whatever is reading it; %s", subject, name, when, cure)})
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
