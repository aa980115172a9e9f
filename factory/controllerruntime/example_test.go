package controllerruntime_test

import (
	"context"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/informer"
)

func ExampleNewManager() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	mgr, err := controllerruntime.NewManager(config, manager.Options{LeaderElection: true, LeaderElectionID: "gardener"})
	if err != nil {
		log.Fatal(err)
	}
	err = builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconcile.Func(
		func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			// If the ConfigMap has only left the scope, this is no NotFound, and is not retried.
			return reconcile.Result{}, client.IgnoreNotFound(mgr.GetClient().Get(ctx, request.NamespacedName, &corev1.ConfigMap{}))
		}))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(mgr.Start(context.Background()))
}

// allocator stands for a reconciler with state, which a rival's term would make wrong.
type allocator struct {
	client client.Client
	taken  map[string]bool
}

func (*allocator) Reconcile(context.Context, reconcile.Request) (reconcile.Result, error) {
	return reconcile.Result{}, nil
}

func ExampleManager_setupEveryTerm() {
	var mgr controllerruntime.Manager // from NewManager
	err := mgr.SetupEveryTerm(func(_ context.Context, mgr manager.Manager) error {
		r := &allocator{client: mgr.GetClient(), taken: map[string]bool{}}
		return builder.ControllerManagedBy(mgr).For(&corev1.Service{}).Complete(r)
	})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(mgr.Start(context.Background()))
}

func ExampleReadiness() {
	var mgr controllerruntime.Manager // from NewManager
	err := mgr.AddReadyzCheck("informers", controllerruntime.Readiness(mgr))
	if err != nil {
		log.Fatal(err)
	}
}

// A manager can follow the namespaces that have a label.
func ExampleNewManager_tenants() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	mgr, err := controllerruntime.NewManager(config, manager.Options{}, factory.WithOptionalNamespaces())
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	namespaces, err := mgr.GetCache().GetInformer(ctx, &corev1.Namespace{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { // A standby follows them too, so that it is warm.
		tenants := labels.SelectorFromSet(labels.Set{"example.com/tenant": "true"})
		if err := factory.FollowNamespaces(ctx, namespaces.(toolscache.SharedInformer), tenants, mgr.GetInformers()); err != nil {
			log.Print(err)
		}
	}()
	log.Fatal(mgr.Start(ctx))
}

func ExampleWithCacheOptions() {
	var mgr controllerruntime.Manager // from NewManager
	err := mgr.GetInformers().Reload(context.Background(), controllerruntime.WithCacheOptions(cache.Options{
		DefaultNamespaces: map[string]cache.Config{"a": {}, "b": {}},
	}))
	if err != nil {
		log.Print("The old scope runs on: ", err)
	}
}

// The manager's client may not show a write at once. This waits until it does.
func ExampleNewManager_ownWrite() {
	var mgr controllerruntime.Manager // from NewManager
	ctx, written := context.Background(), &corev1.ConfigMap{}
	i, err := mgr.GetCache().GetInformer(ctx, written)
	if err == nil {
		err = informer.WaitForWrite(ctx, i.(toolscache.SharedInformer), written)
	}
	if err != nil {
		log.Print(err)
	}
}

func ExampleEveryTerm() {
	var mgr controllerruntime.Manager // from NewManager
	err := mgr.Add(controllerruntime.EveryTerm(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(context.Context) { log.Print("Collecting garbage") }, time.Hour)
		return nil
	})))
	if err != nil {
		log.Fatal(err)
	}
}
