package schemecheck

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

const (
	controllerRuntimePath = "sigs.k8s.io/controller-runtime"
	managerPath           = controllerRuntimePath + "/pkg/manager"
)

func inControllerRuntime(path string) bool {
	return path == controllerRuntimePath || strings.HasPrefix(path, controllerRuntimePath+"/")
}

func isManager(v *types.Var) bool { return is(v.Type(), managerPath, "Manager") }

// getterOf returns what f is the scheme getter of, if it is one. A package that imports
// controller-runtime may declare the method again, in a narrower interface.
func (c *checker) getterOf(f callee) (h holder, ok bool) {
	if f.receiver() == nil || f.object.Signature().Params().Len() > 0 {
		return h, false
	}
	h, ok = map[string]holder{"GetScheme": inManager, "Scheme": inClient}[f.name()]
	return h, ok && (inControllerRuntime(f.path()) || f.abstract() &&
		slices.ContainsFunc(c.pass.Pkg.Imports(), func(p *types.Package) bool { return inControllerRuntime(p.Path()) }))
}

// builtWith returns the schemes that went into a client or a cluster, if its function built
// it. It goes back through controller-runtime's calls, and the options that they were given.
func (c *checker) builtWith(built ssa.Value) (schemes []ssa.Value) {
	seen := map[ssa.Value]bool{}
	var walk func(ssa.Value)
	walk = func(v ssa.Value) {
		if seen[v] {
			return
		}
		seen[v] = true
		if isScheme(v.Type()) {
			schemes = append(schemes, v)
			return
		}
		if option, _ := c.function(v); option.body != nil {
			for at := range instructions(option.body) {
				if store, ok := at.(*ssa.Store); ok && isScheme(store.Val.Type()) {
					walk(store.Val)
				}
			}
		}
		switch v := v.(type) {
		case *ssa.Call:
			if f, arguments := c.resolve(&v.Call); inControllerRuntime(f.path()) && !buildsManager(v) {
				for _, argument := range arguments {
					walk(argument)
				}
			}
		case *ssa.Extract:
			walk(v.Tuple)
		case *ssa.UnOp:
			walk(v.X)
		case *ssa.Slice:
			walk(v.X)
		case *ssa.Alloc:
			for _, part := range contents(v) {
				walk(part)
			}
		}
	}
	walk(built)
	return schemes
}

// contents returns what is assigned to a variable, or to its fields and elements.
func contents(address ssa.Value) (values []ssa.Value) {
	for _, referrer := range *address.Referrers() {
		switch referrer := referrer.(type) {
		case *ssa.Store:
			if referrer.Addr == address {
				values = append(values, referrer.Val)
			}
		case *ssa.FieldAddr:
			values = append(values, contents(referrer)...)
		case *ssa.IndexAddr:
			values = append(values, contents(referrer)...)
		}
	}
	return values
}

// inReconcilerStruct reports whether v is a reconciler, or a struct within one.
func inReconcilerStruct(v ssa.Value) bool {
	if isReconciler(v.Type()) {
		return true
	}
	switch v := v.(type) {
	case *ssa.Field:
		return inReconcilerStruct(v.X)
	case *ssa.FieldAddr:
		return inReconcilerStruct(v.X)
	case *ssa.UnOp:
		return inReconcilerStruct(v.X)
	}
	return false
}

// isReconciler includes the webhooks and runnables that hold a controller-runtime client.
func isReconciler(t types.Type) bool {
	declaration := named(t)
	if declaration == nil {
		return false
	}
	fields, ok := declaration.Type().Underlying().(*types.Struct)
	if !ok {
		return false
	}
	for field := range fields.Fields() {
		if is(field.Type(), controllerRuntimePath+"/pkg/client", "Client") {
			return true
		}
	}
	method, _, _ := types.LookupFieldOrMethod(t, true, nil, "Reconcile")
	return method != nil
}

// findManagerSchemes notes the calls whose result goes into the options of a manager.
func (c *checker) findManagerSchemes() {
	for p, schemes := range c.stored {
		if p.field == nil || p.field.Pkg().Path() != managerPath {
			continue
		}
		for _, scheme := range schemes {
			candidates := []ssa.Value{scheme}
			if load, ok := scheme.(*ssa.UnOp); ok {
				candidates = c.stored[placeOf(load.X)]
			}
			for _, candidate := range candidates {
				if result, ok := candidate.(*ssa.Extract); ok {
					candidate = result.Tuple
				}
				if call, ok := candidate.(*ssa.Call); ok {
					c.managerSchemes[call] = true
				}
			}
		}
	}
}

// buildsManager takes any function that returns a manager to build it, and no method.
func buildsManager(call *ssa.Call) bool {
	signature := call.Call.Signature()
	return signature.Recv() == nil && signature.Results().Len() > 0 && isManager(signature.Results().At(0))
}

// preparesManager reports whether, on every path to at, its function has built a manager or
// the scheme for one, and has started nothing since.
func (c *checker) preparesManager(at ssa.Instruction) bool {
	if _, deferred := at.(*ssa.Defer); deferred {
		return false
	}
	starts := c.starts(at.Parent())
	seen := map[*ssa.BasicBlock]bool{}
	var prepares func(*ssa.BasicBlock, []ssa.Instruction) bool
	prepares = func(block *ssa.BasicBlock, before []ssa.Instruction) bool {
		for _, earlier := range slices.Backward(before) {
			if call, ok := earlier.(*ssa.Call); ok && (buildsManager(call) || c.managerSchemes[call]) {
				return true
			}
			if slices.Contains(starts, earlier) {
				return false
			}
		}
		for _, previous := range block.Preds {
			if !seen[previous] {
				seen[previous] = true
				if !prepares(previous, previous.Instrs) {
					return false
				}
			}
		}
		return len(block.Preds) > 0
	}
	all := at.Block().Instrs
	return prepares(at.Block(), all[:slices.Index(all, at)])
}

// takesManager recognizes the likes of SetupWithManager. Programs keep these in lists and
// behind interfaces, and still call them before the manager starts.
func (f callee) takesManager() bool {
	var signature *types.Signature
	switch {
	case f.object != nil:
		signature = f.object.Signature()
	case f.body != nil:
		signature = f.body.Signature
	default:
		return false
	}
	return slices.ContainsFunc(slices.Collect(signature.Params().Variables()), isManager)
}
