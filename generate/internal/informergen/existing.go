package informergen

import (
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"path"
	"regexp"
	"slices"
	"strings"
)

// existingTree is a tree that informer-gen wrote. Its kinds are read from its own
// source, not from the API's, so that none can be missed or spelt differently.
type existingTree struct {
	clientset string
	// groups has each group's package, by its accessor.
	groups map[string]string
	kinds  []existingKind
}

type existingKind struct {
	API, Name, Resource  string
	Namespaced, Internal bool
	// The accessors, as in f.Apps().V1().Deployments().
	Group, Version, Plural string
	// The clientset's method and its result, as in AppsV1() appsv1.AppsV1Interface.
	GroupClient, ClientPackage, ClientType string
}

var (
	resourceCase  = regexp.MustCompile(`^\w+\.\w+\.WithResource\("([^"]+)"\)$`)
	accessorChain = regexp.MustCompile(`^f\.(\w+)\(\)\.(\w+)\(\)\.(\w+)\(\)\.Informer\(\)$`)
	listCall      = regexp.MustCompile(`^client\.(\w+)\(\)\.(\w+)\((namespace)?\)\.List$`)
)

func readExistingTree(pkg string) (*existingTree, error) {
	files, err := parsePackages(pkg, pkg+"/...")
	if err != nil {
		return nil, explainLoad([]string{pkg}, err)
	}
	t := &existingTree{groups: readGroups(files[pkg])}
	for file, spec := range find[*ast.TypeSpec](files[path.Join(pkg, "internalinterfaces")]...) {
		if signature, ok := spec.Type.(*ast.FuncType); ok && spec.Name.Name == "NewInformerFunc" && signature.Params.NumFields() > 0 {
			t.clientset, _ = file.resolve(signature.Params.List[0].Type)
		}
	}
	for _, clause := range find[*ast.CaseClause](files[pkg]...) {
		k, ok := readCase(clause)
		if !ok {
			continue
		}
		version := path.Join(t.groups[k.Group], strings.ToLower(k.Version))
		if !slices.ContainsFunc(files[version], k.readFrom) {
			return nil, fmt.Errorf("%s has no informer for %s of the shape that informer-gen writes", version, k.Plural)
		}
		t.kinds = append(t.kinds, k)
	}
	if t.clientset == "" || len(t.groups) == 0 || len(t.kinds) == 0 {
		return nil, errors.New("it is not a factory that informer-gen wrote: name the package that has NewSharedInformerFactory")
	}
	for accessor := range t.groups {
		if slices.Contains(factoryMethods, accessor) {
			return nil, fmt.Errorf("its group %s would collide with the factory's method of that name", accessor)
		}
	}
	return t, t.readClientset()
}

// readClientset finds the type of each kind's group client.
func (t *existingTree) readClientset() error {
	files, err := parsePackages(t.clientset)
	if err != nil {
		return explainLoad([]string{t.clientset}, err)
	}
	results := readAccessors(files[t.clientset], "Interface")
	for i := range t.kinds {
		k := &t.kinds[i]
		result, found := results[k.GroupClient]
		if !found {
			return fmt.Errorf("%s.Interface has no method %s of the shape that client-gen writes", t.clientset, k.GroupClient)
		}
		k.ClientPackage, k.ClientType = result.pkg, result.name
	}
	return nil
}

type typeName struct{ pkg, name string }

// readAccessors returns the result of each method of an interface that returns
// one type of another package.
func readAccessors(files []sourceFile, interfaceName string) map[string]typeName {
	results := map[string]typeName{}
	for file, spec := range find[*ast.TypeSpec](files...) {
		methods, ok := spec.Type.(*ast.InterfaceType)
		if !ok || spec.Name.Name != interfaceName {
			continue
		}
		for _, method := range methods.Methods.List {
			if signature, ok := method.Type.(*ast.FuncType); ok && signature.Results.NumFields() == 1 {
				if pkg, name := file.resolve(signature.Results.List[0].Type); pkg != "" {
					results[method.Names[0].Name] = typeName{pkg, name}
				}
			}
		}
	}
	return results
}

// readGroups reads the factory's methods of the form Apps() apps.Interface.
func readGroups(root []sourceFile) map[string]string {
	groups := map[string]string{}
	for accessor, result := range readAccessors(root, "SharedInformerFactory") {
		if result.name == "Interface" {
			groups[accessor] = result.pkg
		}
	}
	return groups
}

// readCase reads the resource and the accessors from a case of ForResource.
func readCase(clause *ast.CaseClause) (existingKind, bool) {
	var k existingKind
	for node := range ast.Preorder(clause) {
		call, ok := node.(*ast.CallExpr)
		if !ok {
			continue
		}
		if match := resourceCase.FindStringSubmatch(types.ExprString(call)); match != nil {
			k.Resource = match[1]
		}
		if match := accessorChain.FindStringSubmatch(types.ExprString(call)); match != nil {
			k.Group, k.Version, k.Plural = match[1], match[2], match[3]
		}
	}
	k.Internal = k.Version == "InternalVersion"
	return k, k.Resource != ""
}

// readFrom reads the type and its scope, and reports whether the file is k's.
func (k *existingKind) readFrom(file sourceFile) bool {
	var lists bool
	k.API = ""
	for _, call := range find[*ast.CallExpr](file) {
		function := types.ExprString(call.Fun)
		if match := listCall.FindStringSubmatch(function); match != nil && match[2] == k.Plural {
			lists, k.GroupClient, k.Namespaced = true, match[1], match[3] != ""
		}
		if function != "f.factory.InformerFor" || len(call.Args) == 0 {
			continue
		}
		for node := range ast.Preorder(call.Args[0]) {
			if example, ok := node.(*ast.CompositeLit); ok {
				k.API, k.Name = file.resolve(example.Type)
			}
		}
	}
	return lists && k.API != ""
}
