package schemecheck

import (
	"go/types"
	"iter"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// callee is a function that can be named. The zero value is one that cannot.
type callee struct {
	body   *ssa.Function // nil unless it is in this package
	object *types.Func   // nil for a literal
}

func (c *checker) declared(object *types.Func) callee {
	f := callee{object: object.Origin()}
	if body := c.program.FuncValue(f.object); c.summaries[body] != nil {
		f.body = body
	}
	return f
}

// function returns the function that v is, and its receiver if v is a method value.
func (c *checker) function(v ssa.Value) (f callee, receiver []ssa.Value) {
	switch v := v.(type) {
	case *ssa.ChangeType:
		return c.function(v.X)
	case *ssa.MakeClosure:
		if f, _ = c.function(v.Fn); f.object != nil {
			receiver = v.Bindings
		}
	case *ssa.Function:
		if object, ok := v.Object().(*types.Func); ok {
			f = c.declared(object)
		} else if c.summaries[v] != nil {
			f.body = v
		}
	}
	return f, receiver
}

// resolve returns what is called, and the arguments with any receiver first.
func (c *checker) resolve(call *ssa.CallCommon) (callee, []ssa.Value) {
	if call.IsInvoke() {
		return callee{object: call.Method}, slices.Concat([]ssa.Value{call.Value}, call.Args)
	}
	f, receiver := c.function(call.Value)
	return f, slices.Concat(receiver, call.Args)
}

func (f callee) name() string {
	if f.object == nil {
		return ""
	}
	return f.object.Name()
}

func (f callee) path() string {
	if f.object == nil || f.object.Pkg() == nil {
		return ""
	}
	return f.object.Pkg().Path()
}

func (f callee) receiver() types.Type {
	if f.object == nil || f.object.Signature().Recv() == nil {
		return nil
	}
	return f.object.Signature().Recv().Type()
}

func (f callee) abstract() bool { return f.receiver() != nil && types.IsInterface(f.receiver()) }

func (f callee) nameBegins(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(f.name(), p) })
}

// named returns the declaration of t or of what it points to, or nil.
func named(t types.Type) *types.TypeName {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if n, ok := types.Unalias(t).(*types.Named); ok && n.Obj().Pkg() != nil {
		return n.Obj()
	}
	return nil
}

func is(t types.Type, path, name string) bool {
	n := named(t)
	return n != nil && n.Name() == name && n.Pkg().Path() == path
}

func isScheme(t types.Type) bool { return is(t, runtimePath, "Scheme") }

// returnsAtMostAnError tells an action from a constructor or a query.
func returnsAtMostAnError(signature *types.Signature) bool {
	results := signature.Results()
	return results.Len() == 0 || results.Len() == 1 && types.Identical(results.At(0).Type(), types.Universe.Lookup("error").Type())
}

func instructions(f *ssa.Function) iter.Seq[ssa.Instruction] {
	return func(yield func(ssa.Instruction) bool) {
		for _, block := range f.Blocks {
			for _, instruction := range block.Instrs {
				if !yield(instruction) {
					return
				}
			}
		}
	}
}
