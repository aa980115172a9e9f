package informergen

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/tools/imports"
	"k8s.io/code-generator/cmd/informer-gen/args"
	"k8s.io/code-generator/cmd/informer-gen/generators"
	"k8s.io/gengo/v2/generator"
)

const (
	factoryImport    = "github.com/safeinformer/safeinformer/factory"
	gensupportImport = factoryImport + "/gensupport"
)

// render returns the contents of every output file, by path.
func render(context *generator.Context, options args.Args, trees []*tree, header []byte) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, target := range generators.GetTargets(context, &options) {
		var stock collector
		context.FileTypes[generator.GoFileType] = &stock
		if err := context.ExecuteTarget(inMemory{target}); err != nil {
			return nil, fmt.Errorf("generate %s: %w", target.Path(), err)
		}
		for _, file := range stock {
			path := filepath.Join(target.Dir(), file.Name)
			file.Header = header
			source, err := finish(file, trees)
			if err != nil {
				return nil, fmt.Errorf("generate %s: %w", path, err)
			}
			files[path] = source
		}
	}
	return files, nil
}

// inMemory keeps gengo from creating a target's directory.
type inMemory struct{ generator.Target }

func (inMemory) Dir() string { return "." }

// collector takes the place of gengo's file writer.
type collector []*generator.File

func (c *collector) AssembleFile(file *generator.File, _ string) error {
	*c = append(*c, file)
	return nil
}

// finish turns one of informer-gen's files into ours.
func finish(file *generator.File, trees []*tree) ([]byte, error) {
	for _, t := range trees {
		if dir, ok := strings.CutPrefix(file.PackagePath, t.pkg+"/"); ok && t.groups[dir] != "" {
			file.PackageName = groupPackageName(dir)
		}
		if file.PackagePath == t.pkg && file.Name == "factory.go" {
			if err := replaceFactory(file, t); err != nil {
				return nil, err
			}
		}
		for _, k := range t.versions[file.PackagePath].kinds {
			if file.Name == strings.ToLower(k.name)+".go" {
				if err := replaceConstructor(file, k, t.internal); err != nil {
					return nil, err
				}
			}
		}
	}
	return assemble(file)
}

func assemble(file *generator.File) ([]byte, error) {
	var source bytes.Buffer
	generator.NewGoFile().Assemble(&source, file)
	// gengo would run whichever gofmt is on the PATH, if any.
	formatted, err := imports.Process(file.Name, source.Bytes(), &imports.Options{Comments: true, TabIndent: true, TabWidth: 8, FormatOnly: true})
	if err != nil {
		return nil, fmt.Errorf("the result is not Go; is --go-header-file all comments? %w", err)
	}
	return formatted, nil
}

// setImports takes import paths by their local names.
func setImports(file *generator.File, names map[string]string) {
	file.Imports = map[string]struct{}{}
	for name, path := range names {
		file.Imports[importLine(name, path)] = struct{}{}
	}
}

func importLine(name, path string) string { return fmt.Sprintf("%s %q", name, path) }
