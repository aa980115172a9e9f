package schemecheck

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// summary is what a caller needs to know of a function. Parameters are numbered
// from the receiver, if there is one.
type summary struct {
	// Shared are the shared schemes that a call writes to.
	Shared []shared
	// Writes are the parameters that it writes to.
	Writes []int
	// WritesLate are those that it writes to after start-up, whenever it is called.
	WritesLate []int
	// Returns are the shared schemes that it may return.
	Returns []shared
	// Calls are the parameters that it calls and does not keep.
	Calls []int
	// Starts says that a call ends start-up, for callers in Module.
	Starts bool
	Module string
}

func (*summary) AFact() {}

func (s *summary) String() string { return fmt.Sprintf("%+v", *s) }

// size grows with every addition to the lists.
func (s *summary) size() int {
	return len(s.Shared) + len(s.Writes) + len(s.WritesLate) + len(s.Returns) + len(s.Calls)
}

func insert[T comparable](set *[]T, values ...T) {
	for _, v := range values {
		if !slices.Contains(*set, v) {
			*set = append(slices.Clip(*set), v)
		}
	}
}

func (c *checker) summaryOf(f callee) *summary {
	if f.body != nil {
		return c.summaries[f.body]
	}
	s := new(summary)
	if f.object != nil && f.object.Pkg() != nil {
		c.pass.ImportObjectFact(f.object, s)
	}
	return s
}

// write is a call that changes a scheme that it is given.
type write struct {
	origins
	callee
	at ssa.CallInstruction
	// detached says why the change comes after start-up even if the call does not.
	detached cause
}

func (c *checker) writes(f *ssa.Function) (found []write) {
	for at := range instructions(f) {
		call, ok := at.(ssa.CallInstruction)
		if !ok || c.isIgnored(at) {
			continue
		}
		called, arguments := c.resolve(call.Common())
		s := c.summaryOf(called)
		for i, argument := range arguments {
			if !slices.Contains(s.Writes, i) && !mutates(called, call.Common(), i, argument) {
				continue
			}
			w := write{origins: c.originsOf(argument, at), callee: called, at: call}
			if _, spawned := at.(*ssa.Go); spawned {
				w.detached = inGoroutine
			} else if slices.Contains(s.WritesLate, i) {
				w.detached = afterStart
			}
			found = append(found, w)
		}
	}
	return found
}

// mutates recognizes the writes that no summary shows.
func mutates(f callee, call *ssa.CallCommon, i int, argument ssa.Value) bool {
	if is(f.receiver(), "k8s.io/apimachinery/pkg/conversion", "Converter") {
		return i == 0 && f.nameBegins("Register")
	}
	if !isScheme(argument.Type()) {
		return false
	}
	if isScheme(f.receiver()) {
		return i == 0 && f.nameBegins("Add", "Set")
	}
	// There is no body to read behind a variable such as AddToScheme, or an interface.
	_, builtin := call.Value.(*ssa.Builtin)
	signature := call.Signature()
	if builtin || signature.Params().Len() != 1 || !returnsAtMostAnError(signature) {
		return false
	}
	return f == callee{} || f.abstract() && (f.nameBegins("Add", "Install", "Register") || strings.HasSuffix(f.name(), "ToScheme"))
}

// summarize goes round until recursive functions have settled, and exports the result.
func (c *checker) summarize() {
	for before, after := -1, 0; before != after; {
		before, after = after, 0
		for _, f := range c.functions {
			c.summarizeOnce(f)
		}
		for _, s := range c.summaries {
			after += s.size()
		}
	}
	for _, f := range c.functions {
		if s, object := c.summaries[f], f.Object(); object != nil && object.Exported() && (s.Starts || s.size() > 0) {
			c.pass.ExportObjectFact(object, s)
		}
	}
}

func (c *checker) summarizeOnce(f *ssa.Function) {
	s := c.summaries[f]
	addShared := func(at ssa.Instruction, schemes []shared) {
		for _, scheme := range schemes {
			if scheme.family() == packageLevel || !c.preparesManager(at) {
				insert(&s.Shared, scheme)
			}
		}
	}
	for _, w := range c.writes(f) {
		addShared(w.at, w.shared)
		for _, parameter := range w.parameters {
			owner := parameter.Parent()
			i := slices.Index(owner.Params, parameter)
			insert(&c.summaries[owner].Writes, i)
			if w.detached != "" || c.afterStartUp(w.at) != "" || f != owner && c.lateFunctions(nest(owner, f), packageLevel)[f].cause != "" {
				insert(&c.summaries[owner].WritesLate, i)
			}
		}
	}
	for _, u := range c.uses[f] {
		if u.detached == "" && !c.isIgnored(u.at) {
			addShared(u.at, c.summaryOf(u.callee).Shared)
		}
	}
	for at := range instructions(f) {
		if exit, ok := at.(*ssa.Return); ok {
			for _, result := range exit.Results {
				if isScheme(result.Type()) {
					insert(&s.Returns, c.originsOf(result, at).shared...)
				}
			}
		}
	}
}

// nest returns the functions around a literal, as far out as outer.
func nest(outer, literal *ssa.Function) (around []*ssa.Function) {
	for f := literal; f != outer; f = f.Parent() {
		around = append(around, f.Parent())
	}
	return around
}
