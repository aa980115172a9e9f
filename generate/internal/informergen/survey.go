package informergen

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	clientgentypes "k8s.io/code-generator/cmd/client-gen/types"
	"k8s.io/code-generator/cmd/informer-gen/args"
	codegennamer "k8s.io/code-generator/pkg/namer"
	genutil "k8s.io/code-generator/pkg/util"
	"k8s.io/gengo/v2/generator"
	"k8s.io/gengo/v2/namer"
	"k8s.io/gengo/v2/types"
)

// factoryMethods cannot be the name of a group's accessor.
var factoryMethods = []string{
	"ForResource", "InformerFor", "InformerName", "Shutdown", "Start", "StartWithContext",
	"WaitForCacheSync", "WaitForCacheSyncWithContext",
	"InformerStatus", "Reload", "Remove", "Stop", "WaitForFresh",
}

// tree is one factory and the packages below it: externalversions or internalversion.
type tree struct {
	pkg, dir  string
	clientset string
	internal  bool
	// groups has each group's accessor, by the name of its directory.
	groups map[string]string
	// versions has each input package, by the output package that it becomes.
	versions map[string]apiVersion
}

type apiVersion struct {
	input string
	kinds []kind
}

// survey finds what informer-gen will generate. It also finds every input that
// informer-gen would panic or exit on, or turn into code that does not compile.
func survey(context *generator.Context, options args.Args) ([]*tree, error) {
	resources := codegennamer.NewTagOverrideNamer("resourceName", context.Namers["allLowercasePlural"])
	byInternal := map[bool]*tree{}
	apis := map[string]bool{}
	var trees []*tree
	for _, input := range context.Inputs {
		p := context.Universe.Package(input)
		skipped, err := isSkipped(p)
		if err != nil {
			return nil, fmt.Errorf("package %s: %w", input, err)
		}
		if skipped {
			continue
		}
		found, err := inspect(p, resources)
		if err != nil {
			return nil, fmt.Errorf("package %s: %w", input, err)
		}
		if len(found.kinds) == 0 {
			continue
		}
		if err := checkRegistrationTypes(p, found.internal); err != nil {
			return nil, fmt.Errorf("package %s: %w", input, err)
		}
		apis[input] = found.internal
		if byInternal[found.internal] == nil {
			byInternal[found.internal] = newTree(options, found.internal)
			trees = append(trees, byInternal[found.internal])
		}
		if err := byInternal[found.internal].add(input, found); err != nil {
			return nil, fmt.Errorf("package %s: %w", input, err)
		}
	}
	if len(trees) > 1 && options.SingleDirectory {
		return nil, errors.New("--single-directory cannot hold both internal and versioned types: generate them separately")
	}
	for _, t := range trees {
		if err := t.check(); err != nil {
			return nil, err
		}
		if err := t.checkListers(options.ListersPackage); err != nil {
			return nil, err
		}
	}
	return trees, checkRegistration(apis)
}

// isSkipped reports whether informer-gen passes over a package, as it does for +k8s:informer-gen=false.
// That marker came in code-generator v0.37, together with the flag --lint-rules.
func isSkipped(p *types.Package) (bool, error) {
	if _, knowsMarker := reflect.TypeFor[args.Args]().FieldByName("LintRules"); !knowsMarker {
		return false, nil
	}
	values, err := packageMarker(p, "k8s:informer-gen")
	off := slices.Contains(values, "false")
	if off && slices.ContainsFunc(values, func(value string) bool { return value != "false" }) {
		return false, fmt.Errorf("+k8s:informer-gen has the values %q: keep one", values)
	}
	return off, err
}

// packageMarker returns the values of one of a package's markers.
func packageMarker(p *types.Package, name string) ([]string, error) {
	markers, err := genutil.ExtractCommentTagsWithoutArguments("+", []string{name}, p.Comments)
	if err != nil {
		return nil, fmt.Errorf("+%s: %w", name, err)
	}
	return markers[name], nil
}

func newTree(options args.Args, internal bool) *tree {
	name, clientset := "externalversions", options.VersionedClientSetPackage
	if internal {
		name, clientset = "internalversion", options.InternalClientSetPackage
	}
	if options.SingleDirectory {
		name = ""
	}
	return &tree{
		pkg: path.Join(options.OutputPkg, name), dir: filepath.Join(options.OutputDir, name),
		clientset: clientset, internal: internal,
		groups: map[string]string{}, versions: map[string]apiVersion{},
	}
}

func (t *tree) add(input string, found inspection) error {
	if t.clientset == "" {
		return errors.New("its ObjectMeta fields have no json tag, so it is an internal version: add the tags, or pass --internal-clientset-package")
	}
	if !token.IsIdentifier(groupPackageName(found.groupDir)) {
		return fmt.Errorf("the group's directory %q cannot be the name of a Go package: rename it", found.groupDir)
	}
	if !token.IsIdentifier(found.goName) || !token.IsExported(found.goName) {
		return fmt.Errorf("the group's accessor would be %q, which is not an exported Go name: set one with // +groupGoName=Name", found.goName)
	}
	if slices.Contains(factoryMethods, found.goName) {
		return fmt.Errorf("the group's accessor would collide with the factory's method %s: choose another name with // +groupGoName=Name", found.goName)
	}
	output := path.Join(t.pkg, found.groupDir, found.version.PackageName())
	if other, taken := t.versions[output]; taken {
		return fmt.Errorf("it and %s would both be generated into %s", other.input, output)
	}
	t.groups[found.groupDir] = found.goName
	t.versions[output] = apiVersion{input: input, kinds: found.kinds}
	return nil
}

func (t *tree) check() error {
	if name := filepath.Base(t.dir); !token.IsIdentifier(name) {
		return fmt.Errorf("--output-dir: with --single-directory, %q must be able to name a Go package", name)
	}
	dirs := map[string]string{}
	for _, dir := range slices.Sorted(maps.Keys(t.groups)) {
		goName := t.groups[dir]
		if other, taken := dirs[goName]; taken {
			return fmt.Errorf("the groups in %s and %s would both have the accessor %s: give one another name with // +groupGoName=Name", other, dir, goName)
		}
		dirs[goName] = dir
	}
	return nil
}

// checkListers looks for the listers that lister-gen leaves to their owner.
func (t *tree) checkListers(listers string) error {
	for _, output := range slices.Sorted(maps.Keys(t.versions)) {
		pkg := path.Join(listers, strings.TrimPrefix(output, t.pkg))
		for _, k := range t.versions[output].kinds {
			if k.lacksGet && !declaresFunction(pkg, "New"+k.name+"Lister") {
				return fmt.Errorf("package %s: type %s lacks the verb get, so lister-gen writes no lister for its informer: add the verb, or write New%sLister in %s", t.versions[output].input, k.name, k.name, pkg)
			}
		}
	}
	return nil
}

// inspection is what one input package holds.
type inspection struct {
	kinds    []kind
	internal bool
	groupDir string
	goName   string
	version  clientgentypes.Version
}

func inspect(p *types.Package, resources namer.Namer) (inspection, error) {
	marked, err := findMarkedTypes(p, resources)
	if err != nil || len(marked.names) == 0 {
		return inspection{}, err
	}
	found := inspection{kinds: marked.kinds, internal: len(marked.internal) > 0}

	parent, last := path.Split(p.Path)
	switch {
	case parent == "":
		return inspection{}, errors.New("the import path must end in the group and the version, as in apis/example/v1")
	case found.internal:
		found.groupDir = last
	default:
		found.groupDir, found.version = path.Base(parent), clientgentypes.Version(last)
	}

	groups, err := packageMarker(p, "groupName")
	if err != nil {
		return inspection{}, err
	}
	group := found.groupDir
	if len(groups) > 0 {
		group = groups[0]
	}
	names, err := packageMarker(p, "groupGoName")
	if err != nil {
		return inspection{}, err
	}
	found.goName, _, _ = strings.Cut(cmp.Or(group, "core"), ".")
	if len(names) > 0 {
		found.goName = names[0]
	} else if strings.Contains(found.goName, "-") {
		found.goName = camelCase(found.goName)
		// A marker is the only way to tell informer-gen's generators.
		p.Comments = append(p.Comments, "+groupGoName="+found.goName)
	}
	found.goName = namer.IC(found.goName)
	return found, nil
}

// camelCase turns my-app into MyApp.
func camelCase(dashed string) string {
	var name strings.Builder
	for word := range strings.SplitSeq(dashed, "-") {
		name.WriteString(namer.IC(word))
	}
	return name.String()
}

// groupPackageName turns the directory my-app.example.com into myapp.
func groupPackageName(dir string) string {
	name, _, _ := strings.Cut(dir, ".")
	return strings.ReplaceAll(name, "-", "")
}
