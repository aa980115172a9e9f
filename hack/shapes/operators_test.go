package shapes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// The set-up functions in this file use only controller-runtime, and do not know which way they run.

const (
	pulsePeriod = time.Second
	// leadersSecret is written only by a leader, and anybodysSecret by any replica.
	leadersSecret, anybodysSecret = "pulse", "note"
)

type act = func(context.Context, *corev1.ConfigMap) (reconcile.Result, error)

// reading returns a reconciler that reports what it has read, and then acts on it.
func reading(reader client.Reader, then act) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		obj, before := &corev1.ConfigMap{}, time.Now()
		if err := reader.Get(ctx, request.NamespacedName, obj); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		report(event{At: before, What: reconciled, Name: obj.Name, Value: obj.Data["version"]})
		return then(ctx, obj)
	}
}

func control(mgr manager.Manager, options controller.Options, r reconcile.Reconciler) error {
	return builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).WithOptions(options).Complete(r)
}

func touch(ctx context.Context, writer client.Writer, namespace, secret string) error {
	return writer.Patch(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: secret}}, merge("{}"))
}

// pulsing makes a write for an object, and asks to be called again, with no back-off after an error.
func pulsing(writer client.Writer) act {
	return func(ctx context.Context, obj *corev1.ConfigMap) (reconcile.Result, error) {
		if before := time.Now(); touch(ctx, writer, obj.Namespace, leadersSecret) == nil {
			report(event{At: before, What: pulsed, Name: obj.Name})
		}
		return reconcile.Result{RequeueAfter: pulsePeriod}, nil
	}
}

func setUpPlain(_ context.Context, mgr manager.Manager, _ string) error {
	return control(mgr, controller.Options{}, reading(mgr.GetClient(), func(context.Context, *corev1.ConfigMap) (reconcile.Result, error) {
		return reconcile.Result{}, nil
	}))
}

// setUpCrossplane starts an unmanaged controller on Elected, with a client from GetConfig.
func setUpCrossplane(ctx context.Context, mgr manager.Manager, _ string) error {
	writer, err := client.New(mgr.GetConfig(), client.Options{})
	if err != nil {
		return err
	}
	options := controller.Options{Reconciler: reading(mgr.GetClient(), pulsing(writer))}
	options.DefaultFromConfig(mgr.GetControllerOptions())
	c, err := controller.NewUnmanaged("unmanaged", options)
	if err != nil {
		return err
	}
	go func() {
		<-mgr.Elected()
		if err := c.Start(ctx); err != nil {
			mgr.GetLogger().Error(err, "The unmanaged controller failed")
		}
	}()
	return c.Watch(source.Kind[client.Object](mgr.GetCache(), &corev1.ConfigMap{}, &handler.EnqueueRequestForObject{}))
}

// setUpKueue runs a controller on every replica, which acts once Elected is closed.
func setUpKueue(_ context.Context, mgr manager.Manager, _ string) error {
	elected, asLeader := mgr.Elected(), reading(mgr.GetClient(), pulsing(mgr.GetClient()))
	return control(mgr, controller.Options{NeedLeaderElection: new(false)}, reconcile.Func(
		func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			select {
			case <-elected:
				return asLeader(ctx, request)
			default:
				return reconcile.Result{RequeueAfter: pulsePeriod}, nil
			}
		}))
}

// setUpAllocator gives each object the lowest free address. It loads what is taken once.
func setUpAllocator(_ context.Context, mgr manager.Manager, _ string) error {
	var owners map[string]string // by address
	return control(mgr, controller.Options{}, reading(mgr.GetClient(), func(ctx context.Context, obj *corev1.ConfigMap) (_ reconcile.Result, err error) {
		if owners == nil {
			if owners, err = addresses(ctx, mgr.GetClient(), obj.Namespace); err != nil {
				return reconcile.Result{}, err
			}
		}
		if obj.Data["address"] != "" {
			return reconcile.Result{}, nil
		}
		address := allocate(owners, obj.Name)
		return reconcile.Result{}, mgr.GetClient().Patch(ctx, obj, merge(`{"data": {"address": %q}}`, address))
	}))
}

// addresses returns the owner of each.
func addresses(ctx context.Context, reader client.Reader, namespace string) (map[string]string, error) {
	var list corev1.ConfigMapList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	owners := map[string]string{}
	for _, obj := range list.Items {
		owners[obj.Data["address"]] = obj.Name
	}
	return owners, nil
}

func allocate(owners map[string]string, name string) string {
	for n := 1; ; n++ {
		if address := fmt.Sprint("address-", n); owners[address] == "" || owners[address] == name {
			owners[address] = name
			return address
		}
	}
}

// setUpKEDA starts a loop for each object on its reconcile's context, and remembers that.
func setUpKEDA(_ context.Context, mgr manager.Manager, _ string) error {
	looping, pulse := map[string]bool{}, pulsing(mgr.GetClient())
	return control(mgr, controller.Options{}, reading(mgr.GetClient(), func(ctx context.Context, obj *corev1.ConfigMap) (reconcile.Result, error) {
		if !looping[obj.Name] {
			looping[obj.Name] = true
			go wait.UntilWithContext(ctx, func(ctx context.Context) { _, _ = pulse(ctx, obj) }, pulsePeriod) // It never fails.
		}
		return reconcile.Result{}, nil
	}))
}

// setUpServer has a server on every replica, which writes on its request's context.
func setUpServer(ctx context.Context, mgr manager.Manager, namespace string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	report(event{What: listening, Value: listener.Addr().String()})
	return errors.Join(setUpPlain(ctx, mgr, namespace), mgr.Add(&manager.Server{
		Name: "notes", Listener: listener,
		Server: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := touch(r.Context(), mgr.GetClient(), namespace, anybodysSecret); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})},
	}))
}

// setUpBusy has reconciles that last until their context ends, and scrapes its own metrics.
func setUpBusy(ctx context.Context, mgr manager.Manager, _ string) error {
	go wait.UntilWithContext(ctx, func(context.Context) { report(event{At: time.Now(), What: scraped, Value: alarms()}) }, pulsePeriod)
	options := controller.Options{MaxConcurrentReconciles: len(objects), ReconciliationTimeout: time.Hour}
	return control(mgr, options, reading(mgr.GetClient(), func(ctx context.Context, _ *corev1.ConfigMap) (reconcile.Result, error) {
		<-ctx.Done()
		return reconcile.Result{}, ctx.Err()
	}))
}

// alarms names the metrics of stuck or failing work that are above zero.
func alarms() (names string) {
	families, err := metrics.Registry.Gather()
	if err != nil {
		return err.Error()
	}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if metric.GetGauge().GetValue()+metric.GetCounter().GetValue() > 0 && slices.Contains([]string{
				"workqueue_depth", "workqueue_unfinished_work_seconds", "workqueue_longest_running_processor_seconds",
				"controller_runtime_active_workers", "controller_runtime_reconcile_timeouts_total", "controller_runtime_reconcile_errors_total",
			}, family.GetName()) {
				names += family.GetName() + " "
			}
		}
	}
	return names
}
