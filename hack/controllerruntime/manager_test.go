package controllerruntime

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// labeller keeps a ConfigMap beside each cactus that names its greenhouse.
type labeller struct{ client.Client }

func (l labeller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	label := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
	var plant gardenv1.Cactus
	if err := l.Get(ctx, request.NamespacedName, &plant); apierrors.IsNotFound(err) {
		return reconcile.Result{}, client.IgnoreNotFound(l.Delete(ctx, label))
	} else if err != nil {
		return reconcile.Result{}, err
	}
	err := l.Get(ctx, request.NamespacedName, label)
	if client.IgnoreNotFound(err) != nil || label.Data["greenhouse"] == plant.Spec.Greenhouse {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	label.Data = map[string]string{"greenhouse": plant.Spec.Greenhouse}
	if err != nil {
		return reconcile.Result{}, l.Create(ctx, label)
	}
	return reconcile.Result{}, l.Update(ctx, label)
}

func TestAManagerReconciles(t *testing.T) {
	c := onKube(t)
	first, second, unwatched := c.namespace(), c.namespace(), c.namespace()
	a, b := cactus(first, "a", "east"), cactus(second, "b", "east")
	must(t, c.direct.Create(c.ctx, a))
	must(t, c.direct.Create(c.ctx, cactus(unwatched, "c", "east")))

	options := c.options()
	options.Cache.DefaultNamespaces = map[string]cache.Config{first: {}, second: {}}
	options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	m, err := newManager(c.config, options)
	must(t, err)
	must(t, m.GetFieldIndexer().IndexField(c.ctx, a, "greenhouse", func(obj client.Object) []string {
		return []string{obj.(*gardenv1.Cactus).Spec.Greenhouse}
	}))
	labels, err := controller.New("labels", m, controller.Options{Reconciler: labeller{m.GetClient()}})
	must(t, err)
	for _, kind := range []client.Object{&gardenv1.Cactus{}, &corev1.ConfigMap{}} {
		must(t, labels.Watch(source.Kind(m.GetCache(), kind, &handler.EnqueueRequestForObject{})))
	}
	// The connections to the server are the only goroutines that may outlive the manager.
	before := goleak.IgnoreCurrent()
	stop := c.start(m)

	labelled := func(plant *gardenv1.Cactus, want string) {
		t.Helper()
		c.eventually(fmt.Sprintf("the label of %s says %q", plant.Name, want), func() bool {
			var label corev1.ConfigMap
			must(t, client.IgnoreNotFound(c.direct.Get(c.ctx, client.ObjectKeyFromObject(plant), &label)))
			return label.Data["greenhouse"] == want
		})
	}
	inEast := func(want ...string) {
		t.Helper()
		var list gardenv1.CactusList
		must(t, m.GetClient().List(c.ctx, &list, client.MatchingFields{"greenhouse": "east"}))
		var names []string
		for _, plant := range list.Items {
			names = append(names, plant.Name)
			if plant.ManagedFields != nil {
				t.Errorf("%s was not transformed", plant.Name)
			}
		}
		if slices.Sort(names); !slices.Equal(names, want) {
			t.Errorf("the index has %v, want %v", names, want)
		}
	}

	labelled(a, "east")
	must(t, c.direct.Create(c.ctx, b))
	labelled(b, "east")
	inEast("a", "b")

	a.Spec.Greenhouse = "west"
	must(t, c.direct.Update(c.ctx, a))
	labelled(a, "west")
	inEast("b")

	must(t, c.direct.Delete(c.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: first, Name: "a"}}))
	labelled(a, "west")
	must(t, c.direct.Delete(c.ctx, b))
	labelled(b, "")
	inEast()

	stop()
	goleak.VerifyNone(t, before)
}

func TestEveryRepresentationEqualsClientGos(t *testing.T) {
	c := onKube(t)
	kind := gardenv1.SchemeGroupVersion.WithKind("Cactus")
	for _, example := range []client.Object{&gardenv1.Cactus{}, &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}} {
		t.Run(fmt.Sprintf("%T", example), func(t *testing.T) {
			c := *c
			c.T = t
			example.GetObjectKind().SetGroupVersionKind(kind)
			plant := cactus(c.namespace(), "a", "east")
			must(t, c.direct.Create(c.ctx, plant))

			ours, err := cache.New(c.config, cache.Options{Scheme: c.scheme, NewInformer: informer.New})
			must(t, err)
			theirs, err := cache.New(c.config, cache.Options{Scheme: c.scheme})
			must(t, err)
			for _, each := range []cache.Cache{ours, theirs} {
				c.start(each)
				c.eventually("the cache has started", func() bool { return each.WaitForCacheSync(c.ctx) })
			}
			read := func(from cache.Cache, version string) (obj client.Object) {
				c.eventually("a cache is at version "+version, func() bool {
					obj = example.DeepCopyObject().(client.Object)
					must(t, client.IgnoreNotFound(from.Get(c.ctx, client.ObjectKeyFromObject(plant), obj)))
					return obj.GetResourceVersion() == version
				})
				return obj
			}
			compare := func(version string) {
				t.Helper()
				if diff := cmp.Diff(read(theirs, version), read(ours, version)); diff != "" {
					t.Errorf("-client-go +ours:\n%s", diff)
				}
			}
			compare(plant.ResourceVersion)
			plant.Spec.Water++
			must(t, c.direct.Update(c.ctx, plant))
			compare(plant.ResourceVersion)

			removed, err := ours.GetInformer(c.ctx, example)
			must(t, err)
			if want := informer.New(nil, nil, 0, nil); reflect.TypeOf(removed) != reflect.TypeOf(want) {
				t.Fatalf("the cache has a %T, want a %T", removed, want)
			}
			must(t, ours.RemoveInformer(c.ctx, example))
			c.eventually("the removed informer has stopped", removed.IsStopped)
			compare(plant.ResourceVersion) // This makes a new one.

			must(t, c.direct.Delete(c.ctx, plant))
			compare("")
		})
	}
}

func TestACacheStillRunsOnce(t *testing.T) {
	c := onKube(t)
	informers, err := cache.New(c.config, cache.Options{Scheme: c.scheme, NewInformer: informer.New})
	must(t, err)
	c.start(informers)()
	if err := informers.Start(c.ctx); err == nil {
		t.Error("the cache started again: docs/migrating.md says that it cannot")
	}
}
