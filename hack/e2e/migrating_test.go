package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

// The manual's examples are parts of these files, which are all built and run.
var exampleSources = []string{
	"migrating_test.go", "../controllerruntime/example_test.go",
	"../testdata/consumer/generate.go", "../testdata/consumer/hack/update-codegen.sh",
	"../../factory/example_tenants_test.go", "../../factory/informer/example_scope_test.go", "../../scheme/example_test.go",
	"../../factory/controllerruntime/example_test.go", "../../factory/example_view_test.go", "../controllerruntime/manual_test.go",
}

func TestTheManualsExamplesAreRealCode(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		must(t, err)
		return string(text)
	}
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, page := range []string{"migrating.md", "generating.md", "tenants.md", "terms.md", "controller-runtime.md"} {
		examples := regexp.MustCompile("(?s)```(?:go|bash)\r?\n(.+?)```").FindAllStringSubmatch(read("../../docs/"+page), -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example", page)
		}
		for _, example := range examples {
			if !slices.ContainsFunc(exampleSources, func(name string) bool { return strings.Contains(squeeze(read(name)), squeeze(example[1])) }) {
				t.Errorf("%s has an example that is in none of %v:\n%s", page, exampleSources, example[1])
			}
		}
	}
}

func TestMigratingCustomResources(t *testing.T) {
	onEachServer(t, func(c *cluster) {
		ctx, client, g := c.ctx, versioned.NewForConfigOrDie(c.Config()), newGarden(c)

		f := externalversions.NewSharedInformerFactory(client, 0)
		cacti := f.Garden().V1().Cacti().Lister()
		f.Start(ctx.Done())
		f.WaitForCacheSync(ctx.Done())

		c.Cleanup(f.Shutdown)
		reconfigure := func() { g.create("late") }
		must(c.T, func() error {
			if err := f.Stop(ctx); err != nil {
				return err
			}
			reconfigure()
			f.StartWithContext(ctx)
			return f.WaitForCacheSyncWithContext(ctx).AsError()
		}())
		_, err := cacti.Cacti(c.namespace).Get("late")
		must(c.T, err)
	})
}

func TestMigratingBuiltInKinds(t *testing.T) {
	on(t, backends[1], func(c *cluster) {
		clientset := kubernetes.NewForConfigOrDie(c.Config())

		f := kube.NewSharedInformerFactoryWithOptions(clientset, 0, kube.WithNamespace("default"))
		var plain informers.SharedInformerFactory = f // for code that knows only client-go
		namespaces := plain.Core().V1().Namespaces().Lister()

		c.Cleanup(f.Shutdown)
		f.StartWithContext(c.ctx)
		must(t, f.WaitForFresh(c.ctx))
		_, err := namespaces.Get(c.namespace)
		must(t, err)
	})
}

func TestMigratingDynamicInformers(t *testing.T) {
	on(t, backends[1], func(c *cluster) {
		config := c.Config()
		must(t, func() error {
			f, err := dynamic.NewDynamicForConfig(config, 0)
			if err != nil {
				return err
			}
			namespaces := f.ForResource(corev1.SchemeGroupVersion.WithResource("namespaces")).Lister()

			c.Cleanup(f.Shutdown)
			f.Start(c.ctx.Done())
			must(t, f.WaitForFresh(c.ctx))
			own, err := namespaces.List(labels.SelectorFromSet(labels.Set{corev1.LabelMetadataName: c.namespace}))
			expect(t, "namespaces", len(own), 1)
			return err
		}())
	})
}
