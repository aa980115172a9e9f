package controllerruntime

import (
	"context"
	"fmt"
	"reflect"
	"runtime"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// EveryTerm says that a leader-only runnable can be started again. A manager from [NewManager]
// then starts it in each term and cancels it when the lease is lost, where it would otherwise exit.
// Whatever the runnable starts must have ended by the time it returns from a cancelled context.
func EveryTerm(r manager.Runnable) manager.Runnable { return everyTerm{r} }

type everyTerm struct{ manager.Runnable }

// needsLeader reports whether controller-runtime's manager would start r only once it is elected.
func needsLeader(r manager.Runnable) bool {
	switch r := r.(type) {
	case hasCache, webhook.Server:
		return false
	case manager.LeaderElectionRunnable:
		return r.NeedLeaderElection()
	default:
		return true
	}
}

// confine returns a runnable that runs r only in terms.
func (ts *terms) confine(r manager.Runnable, logger logr.Logger) (manager.Runnable, error) {
	confined := &leaderOnly{Runnable: r, terms: ts, name: nameOf(r)}
	if again, ok := r.(everyTerm); ok {
		confined.Runnable, confined.name, confined.run = again.Runnable, nameOf(again.Runnable), confined.inEveryTerm
		return confined, nil
	}
	switch paused, err := pauseBetweenTerms(r, ts, confined.name); {
	case err != nil:
		return nil, err
	case paused:
		confined.run = confined.fromFirstTerm
	default:
		confined.run = confined.inOneTerm
		logger.Info("A lost lease will end the manager, since a leader-only runnable cannot be paused; see controllerruntime.EveryTerm and Pausable", "runnable", confined.name)
	}
	return confined, nil
}

func nameOf(r manager.Runnable) string {
	switch r := r.(type) {
	case manager.RunnableFunc:
		return "the runnable " + runtime.FuncForPC(reflect.ValueOf(r).Pointer()).Name()
	case *manager.Server:
		return fmt.Sprintf("the server %q", r.Name)
	}
	if controller, ok := controllerIn(r); ok {
		return fmt.Sprintf("the controller %q", controller.FieldByName("Name"))
	}
	return fmt.Sprintf("the runnable %T", r)
}

// leaderOnly is started by the inner manager at once, and holds its runnable back.
type leaderOnly struct {
	manager.Runnable
	terms *terms
	name  string
	run   func(context.Context) error
}

func (l *leaderOnly) Start(ctx context.Context) error {
	context.AfterFunc(ctx, l.terms.stop) // All leader-only runnables have the same context.
	return l.run(ctx)
}

// Warmup lets a controller start its sources on a standby.
func (l *leaderOnly) Warmup(ctx context.Context) error {
	if warm, ok := l.Runnable.(interface{ Warmup(context.Context) error }); ok {
		return warm.Warmup(forLeader(ctx))
	}
	return nil
}

// fromFirstTerm is for a controller whose reconciler waits for terms by itself. Its queue and its
// watches go on between them, so nothing is missed.
func (l *leaderOnly) fromFirstTerm(ctx context.Context) error {
	t := l.terms.enter(l.name, true)
	if t == nil {
		return nil
	}
	l.terms.leave(t, l.name)
	return l.Runnable.Start(forLeader(ctx))
}

// inOneTerm counts the runnable as unpausable even once it has returned, since it may have left
// goroutines that run on its context.
func (l *leaderOnly) inOneTerm(ctx context.Context) error {
	t := l.terms.enter(l.name, false)
	if t == nil {
		return nil
	}
	return l.inTerm(ctx, t)
}

func (l *leaderOnly) inEveryTerm(ctx context.Context) error {
	for t := l.terms.enter(l.name, true); t != nil; t = l.terms.enter(l.name, true) {
		if err := l.inTerm(ctx, t); err != nil {
			return err
		}
		<-t.ctx.Done()
	}
	return nil
}

// inTerm runs the runnable in a term that it has entered. An error after the lease was lost is
// taken for a result of that.
func (l *leaderOnly) inTerm(ctx context.Context, t *term) error {
	defer l.terms.leave(t, l.name)
	if err := l.Runnable.Start(t.contextFor(ctx)); !t.lost() {
		return err
	}
	return nil
}
