package controller

import (
	"cases/api"
	"context"
	"testing"

	ctrl "sigs.k8s.io/controller-runtime"
)

func newReconciler() *Reconciler { return nil }
func newManager() ctrl.Manager   { return nil }

func TestOnAFake(*testing.T) {
	r := newReconciler()
	api.Install(r.Scheme)
	api.Install(r.Client.Scheme())
}

func TestOnAManager(*testing.T) {
	mgr := newManager()
	api.Install(mgr.GetScheme())
	go mgr.Start(context.TODO())
	api.Install(mgr.GetScheme()) // want `a manager's`
}
