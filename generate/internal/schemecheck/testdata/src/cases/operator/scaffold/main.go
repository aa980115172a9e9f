// Every write here comes before the manager starts.
package main

import (
	"cases/api"
	"cases/operator/controller"
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
)

var (
	scheme = runtime.NewScheme()
	setUps = []func(ctrl.Manager){controller.Add}
)

func init() { api.Must(api.AddToScheme(scheme)) }

func main() {
	api.Serve() // No goroutine can read a manager's scheme before there is a manager.
	mgr, _ := ctrl.NewManager(ctrl.Options{Scheme: scheme})
	api.Install(mgr.GetScheme())
	api.Install(mgr.GetClient().Scheme())
	r := &controller.Reconciler{Client: mgr.GetClient(), Scheme: mgr.GetScheme()}
	r.SetupWithManager(mgr)
	for _, c := range []controller.Controller{r} {
		c.SetupWithManager(mgr)
	}
	for _, setUp := range setUps {
		setUp(mgr)
	}
	go restarting(context.TODO())
	mgr.Start(context.TODO())
}

func restarting(ctx context.Context) {
	for {
		own := runtime.NewScheme()
		api.Install(own)
		mgr, _ := ctrl.NewManager(ctrl.Options{Scheme: own})
		api.Install(own)
		func() { api.Install(mgr.GetScheme()) }()
		mgr.Start(ctx)
	}
}
