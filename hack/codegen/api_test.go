package codegen

import (
	"fmt"
	"go/types"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// exported describes what a caller can name in the packages at and below root:
// each declaration and method, with its type. The roots of both trees are spelt
// alike, so that their descriptions compare.
func (u universe) exported(root, otherRoot string) map[string]string {
	qualifier := func(pkg *types.Package) string {
		for _, root := range []string{root, otherRoot} {
			if rest, ok := strings.CutPrefix(pkg.Path()+"/", root+"/"); ok {
				return "tree/" + rest
			}
		}
		return pkg.Path()
	}
	describe := func(t types.Type) string {
		if signature, ok := t.(*types.Signature); ok {
			t = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
		}
		return types.TypeString(t, qualifier)
	}

	api := map[string]string{}
	for path, pkg := range u {
		if !strings.HasPrefix(path+"/", root+"/") {
			continue
		}
		for _, name := range pkg.Scope().Names() {
			object := pkg.Scope().Lookup(name)
			if !object.Exported() {
				continue
			}
			key, t := qualifier(pkg)+name, types.Unalias(object.Type())
			api[key] = fmt.Sprintf("%T %s", object, describe(t))
			if _, isType := object.(*types.TypeName); !isType {
				continue
			}
			if !types.IsInterface(t) {
				api[key] += " " + describe(t.Underlying())
				t = types.NewPointer(t)
			}
			for method := range types.NewMethodSet(t).Methods() {
				api[key+"."+method.Obj().Name()] = describe(method.Type())
			}
		}
	}
	return api
}

func unnamed(variables *types.Tuple) *types.Tuple {
	var stripped []*types.Var
	for v := range variables.Variables() {
		stripped = append(stripped, types.NewParam(0, nil, "", v.Type()))
	}
	return types.NewTuple(stripped...)
}

// breaks lists what could stop a caller of the API old from compiling with next.
// That includes a new method, since the caller may implement the interface.
func breaks(old, next map[string]string) (found []string) {
	for name, was := range old {
		switch is, kept := next[name]; {
		case !kept:
			found = append(found, "removed "+name)
		case is != was:
			found = append(found, "changed "+name)
		}
	}
	for name := range next {
		if dot := strings.LastIndex(name, "."); old[name] == "" && dot > 0 && old[name[:dot]] != "" {
			found = append(found, "added "+name)
		}
	}
	slices.Sort(found)
	return found
}

// expectDocumentedChanges allows only what docs/generating.md lists. The stock
// option is a function of an unexported type, so no caller can have written one.
func (u universe) expectDocumentedChanges(t *testing.T, stock, ours map[string]string) {
	t.Helper()
	want := []string{"changed tree/SharedInformerOption", "added tree/SharedInformerFactory.View"}
	if stock["tree/SharedInformerFactory.View"] != "" { // A group has that name.
		want[1] = "added tree/SharedInformerFactory.NewView"
	}
	for method := range types.NewMethodSet(u[library+"/factory"].Scope().Lookup("Lifecycle").Type()).Methods() {
		want = append(want, "added tree/SharedInformerFactory."+method.Obj().Name())
	}
	slices.Sort(want)
	if diff := cmp.Diff(want, breaks(stock, ours)); diff != "" {
		t.Errorf("changes to informer-gen's API (-documented +found):\n%s", diff)
	}
	t.Logf("compared %d declarations and methods", len(stock))
}

// expectSameAPI compares two whole trees.
func (u universe) expectSameAPI(t *testing.T, stock, ours string) {
	t.Helper()
	u.expectDocumentedChanges(t, u.exported(stock, ours), u.exported(ours, stock))
}

// expectKeptAPI compares a factory with the one whose tree it keeps.
func (u universe) expectKeptAPI(t *testing.T, stock, ours string) {
	t.Helper()
	factoryOnly := u.exported(stock, ours)
	maps.DeleteFunc(factoryOnly, func(name, _ string) bool { return strings.Count(name, "/") > 1 })
	u.expectDocumentedChanges(t, factoryOnly, u.exported(ours, stock))

	factory := func(pkg string) types.Type { return u[pkg].Scope().Lookup("SharedInformerFactory").Type() }
	if !types.AssignableTo(factory(ours), factory(stock)) {
		t.Errorf("the factory of %s is not assignable to that of %s", ours, stock)
	}
}

func TestTheComparisonFindsEachKindOfBreak(t *testing.T) {
	p := newProject(t)
	p.write("old/v1/api.go", `package v1
type Informer interface{ Lister() int; Gone() }
type Options struct{ Period int }
func New(client string) Informer { return nil }
func NewFiltered(client string) {}
func Renamed(a int) Options { return Options{} }
func Dropped() {}`)
	p.write("next/v1/api.go", `package v1
type Informer interface{ Lister() string; Extra() }
type Options struct{ Resync int }
func New(client string) Informer { return nil }
func NewFiltered(client, namespace string) {}
func Renamed(b int) Options { return Options{} }
func Harmless() {}`)
	u := p.typeCheck("errors")
	want := []string{
		"added tree/v1/Informer.Extra",
		"changed tree/v1/Informer.Lister", "changed tree/v1/NewFiltered", "changed tree/v1/Options",
		"removed tree/v1/Dropped", "removed tree/v1/Informer.Gone",
	}
	if diff := cmp.Diff(want, breaks(u.exported(app+"/old", app+"/next"), u.exported(app+"/next", app+"/old"))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
