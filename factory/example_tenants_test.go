package factory_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/kube"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func configMap(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func keysOf(i cache.SharedInformer) []string {
	return slices.Sorted(slices.Values(i.GetStore().ListKeys()))
}

func ExampleWithOptionalNamespaces() {
	ctx := context.Background()
	client := kubefake.NewSimpleClientset(configMap("east", "settings"), configMap("west", "settings"))
	client.PrependReactor("list", "configmaps", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.GetNamespace() == "west", nil, apierrors.NewForbidden(corev1.Resource("configmaps"), "", errors.New("no role"))
	})

	f := kube.NewSharedInformerFactoryWithOptions(client, 0, factory.WithOptionalNamespaces("east", "west"))
	configMaps := f.Core().V1().ConfigMaps().Informer()
	f.StartWithContext(ctx)
	check(f.WaitForCacheSyncWithContext(ctx).AsError())
	fmt.Println(keysOf(configMaps))
	fmt.Println(f.InformerStatus().Informers[0].LastError)

	check(f.Reload(ctx, factory.WithOptionalNamespaces())) // The last tenants have left.
	fmt.Println(keysOf(configMaps))
	check(f.Stop(ctx))

	// Output:
	// [east/settings]
	// failed to list configmaps.v1 in namespace "west": configmaps is forbidden: no role (grant the verbs "list" and "watch" on resource "configmaps" in API group "" in namespace "west")
	// []
}

func ExampleFollowNamespaces() {
	ctx, cancel := context.WithCancel(context.Background())
	client := kubefake.NewSimpleClientset(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "east", Labels: map[string]string{"tenant": "true"}}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "west"}},
		configMap("east", "settings"), configMap("west", "settings"))

	// It begins with no namespaces. Cluster-scoped kinds, such as Namespace, are read all the same.
	f := kube.NewSharedInformerFactoryWithOptions(client, 0, factory.WithOptionalNamespaces(), factory.LeftScopeAsDelete(true))
	defer f.Shutdown()
	namespaces := f.Core().V1().Namespaces().Informer()
	_, err := f.Core().V1().ConfigMaps().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
		fmt.Println("added", cache.MetaObjectToName(obj.(*corev1.ConfigMap)))
		cancel()
	}})
	check(err)
	f.StartWithContext(ctx)

	check(factory.FollowNamespaces(ctx, namespaces, labels.SelectorFromSet(labels.Set{"tenant": "true"}), f))

	// Output: added east/settings
}

func ExampleGroup() {
	ctx := context.Background()
	gardenClient := fake.NewSimpleClientset()
	_, err := gardenClient.GardenV1().Cacti("west").Create(ctx, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: "saguaro"}}, metav1.CreateOptions{})
	check(err)
	kubeClient := kubefake.NewSimpleClientset(configMap("west", "saguaro-settings"))

	custom := externalversions.NewSharedInformerFactoryWithOptions(gardenClient, 0, factory.WithNamespaces("east"))
	builtIn := kube.NewSharedInformerFactoryWithOptions(kubeClient, 0, factory.WithNamespaces("east"))
	children := builtIn.Core().V1().ConfigMaps().Informer()
	seen := make(chan []string)
	_, err = custom.Garden().V1().Cacti().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { seen <- keysOf(children) },
	})
	check(err)
	custom.StartWithContext(ctx)
	builtIn.StartWithContext(ctx)

	both := factory.Group(custom, builtIn)
	check(both.WaitForFresh(ctx))
	check(both.Reload(ctx, factory.WithNamespaces("east", "west")))
	fmt.Println("when the owner arrived, the children were", <-seen)
	check(both.Stop(ctx))

	// Output: when the owner arrived, the children were [west/saguaro-settings]
}

func ExampleWithFilter() {
	ctx := context.Background()
	client := kubefake.NewSimpleClientset(configMap("east", "settings"), configMap("east", "release.v1"), configMap("east", "release.v2"))

	f := kube.NewSharedInformerFactoryWithOptions(client, 0, factory.For(&corev1.ConfigMap{},
		factory.WithFilter(func(obj metav1.Object) bool { return !strings.HasPrefix(obj.GetName(), "release.") })))
	configMaps := f.Core().V1().ConfigMaps().Informer()
	f.StartWithContext(ctx)
	check(f.WaitForCacheSyncWithContext(ctx).AsError())
	fmt.Println(keysOf(configMaps))
	check(f.Stop(ctx))

	// Output: [east/settings]
}

func ExampleWithShard() {
	ctx := context.Background()
	client := kubefake.NewSimpleClientset(configMap("east", "a"), configMap("east", "b"), configMap("north", "a"), configMap("south", "a"), configMap("west", "a"))

	// Each replica would take its own index, such as its ordinal in a StatefulSet.
	for index := range 2 {
		f := kube.NewSharedInformerFactoryWithOptions(client, 0, factory.WithShard(index, 2, factory.ByNamespace))
		configMaps := f.Core().V1().ConfigMaps().Informer()
		f.StartWithContext(ctx)
		check(f.WaitForCacheSyncWithContext(ctx).AsError())
		fmt.Println(index, keysOf(configMaps))
		check(f.Stop(ctx))
	}

	// Output:
	// 0 [east/a east/b south/a west/a]
	// 1 [north/a]
}
