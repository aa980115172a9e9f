package schemecheck

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// place is a local variable that is not in a register, or a field of any struct of one type.
type place struct {
	local *ssa.Alloc
	field *types.Var
}

func placeOf(address ssa.Value) place {
	switch address := address.(type) {
	case *ssa.Alloc:
		return place{local: address}
	case *ssa.FreeVar:
		return placeOf(binding(address))
	case *ssa.FieldAddr:
		if pointer, ok := address.X.Type().Underlying().(*types.Pointer); ok {
			return fieldOf(pointer.Elem(), address.Field)
		}
	case *ssa.IndexAddr: // The elements of a literal share a place.
		return placeOf(address.X)
	case *ssa.Slice:
		return placeOf(address.X)
	}
	return place{}
}

func fieldOf(t types.Type, index int) place {
	if fields, ok := t.Underlying().(*types.Struct); ok {
		return place{field: fields.Field(index).Origin()}
	}
	return place{}
}

// binding returns the enclosing function's variable that a literal has captured.
func binding(captured *ssa.FreeVar) ssa.Value {
	literal := captured.Parent()
	for at := range instructions(literal.Parent()) {
		if closure, ok := at.(*ssa.MakeClosure); ok && closure.Fn == literal {
			return closure.Bindings[slices.Index(literal.FreeVars, captured)]
		}
	}
	return nil
}

func (c *checker) findStores() {
	for _, f := range c.functions {
		for at := range instructions(f) {
			if store, ok := at.(*ssa.Store); ok && isScheme(store.Val.Type()) {
				if p := placeOf(store.Addr); p != (place{}) {
					c.stored[p] = append(c.stored[p], store.Val)
				}
			}
		}
	}
}

// origins are the things that a scheme may be. One that was just created has none.
type origins struct {
	shared     []shared
	parameters []*ssa.Parameter
}

// originsOf traces a scheme that at uses.
func (c *checker) originsOf(scheme ssa.Value, at ssa.Instruction) (found origins) {
	seen := map[ssa.Value]bool{}
	addManaged := func(s shared) {
		// controller-runtime's own writes, such as its fake client's, are under its own locks.
		if !inControllerRuntime(c.pass.Pkg.Path()) {
			insert(&found.shared, s)
		}
	}
	var trace func(...ssa.Value)
	traceField := func(owner ssa.Value, p place) {
		if declaration := named(owner.Type()); declaration != nil && p.field != nil && inReconcilerStruct(owner) {
			addManaged(shared{inReconciler, declaration.Name() + "." + p.field.Name()})
		}
		trace(c.stored[p]...)
	}
	trace = func(values ...ssa.Value) {
		for _, v := range values {
			if seen[v] {
				continue
			}
			seen[v] = true
			if global := globalOf(v); global != nil {
				if !c.justCreated(global, at) {
					insert(&found.shared, sharedVariable(global))
				}
				continue
			}
			switch v := v.(type) {
			case *ssa.Parameter:
				// Through a field, the parameter may be that of a function that has long returned.
				if encloses(v.Parent(), at.Parent()) {
					found.parameters = append(found.parameters, v)
				}
			case *ssa.Phi:
				trace(v.Edges...)
			case *ssa.Extract:
				trace(v.Tuple)
			case *ssa.Field:
				traceField(v.X, fieldOf(v.X.Type(), v.Field))
			case *ssa.UnOp:
				if field, ok := v.X.(*ssa.FieldAddr); !ok {
					trace(c.stored[placeOf(v.X)]...)
				} else if assigned := assignedBefore(field, v); len(assigned) > 0 && inReconcilerStruct(field.X) {
					trace(assigned...)
				} else {
					traceField(field.X, placeOf(field))
				}
			case *ssa.Call:
				f, arguments := c.resolve(&v.Call)
				insert(&found.shared, c.summaryOf(f).Returns...)
				if isScheme(f.receiver()) && f.name() == "Converter" {
					trace(arguments[0])
				} else if h, ok := c.getterOf(f); ok {
					// After a start, even a new scheme may have readers.
					if given := c.builtWith(arguments[0]); len(given) > 0 && c.afterStartUp(at) != afterStart {
						trace(given...)
					} else {
						addManaged(shared{Holder: h})
					}
				} else if c.managerSchemes[v] {
					addManaged(shared{Holder: inManagerOptions})
				}
			}
		}
	}
	trace(scheme)
	return found
}

// assignedBefore returns what a function has put in a field of one struct on its way to at.
func assignedBefore(field *ssa.FieldAddr, at ssa.Instruction) (values []ssa.Value) {
	for earlier := range instructions(at.Parent()) {
		if store, ok := earlier.(*ssa.Store); ok {
			if target, ok := store.Addr.(*ssa.FieldAddr); ok && target.X == field.X && target.Field == field.Field && dominates(store, at) {
				values = append(values, store.Val)
			}
		}
	}
	return values
}

// globalOf returns the package-level variable that v is, or is a part of.
func globalOf(v ssa.Value) *ssa.Global {
	switch v := v.(type) {
	case *ssa.Global:
		return v
	case *ssa.UnOp:
		if v.Op == token.MUL {
			return globalOf(v.X)
		}
	case *ssa.FieldAddr:
		return globalOf(v.X)
	case *ssa.IndexAddr:
		return globalOf(v.X)
	case *ssa.Lookup:
		return globalOf(v.X)
	}
	return nil
}

// justCreated reports whether at's function has put a new scheme in the variable
// by then, and started nothing.
func (c *checker) justCreated(global *ssa.Global, at ssa.Instruction) bool {
	for earlier := range instructions(at.Parent()) {
		store, ok := earlier.(*ssa.Store)
		if !ok || store.Addr != global {
			continue
		}
		call, ok := store.Val.(*ssa.Call)
		if !ok || !dominates(store, at) {
			continue
		}
		if f, _ := c.resolve(&call.Call); f.path() == runtimePath && f.name() == "NewScheme" {
			return c.afterStartUp(at) == ""
		}
	}
	return false
}

func encloses(outer, inner *ssa.Function) bool {
	return inner != nil && (inner == outer || encloses(outer, inner.Parent()))
}
