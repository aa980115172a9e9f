package sharedinformer

import (
	"fmt"

	"github.com/safeinformer/safeinformer/factory/internal/delivery"
	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
)

// Check refuses a reload that could make a handler take an object that still exists for deleted.
// An informer that has never run has no object to lose.
func (r *Reload) Check() error {
	r.driver.lock()
	defer r.driver.mu.Unlock()
	return r.checkLocked()
}

func (r *Reload) checkLocked() error {
	if r.narrowing == "" || r.driver.session == nil {
		return nil
	}
	return r.driver.refuseWithHandlersLocked("the reload " + r.narrowing)
}

// Seal is the last Check, just before Commit. Handlers that are added from then on hear of nothing
// until the store has cut over, so that they are never told of the objects that leave.
func (r *Reload) Seal() error {
	d := r.driver
	d.lock()
	defer d.mu.Unlock()
	if r.narrowing != "" && d.session != nil && r.endDeferral == nil {
		r.endDeferral = d.publisher.DeferNewHandlers()
	}
	return r.checkLocked()
}

// CheckFollowing returns the error that a reload would get for dropping one of the informer's namespaces.
func (i *Informer) CheckFollowing() error {
	d := &i.driver
	d.lock()
	defer d.mu.Unlock()
	if d.spec.LeftScopeAsDelete || i.config.ClusterScoped || d.machine.IsClusterScoped() {
		return nil
	}
	return d.refuseWithHandlersLocked("a namespace that stops matching is dropped")
}

func (d *driver) refuseWithHandlersLocked(what string) error {
	var handlers []*delivery.Registration
	for _, v := range d.views {
		if v.ctx.Err() != nil {
			v.handlers.Close() // The view has ended, and its own clean-up may be yet to run.
		}
		handlers = append(handlers, v.handlers.All()...)
	}
	for _, r := range append(handlers, d.publisher.All()...) {
		if _, harmless := r.Handler().(leftscope.Harmless); !harmless {
			return fmt.Errorf("%s, and the informer has a handler, added at %s: %w", what, r.Site(), leftscope.ErrNotAgreed)
		}
	}
	return nil
}
