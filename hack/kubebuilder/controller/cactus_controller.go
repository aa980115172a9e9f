// Package controller keeps a label beside each Cactus: a ConfigMap that says how it is kept.
package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

const byGreenhouse = "spec.greenhouse"

// CactusReconciler writes the labels.
type CactusReconciler struct {
	client.Client
	Scheme   *runtime.Scheme
	Recorder events.EventRecorder
}

// SetupCactusController builds the controller anew for each term, so that a lost lease does not end the manager.
func SetupCactusController(mgr controllerruntime.Manager) error {
	return mgr.SetupEveryTerm(func(ctx context.Context, round ctrl.Manager) error {
		// round.GetScheme() works too, but a late AddToScheme would race with the reconciler's reads of it.
		r := &CactusReconciler{Client: round.GetClient(), Scheme: mgr.GetRegistry().Copy(), Recorder: round.GetEventRecorder("labeller")}
		return r.SetupWithManager(ctx, round)
	})
}

// SetupWithManager has a cactus reconciled when it, its label or its greenhouse changes.
func (r *CactusReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &gardenv1.Cactus{}, byGreenhouse, func(obj client.Object) []string {
		return []string{obj.(*gardenv1.Cactus).Spec.Greenhouse}
	}); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&gardenv1.Cactus{}).
		Owns(&corev1.ConfigMap{}).
		Watches(&gardenv1.Greenhouse{}, handler.EnqueueRequestsFromMapFunc(r.cactiIn)).
		Complete(r)
}

func (r *CactusReconciler) cactiIn(ctx context.Context, greenhouse client.Object) (requests []ctrl.Request) {
	var cacti gardenv1.CactusList
	if err := r.List(ctx, &cacti, client.MatchingFields{byGreenhouse: greenhouse.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not find the cacti in a greenhouse", "greenhouse", greenhouse.GetName())
	}
	for _, cactus := range cacti.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&cactus)})
	}
	return requests
}

// Reconcile implements reconcile.Reconciler. The garbage collector removes the label of a deleted cactus.
func (r *CactusReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var cactus gardenv1.Cactus
	if err := r.Get(ctx, request.NamespacedName, &cactus); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	text := map[string]string{"water": fmt.Sprint(cactus.Spec.Water)}
	var greenhouse gardenv1.Greenhouse
	if err := r.Get(ctx, client.ObjectKey{Name: cactus.Spec.Greenhouse}, &greenhouse); err == nil {
		text["temperature"] = fmt.Sprint(greenhouse.Spec.Temperature)
	} else if client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}

	label := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: cactus.Namespace, Name: cactus.Name}}
	outcome, err := ctrl.CreateOrUpdate(ctx, r.Client, label, func() error {
		label.Data = text
		return ctrl.SetControllerReference(&cactus, label, r.Scheme)
	})
	if err != nil {
		return ctrl.Result{}, err
	}
	if outcome != controllerutil.OperationResultNone {
		r.Recorder.Eventf(&cactus, label, corev1.EventTypeNormal, "Labelled", "Label", "The label was %s", outcome)
	}

	if cactus.Status.ObservedGeneration == cactus.Generation {
		return ctrl.Result{}, nil
	}
	cactus.Status.ObservedGeneration = cactus.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &cactus)
}
