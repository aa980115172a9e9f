package informergen

import (
	_ "embed"
	"errors"
	"fmt"
	"go/token"
	"path/filepath"
	"text/template"

	"golang.org/x/mod/module"
	"k8s.io/gengo/v2/generator"
)

//go:embed table.tmpl
var tableText string

var tableTemplate = template.Must(template.New("table").Funcs(template.FuncMap{"apiName": existingKind.apiName, "clientName": existingKind.clientName}).Parse(tableText))

func (k existingKind) apiName() string { return "api" + k.Group + k.Version }

func (k existingKind) clientName() string { return "typed" + k.GroupClient }

// runOverExisting writes one package: a factory that has the types of the tree
// at options.InformersPackage, and a table of that tree's kinds.
func runOverExisting(options Options, patterns []string) error {
	if err := checkFlagsOverExisting(options, patterns); err != nil {
		return err
	}
	header, err := readHeader(options.GoHeaderFile)
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(options.OutputDir)
	if err != nil {
		return fmt.Errorf("--output-dir: %w", err)
	}
	name := filepath.Base(dir)
	if !token.IsIdentifier(name) {
		return fmt.Errorf("--output-dir: with --informers-package, %q must be able to name a Go package", name)
	}
	existing, err := readExistingTree(options.InformersPackage)
	if err != nil {
		return fmt.Errorf("--informers-package %s: %w", options.InformersPackage, err)
	}

	apis := map[string]bool{}
	for _, k := range existing.kinds {
		apis[k.API] = k.Internal
	}
	if err := checkRegistration(apis); err != nil {
		return fmt.Errorf("--informers-package %s: %w", options.InformersPackage, err)
	}

	factory := &generator.File{Name: "factory.go", PackageName: name, Header: header}
	if err := writeFactory(factory, factoryData{Tree: options.InformersPackage, Clientset: existing.clientset, Groups: existing.groups, Existing: true}); err != nil {
		return err
	}
	table := &generator.File{Name: "generic.go", PackageName: name, Header: header}
	if err := writeTable(table, options.InformersPackage, existing); err != nil {
		return err
	}
	files := map[string][]byte{}
	for _, file := range []*generator.File{factory, table} {
		if files[filepath.Join(dir, file.Name)], err = assemble(file); err != nil {
			return fmt.Errorf("generate %s: %w", file.Name, err)
		}
	}
	return write([]string{dir}, files)
}

func checkFlagsOverExisting(options Options, patterns []string) error {
	switch err := module.CheckImportPath(options.InformersPackage); {
	case err != nil:
		return fmt.Errorf("--informers-package takes an import path: %w", err)
	case options.OutputDir == "":
		return errors.New("--output-dir must be specified")
	case len(patterns) > 0 || len(options.PluralExceptions) > 0 || options.ListersPackage+options.VersionedClientSetPackage+options.InternalClientSetPackage != "":
		return errors.New("--informers-package reads the kinds, plurals, clientset and listers from that package: leave out the input packages and those flags")
	case samePackage(options.InformersPackage, options.OutputDir):
		return errors.New("--output-dir would overwrite --informers-package: choose a new directory")
	}
	return nil
}

func writeTable(file *generator.File, pkg string, existing *existingTree) error {
	names := map[string]string{
		"runtime":    "k8s.io/apimachinery/pkg/runtime",
		"schema":     "k8s.io/apimachinery/pkg/runtime/schema",
		"gensupport": gensupportImport,
		"clientset":  existing.clientset,
		"informers":  pkg,
	}
	for _, k := range existing.kinds {
		names[k.apiName()], names[k.clientName()] = k.API, k.ClientPackage
	}
	setImports(file, names)
	return tableTemplate.Execute(&file.Body, existing.kinds)
}
