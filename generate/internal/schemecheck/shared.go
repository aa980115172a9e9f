package schemecheck

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// shared is a scheme that other goroutines may be reading.
type shared struct {
	Holder holder
	// Name is that of the variable or the field, if one holds the scheme.
	Name string
}

// holder is what a shared scheme was found in.
type holder int

const (
	inVariable          holder = iota // a package-level variable
	inClientsetVariable               // the Scheme of a clientset's scheme package
	inManager                         // GetScheme of a manager or a cluster
	inManagerOptions                  // a local scheme that a manager was built with
	inClient                          // Scheme of a controller-runtime client
	inReconciler                      // a field of a reconciler
)

// family is a set of shared schemes whose start-up is judged alike.
type family int

const (
	// packageLevel schemes have one start-up, the program's.
	packageLevel family = iota
	// managed schemes are controller-runtime's. Each new manager has a start-up of its own.
	managed
)

func (s shared) family() family {
	if s.Holder == inVariable || s.Holder == inClientsetVariable {
		return packageLevel
	}
	return managed
}

func sharedVariable(global *ssa.Global) shared {
	pkg := global.Pkg.Pkg
	s := shared{inVariable, pkg.Name() + "." + global.Name()}
	if global.Name() == "Scheme" && hasVariable(pkg, "Codecs") && hasVariable(pkg, "ParameterCodec") {
		s.Holder = inClientsetVariable
	}
	return s
}

func hasVariable(pkg *types.Package, name string) bool {
	_, ok := pkg.Scope().Lookup(name).(*types.Var)
	return ok
}

// describe names schemes of one family, and says how to make a late write to them safe.
func describe(schemes []shared) (name, cure string) {
	const beforeTheManager = "register before the manager starts, in init or at the top of main"
	// Several managed schemes are nearly always one, found in several holders.
	switch first := schemes[0]; first.Holder {
	case inManager:
		return "a manager's or cluster's scheme", beforeTheManager
	case inManagerOptions:
		return "a scheme that a manager was given", beforeTheManager
	case inClient:
		return "a client's scheme", beforeTheManager
	case inReconciler:
		return "the scheme in " + first.Name, beforeTheManager
	case inVariable, inClientsetVariable:
	}

	var names []string
	cure = "call scheme.Isolate first in main and register with its Registry, if only clientsets read the scheme"
	for _, s := range schemes {
		insert(&names, s.Name)
		if s.Holder != inClientsetVariable {
			cure = "use a scheme of your own from runtime.NewScheme"
		}
	}
	slices.Sort(names)
	return "the package-level scheme " + strings.Join(names, " and "), "register in init or at the top of main, or " + cure
}
