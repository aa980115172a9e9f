package controllerruntime

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Pausable lets a manager from [NewManager] pause a controller with a request type of its own
// between terms, as it does those that take a reconcile.Request. Pass the result to one controller:
//
//	builder.TypedControllerManagedBy[request](mgr).Named("x").WatchesRawSource(s).Complete(controllerruntime.Pausable(r))
//
// Without it, a lost lease ends the manager.
func Pausable[R comparable](reconciler reconcile.TypedReconciler[R]) reconcile.TypedReconciler[R] {
	return &pausable[R]{next: reconciler}
}

// pausable reconciles only in terms, once it has been given them.
type pausable[R comparable] struct {
	next  reconcile.TypedReconciler[R]
	terms *terms
	name  string
}

// pausableOfAny is a pausable, whatever its request type.
type pausableOfAny interface {
	// follow returns a reconciler of the same type.
	follow(ts *terms, name string) reflect.Value
}

func (p *pausable[R]) follow(ts *terms, name string) reflect.Value {
	return reflect.ValueOf(&pausable[R]{p.next, ts, name})
}

// again puts a request back in the queue, with no delay and no error.
var again = reconcile.Result{RequeueAfter: time.Nanosecond}

func (p *pausable[R]) Reconcile(ctx context.Context, request R) (reconcile.Result, error) {
	if p.terms == nil {
		return p.next.Reconcile(ctx, request)
	}
	t, opened := p.terms.tryEnter(p.name, true)
	if t == nil {
		p.terms.await(opened)
		return again, nil // The wait has used up any timeout that ctx has.
	}
	defer p.terms.leave(t, p.name)

	if _, hasDeadline := ctx.Deadline(); hasDeadline {
		// The timeout must be the controller's own, which gives the cause and counts it in a metric.
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(t.mark(ctx))
		defer cancel(nil)
		defer context.AfterFunc(t.ctx, func() { cancel(context.Cause(t.ctx)) })()
	} else {
		ctx = t.contextFor(ctx)
	}
	result, err := p.next.Reconcile(ctx, request)
	if t.lost() {
		return again, nil // Whatever it says, its writes may have been refused.
	}
	return result, err
}

// A controller's type, and its field for the reconciler, are private details of controller-runtime's.
const (
	controllerPackage = "sigs.k8s.io/controller-runtime/pkg/internal/controller"
	reconcilerField   = "Do"
)

// controllerIn returns the struct of one of controller-runtime's controllers.
func controllerIn(r manager.Runnable) (reflect.Value, bool) {
	v := reflect.Indirect(reflect.ValueOf(r))
	return v, v.Kind() == reflect.Struct && v.Type().PkgPath() == controllerPackage
}

// pauseBetweenTerms makes r wait for terms, if it is a controller whose request type allows that.
func pauseBetweenTerms(r manager.Runnable, ts *terms, name string) (bool, error) {
	controller, ok := controllerIn(r)
	if !ok {
		return false, nil
	}
	field := controller.FieldByName(reconcilerField)
	if !field.CanSet() || field.Kind() != reflect.Interface {
		return false, fmt.Errorf("cannot pause %s between terms: this version of controller-runtime has no field %s in a %T: upgrade safeinformer", name, reconcilerField, r)
	}
	switch reconciler := field.Interface().(type) {
	case pausableOfAny:
		field.Set(reconciler.follow(ts, name))
	case reconcile.Reconciler:
		field.Set(reflect.ValueOf(&pausable[reconcile.Request]{reconciler, ts, name}))
	default:
		return false, nil
	}
	return true, nil
}
