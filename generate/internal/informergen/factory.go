package informergen

import (
	_ "embed"
	"path"
	"text/template"

	"k8s.io/gengo/v2/generator"
)

//go:embed factory.tmpl
var factoryText string

var factoryTemplate = template.Must(template.New("factory").Parse(factoryText))

// factoryData fills factory.tmpl.
type factoryData struct {
	// Tree is the package above the groups and internalinterfaces.
	Tree      string
	Clientset string
	// Groups has each group's package, by its accessor.
	Groups map[string]string
	// Existing says that informer-gen wrote the tree, and not this run.
	Existing bool
}

// ViewMethod returns the name of the method that makes a view. A group's accessor keeps its own
// name, so where one is called View the method is NewView.
func (d factoryData) ViewMethod() string {
	name := "View"
	for d.Groups[name] != "" {
		name = "New" + name
	}
	return name
}

// replaceFactory writes factory.go anew.
func replaceFactory(file *generator.File, t *tree) error {
	groups := map[string]string{}
	for dir, goName := range t.groups {
		groups[goName] = path.Join(t.pkg, dir)
	}
	file.Body.Reset()
	return writeFactory(file, factoryData{Tree: t.pkg, Clientset: t.clientset, Groups: groups})
}

func writeFactory(file *generator.File, data factoryData) error {
	names := map[string]string{
		"context":            "context",
		"reflect":            "reflect",
		"time":               "time",
		"metav1":             "k8s.io/apimachinery/pkg/apis/meta/v1",
		"runtime":            "k8s.io/apimachinery/pkg/runtime",
		"schema":             "k8s.io/apimachinery/pkg/runtime/schema",
		"sharding":           "k8s.io/apimachinery/pkg/sharding",
		"cache":              "k8s.io/client-go/tools/cache",
		"factory":            factoryImport,
		"gensupport":         gensupportImport,
		"clientset":          data.Clientset,
		"internalinterfaces": path.Join(data.Tree, "internalinterfaces"),
	}
	if data.Existing {
		names["informers"] = data.Tree
	}
	// The prefix keeps a group from taking one of the names above.
	for goName, pkg := range data.Groups {
		names["group"+goName] = pkg
	}
	setImports(file, names)
	return factoryTemplate.Execute(&file.Body, data)
}
