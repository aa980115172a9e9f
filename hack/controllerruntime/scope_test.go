package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// The labeller deletes the label of any cactus that it does not find.
func TestDroppingANamespaceDeletesNothing(t *testing.T) {
	const queued = 10
	c := onKube(t)
	kept, dropped := c.namespace(), c.namespace()
	plant := func(namespace, name string) {
		must(t, c.direct.Create(c.ctx, cactus(namespace, name, "east")))
		must(t, c.direct.Create(c.ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string]string{"greenhouse": "east"},
		}))
	}
	plant(kept, "doomed")
	for n := range queued {
		plant(dropped, fmt.Sprint("cactus-", n))
	}

	r := c.replica(running.Access, c.in(kept, dropped))
	begun, reloaded := make(chan struct{}), make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	var reconciles atomic.Int64
	must(t, builder.ControllerManagedBy(r).For(&gardenv1.Cactus{}).Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		begin()
		select {
		case <-reloaded:
		case <-ctx.Done():
		}
		result, err := labeller{r.GetClient()}.Reconcile(ctx, request)
		if request.Namespace == dropped {
			if reconciles.Add(1); !errors.Is(err, controllerruntime.ErrOutOfScope) {
				t.Errorf("reconciling %v gave %v, want ErrOutOfScope", request, err)
			}
		}
		return result, err
	})))
	stop := c.start(r)
	receive(c, "the only worker is busy", begun)
	must(t, r.GetInformers().Reload(c.ctx, controllerruntime.WithCacheOptions(c.in(kept).Cache)))
	close(reloaded)
	c.eventually("the queued requests are done", func() bool { return reconciles.Load() >= queued })

	// This delete comes after any that the reload could have told the controller of.
	must(t, c.direct.Delete(c.ctx, cactus(kept, "doomed", "")))
	c.eventually("a real delete removes a label", func() bool {
		return apierrors.IsNotFound(c.direct.Get(c.ctx, client.ObjectKey{Namespace: kept, Name: "doomed"}, &corev1.ConfigMap{}))
	})
	stop()
	if got := reconciles.Load(); got != queued {
		t.Errorf("the dropped namespace had %d reconciles, want the %d that were queued", got, queued)
	}
	if deletes := r.proxy.Requests(func(r proxy.Request) bool {
		return r.Method == http.MethodDelete && proxy.PathContains("/"+dropped+"/")(r)
	}); len(deletes) > 0 {
		t.Errorf("%d labels were deleted in the dropped namespace", len(deletes))
	}
}

// No rule turns Cactus into cacti, so the resource has to come from discovery.
func TestAnOptionalKindIsInstalledLater(t *testing.T) {
	c := onKube(t)
	namespace := c.namespace()
	late := schema.GroupVersion{Group: namespace + ".example.com", Version: "v1"}
	options := c.in(namespace)
	options.Scheme = runtime.NewScheme()
	options.Scheme.AddKnownTypes(late, &gardenv1.Cactus{}, &gardenv1.CactusList{})
	metav1.AddToGroupVersion(options.Scheme, late)

	r := c.replica(running.Access, options, factory.For(&gardenv1.Cactus{}, factory.Optional()))
	found := make(chan string, 1)
	must(t, builder.ControllerManagedBy(r).For(&gardenv1.Cactus{}).Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		var plant gardenv1.Cactus
		err := r.GetClient().Get(ctx, request.NamespacedName, &plant)
		found <- fmt.Sprintf("%s %s %v", plant.APIVersion, plant.Spec.Greenhouse, err)
		return reconcile.Result{}, nil
	})))
	c.start(r)
	receive(c, "the manager has started", r.Elected())
	var none gardenv1.CactusList
	if err := r.GetClient().List(c.ctx, &none); err != nil || len(none.Items) > 0 {
		t.Fatalf("before the CRD, a list gave %d objects and %v", len(none.Items), err)
	}
	must(t, r.ready(c.ctx))

	must(t, apiextensionsv1.AddToScheme(c.scheme))
	var crd apiextensionsv1.CustomResourceDefinition
	must(t, c.direct.Get(c.ctx, client.ObjectKey{Name: "cacti.garden.example.com"}, &crd))
	crd.ObjectMeta, crd.Spec.Group = metav1.ObjectMeta{Name: "cacti." + late.Group}, late.Group
	must(t, c.direct.Create(c.ctx, &crd))
	c.eventually("the manager's client can create one", func() bool { return r.GetClient().Create(c.ctx, cactus(namespace, "a", "east")) == nil })
	if got, want := receive(c, "it is reconciled", found), late.String()+" east <nil>"; got != want {
		t.Errorf("the reconciler read %q, want %q", got, want)
	}
}
