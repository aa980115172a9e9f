package controllerruntime

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	safedynamic "github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// onStockAndOurs runs a test on controller-runtime's manager, which has the fault, and on ours.
func onStockAndOurs(t *testing.T, test func(c *cluster, build func(*rest.Config, manager.Options) (manager.Manager, error), ours bool)) {
	t.Run("stock", func(t *testing.T) { test(onKube(t), manager.New, false) })
	t.Run("ours", func(t *testing.T) {
		test(onKube(t), func(config *rest.Config, options manager.Options) (manager.Manager, error) {
			return controllerruntime.NewManager(config, options)
		}, true)
	})
}

// The shape of kubernetes-sigs/controller-runtime#1660: the event is from the metadata informer, and the typed one is a second behind.
func TestAReconcileReadsWhatItsEventWasAbout(t *testing.T) {
	onStockAndOurs(t, func(c *cluster, build func(*rest.Config, manager.Options) (manager.Manager, error), ours bool) {
		namespace := c.namespace()
		network, err := proxy.Start(c.userWith(namespace, "", "secrets").Access, proxy.HTTP2)
		must(c.T, err)
		c.Cleanup(func() { must(c.T, network.Stop()) })
		options := c.options()
		options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
		m, err := build(limited(network.Access), options)
		must(c.T, err)
		began, read := make(chan struct{}, 8), make(chan string, 8)
		must(c.T, builder.ControllerManagedBy(m).For(&corev1.Secret{}, builder.OnlyMetadata).Complete(reconcile.Func(
			func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
				began <- struct{}{}
				var found corev1.Secret
				err := m.GetClient().Get(ctx, request.NamespacedName, &found)
				read <- string(found.Data["key"])
				return reconcile.Result{}, err
			})))
		must(c.T, c.direct.Create(c.ctx, secret(namespace, "token", "old")))
		c.start(m)
		receive(c, "the first reconcile begins", began)
		receive(c, "the first reconcile has read", read)

		catchUp := network.Stall(func(r proxy.Request) bool {
			return proxy.Watches(r) && !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata")
		}, 0)
		defer catchUp()
		must(c.T, c.direct.Update(c.ctx, secret(namespace, "token", "new")))
		if receive(c, "the second reconcile begins", began); ours {
			defer time.AfterFunc(time.Second, catchUp).Stop()
		}
		if got, want := receive(c, "the second reconcile has read", read), map[bool]string{false: "old", true: "new"}[ours]; got != want {
			c.Errorf("the reconcile read %q, want %q", got, want)
		}
	})
}

// define makes the CRD of a kind, in place of any that there is, and returns a client of its objects.
func (c *cluster) define(kind schema.GroupVersionKind, scope apiextensionsv1.ResourceScope) dynamic.NamespaceableResourceInterface {
	must(c.T, apiextensionsv1.AddToScheme(c.scheme))
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "pots." + kind.Group}, Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: kind.Group, Scope: scope, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "pots", Kind: kind.Kind},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
			Name: kind.Version, Served: true, Storage: true,
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
		}},
	}}
	must(c.T, client.IgnoreNotFound(c.direct.Delete(c.ctx, crd)))
	c.eventually("the CRD can be made", func() bool { return c.direct.Create(c.ctx, crd) == nil })
	untyped, err := dynamic.NewForConfig(c.config)
	must(c.T, err)
	pots := untyped.Resource(kind.GroupVersion().WithResource("pots"))
	// The server goes on serving the old CRD for a moment, and discovery learns of the new one last.
	served, err := discovery.NewDiscoveryClientForConfig(c.config)
	must(c.T, err)
	c.eventually("the kind is served", func() bool {
		found, err := served.ServerResourcesForGroupVersion(kind.GroupVersion().String())
		if err != nil || len(found.APIResources) == 0 || found.APIResources[0].Namespaced != (scope == apiextensionsv1.NamespaceScoped) {
			return false
		}
		_, err = pots.List(c.ctx, metav1.ListOptions{ResourceVersion: "0"})
		return err == nil
	})
	return pots
}

// The informer is stopped while the CRD is away, so it gets no 404.
func TestADynamicInformerKeepsToItsNamespaceOnceItsCRDHasThem(t *testing.T) {
	t.Parallel()
	c := onKube(t)
	ours, theirs := c.namespace(), c.namespace()
	kind := schema.GroupVersionKind{Group: ours + ".example.com", Version: "v1", Kind: "Pot"}
	create := func(pots dynamic.ResourceInterface) {
		pot := &unstructured.Unstructured{}
		pot.SetGroupVersionKind(kind)
		pot.SetName("pot")
		_, err := pots.Create(c.ctx, pot, metav1.CreateOptions{})
		must(t, err)
	}
	create(c.define(kind, apiextensionsv1.ClusterScoped))
	f, err := safedynamic.NewDynamicForConfig(limited(c.userWith("", kind.Group, "pots").Access), 0, factory.WithNamespaces(ours))
	must(t, err)
	store := f.ForResource(kind.GroupVersion().WithResource("pots")).Informer().GetStore()
	expect := func(key string) {
		t.Helper()
		f.StartWithContext(c.ctx)
		must(t, f.WaitForFresh(c.ctx))
		must(t, f.Stop(c.ctx))
		if keys := store.ListKeys(); len(keys) != 1 || keys[0] != key {
			t.Errorf("the store has %q, want only %s", keys, key)
		}
	}
	expect("pot")

	pots := c.define(kind, apiextensionsv1.NamespaceScoped)
	create(pots.Namespace(theirs))
	create(pots.Namespace(ours))
	expect(ours + "/pot")
}

// The shape of kubernetes-sigs/controller-runtime#3303. A restart would cure it.
func TestACRDThatIsMadeAgainWithTheOtherScopeWorks(t *testing.T) {
	for before, after := range map[apiextensionsv1.ResourceScope]apiextensionsv1.ResourceScope{
		apiextensionsv1.NamespaceScoped: apiextensionsv1.ClusterScoped, apiextensionsv1.ClusterScoped: apiextensionsv1.NamespaceScoped,
	} {
		t.Run(fmt.Sprint(before, " to ", after), func(t *testing.T) {
			t.Parallel()
			onStockAndOurs(t, func(c *cluster, build func(*rest.Config, manager.Options) (manager.Manager, error), ours bool) {
				namespace, must := c.namespace(), func(err error) { c.Helper(); must(c.T, err) }
				kind := schema.GroupVersionKind{Group: namespace + ".example.com", Version: "v1", Kind: "Pot"}
				pot := func(name string) *unstructured.Unstructured {
					obj := &unstructured.Unstructured{}
					obj.SetGroupVersionKind(kind)
					obj.SetNamespace(namespace)
					obj.SetName(name)
					return obj
				}
				c.define(kind, before)
				m, err := build(limited(c.userWith("", kind.Group, "pots").Access), c.options())
				must(err)
				c.start(m)
				m.GetCache().WaitForCacheSync(c.ctx)
				get := func(name string) error {
					return m.GetCache().Get(c.ctx, client.ObjectKeyFromObject(pot(name)), pot(""))
				}
				c.eventually("the first pot is made", func() bool { return m.GetClient().Create(c.ctx, pot("first")) == nil })
				c.eventually("the first pot is cached", func() bool { return get("first") == nil })

				pots := dynamic.ResourceInterface(c.define(kind, after))
				if after == apiextensionsv1.NamespaceScoped {
					pots = pots.(dynamic.NamespaceableResourceInterface).Namespace(namespace)
				}
				_, err = pots.Create(c.ctx, pot("second"), metav1.CreateOptions{})
				must(err)
				i, err := m.GetCache().GetInformer(c.ctx, pot(""))
				must(err)
				c.eventually("the informer has the second pot", func() bool {
					keys := i.(interface{ GetStore() toolscache.Store }).GetStore().ListKeys()
					return len(keys) == 1 && strings.HasSuffix(keys[0], "second")
				})

				created, found := m.GetClient().Create(c.ctx, pot("third")), get("second")
				if !ours {
					if created == nil || !apierrors.IsNotFound(found) {
						c.Errorf("controller-runtime no longer has the fault: Create gave %v, and Get %v", created, found)
					}
					return
				}
				must(created)
				must(found)
				must(m.GetAPIReader().Get(c.ctx, client.ObjectKeyFromObject(pot("third")), pot("")))
				if namespaced, err := m.GetClient().IsObjectNamespaced(pot("")); err != nil || namespaced != (after == apiextensionsv1.NamespaceScoped) {
					c.Errorf("IsObjectNamespaced gave %t and %v", namespaced, err)
				}
			})
		})
	}
}
