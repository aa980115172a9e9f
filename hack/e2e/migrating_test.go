package e2e

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/reflector"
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

func TestMigratingAReflector(t *testing.T) {
	on(t, backends[1], func(c *cluster) {
		config, tapped := c.tap()
		ctx, stop := context.WithCancel(c.ctx)
		defer stop()
		clientset, namespace, store := kubernetes.NewForConfigOrDie(config), c.namespace, cache.NewStore(cache.MetaNamespaceKeyFunc)
		first := c.createPod("first")

		pods := reflector.NewListWatch(clientset.CoreV1().Pods(namespace), nil)
		r := reflector.New(pods, &corev1.Pod{}, store, 0)
		go r.RunWithContext(ctx)

		c.eventually("the reflector watches", func() bool { return r.Status().Watching })
		expect(t, "the store", store.List(), []any{first}, cmpopts.IgnoreTypes(metav1.TypeMeta{}))
		stop()
		tapped.take()
		c.createPod("second")
		go r.Resume(c.ctx)
		c.eventually("the store has the second", func() bool { return len(store.List()) == 2 })
		expect(t, "lists", count(tapped.take(), "list", "stream"), 0)
	})
}

func TestMigratingAConstructorOfClientGos(t *testing.T) {
	on(t, backends[1], func(c *cluster) {
		f := kube.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(c.Config()), 0)
		c.Cleanup(f.Shutdown)
		pods := f.InformerFor(&corev1.Pod{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
			return coreinformers.NewPodInformer(client, c.namespace, resync, nil)
		})
		for n, name := range []string{"first", "second"} {
			c.createPod(name)
			f.StartWithContext(c.ctx)
			must(t, f.WaitForFresh(c.ctx))
			expect(t, "pods", len(pods.GetStore().List()), n+1)
			must(t, f.Stop(c.ctx))
		}
		expect(t, "relists", f.InformerStatus().Informers[0].Relists, 0)
	})
}

func (c *cluster) createPod(name string) *corev1.Pod {
	client := kubernetes.NewForConfigOrDie(c.Config()).CoreV1()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := client.ServiceAccounts(c.namespace).Create(c.ctx, account, metav1.CreateOptions{})
	must(c.T, err)
	pod, err := client.Pods(c.namespace).Create(c.ctx, &corev1.Pod{
		ObjectMeta: account.ObjectMeta,
		Spec:       corev1.PodSpec{ServiceAccountName: name, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{})
	must(c.T, err)
	return pod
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
