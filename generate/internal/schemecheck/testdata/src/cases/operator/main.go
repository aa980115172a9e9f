// These managers are written to while they run.
package main

import (
	"cases/api"
	"cases/operator/controller"
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

func main() {
	mgr, _ := ctrl.NewManager(ctrl.Options{})
	early := mgr.GetScheme()
	mgr.Add(func() { api.Install(mgr.GetScheme()) }) // want `a manager's or cluster's scheme in a callback`
	mgr.Add((&controller.Runnable{}).Run)            // want `controller.Run writes to the scheme in Runnable.Scheme`
	mgr.Add((&controller.Printer{}).Run)

	go mgr.Start(context.TODO())
	api.Must(api.AddToScheme(mgr.GetScheme())) // want `a manager's or cluster's scheme after goroutines have started, .*; register before the manager starts[^;]*$`
	api.Install(mgr.GetClient().Scheme())      // want `a client's scheme`
	api.Install(early)                         // want `a manager's`
	controller.Add(mgr)                        // want `controller.Add writes to a manager's`
	get := mgr.GetScheme
	api.Install(get()) // want `a manager's`

	var c controller.Controller = &controller.Reconciler{}
	c.SetupWithManager(mgr) // want `controller.SetupWithManager writes`
}

func Remote(ctx context.Context, c cluster.Cluster, narrow interface{ GetScheme() *runtime.Scheme }) {
	go c.Start(ctx)
	api.Install(c.GetScheme())      // want `cluster's scheme`
	api.Install(narrow.GetScheme()) // want `cluster's scheme`
}

func WithANewCluster(ctx context.Context) {
	c, _ := cluster.New(func(o *cluster.Options) { o.Scheme = runtime.NewScheme() })
	api.Install(c.GetScheme())
	go c.Start(ctx)
	api.Install(c.GetScheme())          // want `cluster's scheme`
	api.Install(c.GetClient().Scheme()) // want `a client's scheme`
}

func SetUpInTheBackground(ctx context.Context) {
	mgr, _ := ctrl.NewManager(ctrl.Options{})
	go controller.Add(mgr) // want `in a goroutine`
	mgr.Start(ctx)
}

func WithANewScheme(ctx context.Context) {
	own, unused := runtime.NewScheme(), runtime.NewScheme()
	mgr, _ := ctrl.NewManager(ctrl.Options{Scheme: own})
	mgr.Add(func() { api.Install(own) }) // want `a scheme that a manager was given in a callback`
	go mgr.Start(ctx)
	api.Install(own)             // want `a scheme that a manager was given after`
	api.Install(mgr.GetScheme()) // want `a manager's`
	api.Install(unused)
}
