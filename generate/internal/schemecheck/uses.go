package schemecheck

import (
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// use is a place from which a function can come to run.
type use struct {
	callee
	at ssa.Instruction
	// detached says why the function does not run there and then, if it does not.
	detached cause
}

// findCalledParameters notes the parameters that a function does nothing with but call.
func (c *checker) findCalledParameters() {
	for _, f := range c.functions {
		for i, parameter := range f.Params {
			referrers := *parameter.Referrers()
			if len(referrers) > 0 && !slices.ContainsFunc(referrers, func(r ssa.Instruction) bool {
				call, ok := r.(*ssa.Call)
				return !ok || call.Call.IsInvoke() || call.Call.Value != parameter || c.afterStartUp(call) != ""
			}) {
				insert(&c.summaries[f].Calls, i)
			}
		}
	}
}

func (c *checker) findUses() {
	invoked := map[*types.Func][]ssa.Instruction{}
	var conversions []*ssa.MakeInterface
	for _, f := range c.functions {
		for at := range instructions(f) {
			switch at := at.(type) {
			case *ssa.MakeClosure, *ssa.ChangeType:
				continue // What counts is where the result goes.
			case *ssa.MakeInterface:
				conversions = append(conversions, at)
			case ssa.CallInstruction:
				if method := at.Common().Method; method != nil && (method.Pkg() == c.pass.Pkg || callee{object: method}.takesManager()) {
					invoked[method] = append(invoked[method], at)
				}
			}
			for _, operand := range at.Operands(nil) {
				if used, _ := c.function(*operand); used != (callee{}) && !c.isEntryPoint(at) {
					c.addUse(used, at, c.runsAt(at, *operand))
				}
			}
		}
	}

	// A method behind one of this package's interfaces runs where the package calls
	// that, and so does one that takes a manager. Any other can run at any time.
	for _, conversion := range conversions {
		for method := range conversion.Type().Underlying().(*types.Interface).Methods() {
			object, _, _ := types.LookupFieldOrMethod(conversion.X.Type(), true, method.Pkg(), method.Name())
			concrete, ok := object.(*types.Func)
			if !ok {
				continue
			}
			for _, at := range invoked[method] {
				c.addUse(c.declared(concrete), at, true)
			}
			// A test's calls say nothing of when the program calls the method.
			if !slices.ContainsFunc(invoked[method], func(at ssa.Instruction) bool {
				return !c.inTestFile(position(at)) || c.inTestFile(position(conversion))
			}) {
				c.uses[conversion.Parent()] = append(c.uses[conversion.Parent()], use{c.declared(concrete), conversion, throughInterface})
			}
		}
	}
}

func (c *checker) addUse(f callee, at ssa.Instruction, called bool) {
	u := use{callee: f, at: at}
	if _, spawned := at.(*ssa.Go); spawned {
		u.detached = inGoroutine
	} else if !called {
		u.detached = inCallback
	}
	c.uses[at.Parent()] = append(c.uses[at.Parent()], u)
}

// runsAt reports whether at calls f, itself or through a function that does not keep it.
func (c *checker) runsAt(at ssa.Instruction, f ssa.Value) bool {
	call, ok := at.(ssa.CallInstruction)
	if !ok {
		return false
	}
	if body, _ := c.function(f); call.Common().Value == f || body.body != nil && body.body.Synthetic == "range-over-func yield" {
		return true
	}
	receiver, arguments := c.resolve(call.Common())
	switch receiver.path() {
	case "sync":
		return receiver.name() == "Do"
	case "slices", "maps", "k8s.io/client-go/util/retry":
		return true
	case "k8s.io/apimachinery/pkg/util/wait":
		return receiver.nameBegins("Poll", "ExponentialBackoff")
	}
	return slices.Contains(c.summaryOf(receiver).Calls, slices.Index(arguments, f))
}

// isEntryPoint reports whether at hands a function to a framework that runs it in
// place of main or TestMain.
func (c *checker) isEntryPoint(at ssa.Instruction) bool {
	switch at := at.(type) {
	case *ssa.Store:
		field, ok := at.Addr.(*ssa.FieldAddr)
		return ok && is(field.X.Type(), "github.com/spf13/cobra", "Command")
	case *ssa.MakeInterface:
		return slices.ContainsFunc(*at.Referrers(), func(r ssa.Instruction) bool { return c.isEntryPoint(r) })
	case *ssa.Call:
		f, _ := c.resolve(&at.Call)
		return strings.HasPrefix(f.path(), "github.com/onsi/ginkgo") && strings.HasSuffix(f.name(), "BeforeSuite")
	}
	return false
}

// position returns where an instruction is. An implicit conversion is where its result goes.
func position(at ssa.Instruction) token.Pos {
	if at.Pos().IsValid() {
		return at.Pos()
	}
	if value, ok := at.(ssa.Value); ok {
		for _, next := range *value.Referrers() {
			// The store of a variadic argument is placed where the argument was declared.
			if array := variadicArguments(next); array != nil {
				return array.Pos()
			}
			if next.Pos().IsValid() {
				return next.Pos()
			}
		}
	}
	return at.Parent().Pos()
}

// variadicArguments returns the array that at stores a variadic argument in, or nil.
func variadicArguments(at ssa.Instruction) *ssa.Alloc {
	if store, ok := at.(*ssa.Store); ok {
		if array := placeOf(store.Addr).local; array != nil && array.Comment == "varargs" {
			return array
		}
	}
	return nil
}
