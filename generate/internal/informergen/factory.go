package informergen

import (
	_ "embed"
	"maps"
	"path"
	"slices"
	"text/template"

	"k8s.io/gengo/v2/generator"
)

//go:embed factory.tmpl
var factoryText string

var factoryTemplate = template.Must(template.New("factory").Parse(factoryText))

// replaceFactory writes factory.go anew.
func replaceFactory(file *generator.File, t *tree) error {
	names := map[string]string{
		"context":            "context",
		"reflect":            "reflect",
		"time":               "time",
		"metav1":             "k8s.io/apimachinery/pkg/apis/meta/v1",
		"runtime":            "k8s.io/apimachinery/pkg/runtime",
		"schema":             "k8s.io/apimachinery/pkg/runtime/schema",
		"cache":              "k8s.io/client-go/tools/cache",
		"factory":            factoryImport,
		"gensupport":         gensupportImport,
		"clientset":          t.clientset,
		"internalinterfaces": path.Join(t.pkg, "internalinterfaces"),
	}
	// The prefix keeps a group from taking one of the names above.
	for dir, goName := range t.groups {
		names["group"+goName] = path.Join(t.pkg, dir)
	}
	file.Imports = map[string]struct{}{}
	for name, path := range names {
		file.Imports[importLine(name, path)] = struct{}{}
	}
	file.Body.Reset()
	return factoryTemplate.Execute(&file.Body, slices.Sorted(maps.Values(t.groups)))
}
