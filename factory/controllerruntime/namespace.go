package controllerruntime

import (
	"context"
	"sync"
	"time"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// freshNamespaces has the namespaces of a kind that were proved fresh while the kind as a whole was not.
// Each has the *proof of the round's election at the time, which is nil before it and outside a round.
type freshNamespaces = sync.Map

// waitIn is wait for a read in one namespace, or with "" in all. controller-runtime has an informer for each
// namespace, so one that is refused or slow must hold up no read in another. It returns how the caller is to read.
func (a access) waitIn(ctx context.Context, name string, timeout time.Duration) (access, error) {
	if a.pending() == nil {
		return a, nil
	}
	namespace, hasOthers := a.informer.Namespace(name)
	if !hasOthers {
		return a, a.wait(ctx, timeout)
	}
	a.namespace = &namespace
	fresh, election := &a.freshOutsideRounds, (*proof)(nil)
	if a.view != nil {
		fresh, election = &a.view.fresh, a.view.election.Load()
	}
	if provedAt, found := fresh.Load(name); found && provedAt.(*proof) == election {
		return a, nil
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	proved := make(chan bool, 1)
	go func() {
		defer cancel()
		proved <- a.proveNamespace(ctx)
	}()
	err := a.wait(ctx, timeout)
	if cancel(); <-proved {
		fresh.Store(name, election)
		return a, nil
	}
	return a, err
}

// proveNamespace returns true once the namespace is fresh, or false when ctx ends. That takes requests,
// so a kind with no failure first gets a moment in which to become fresh as a whole.
func (a access) proveNamespace(ctx context.Context) bool {
	for due := a.entry.failure() != nil; !due || !a.namespace.WaitForFresh(ctx); due = true {
		select {
		case <-time.After(checkEvery):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// failure leaves out the failures of namespaces that the caller does not read.
func (a access) failure() error {
	if a.namespace != nil {
		return a.namespace.Failure()
	}
	return a.entry.failure()
}

func (a access) lookup(key string) sharedinformer.Lookup {
	if a.namespace != nil {
		return a.namespace.Lookup(key)
	}
	return a.informer.Lookup(key)
}

// pendingObjects returns those of the caller's namespace, if the store does not show them yet.
func (a access) pendingObjects() (objects []any, pending bool) {
	if a.namespace == nil {
		return nil, false
	}
	return a.namespace.Pending()
}
