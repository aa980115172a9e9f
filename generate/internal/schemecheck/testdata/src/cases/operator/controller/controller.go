// Package controller has reconcilers whose fields another package fills in.
package controller

import (
	"cases/api"

	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

type Reconciler struct {
	client.Client
	Scheme  *runtime.Scheme
	scratch *runtime.Scheme
}

func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) {
	api.Install(r.Scheme)
	api.Install(mgr.GetScheme())
	ctrl.Complete(r)
}

func (r *Reconciler) Reconcile() error {
	api.Must(api.AddToScheme(r.Scheme))     // want `writes to the scheme in Reconciler.Scheme in a method that is called through an interface`
	api.SchemeBuilder.AddToScheme(r.Scheme) // want `Reconciler.Scheme`
	r.Client.Scheme().AddKnownTypes()       // want `writes to a client's scheme`
	api.Install(r.getScheme())              // want `Reconciler.Scheme`
	local := r.Scheme
	api.Install(local) // want `Reconciler.Scheme`
	local.Recognizes("")

	r.scratch = runtime.NewScheme()
	api.Install(r.scratch)
	api.Install((&Reconciler{Scheme: runtime.NewScheme()}).Scheme)
	r.connect()
	return nil
}

func (r *Reconciler) getScheme() *runtime.Scheme { return r.Scheme }

// connect builds clients long after start-up. Only their schemes may be new.
func (r *Reconciler) connect() {
	own, _ := client.New(client.Options{Scheme: runtime.NewScheme()})
	api.Install(own.Scheme())
	api.Install(fake.NewClientBuilder().WithScheme(runtime.NewScheme()).Build().Scheme())
	remote, _ := cluster.New(func(o *cluster.Options) { o.Scheme = runtime.NewScheme() })
	api.Install(remote.GetClient().Scheme())

	borrowed, _ := client.New(client.Options{Scheme: r.Scheme})
	api.Install(borrowed.Scheme()) // want `Reconciler.Scheme`
	defaulted, _ := client.New(client.Options{})
	api.Install(defaulted.Scheme()) // want `a client's scheme`
}

type base struct{ scheme *runtime.Scheme }

type Embedding struct {
	client.Client
	base
}

func NewEmbedding(c client.Client, s *runtime.Scheme) { ctrl.Complete(Embedding{c, base{s}}) }

func (e Embedding) Reconcile() error {
	api.Install(e.Scheme()) // want `a client's scheme`
	api.Install(e.scheme)   // want `base.scheme`
	return nil
}

// Runnable is no reconciler, but has a client.
type Runnable struct {
	Client client.Client
	Scheme *runtime.Scheme
}

func (r *Runnable) Run() { api.Install(r.Scheme) }

// Printer has nothing to do with a manager.
type Printer struct{ Scheme *runtime.Scheme }

func (p *Printer) Run() { api.Install(p.Scheme) }

type Controller interface{ SetupWithManager(ctrl.Manager) }

func Add(mgr ctrl.Manager) { api.Install(mgr.GetScheme()) }
