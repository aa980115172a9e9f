package controllerruntime

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// proofPatience is how long a term waits for all of its caches before it begins without some.
const proofPatience = 30 * time.Second

// proofs show that the caches have all that the last leader wrote. One kind whose server is down
// must not stop every controller, so in the end only the term's reads of that kind wait for it.
type proofs struct {
	running sync.WaitGroup
	// done has a channel for each informer, which its proof closes. It is filled before the term opens.
	done map[*entry]chan struct{}
}

// begin returns true once the term may open, or false if ctx ends first.
func (p *proofs) begin(ctx context.Context, caches []*informerCache) bool {
	p.done = map[*entry]chan struct{}{}
	for _, c := range caches {
		for _, e := range c.entries.list() {
			if !e.informer.HasSynced() && e.informer.Failure() != nil {
				continue // Its first list is yet to come, and reads wait for that.
			}
			done := make(chan struct{})
			p.done[e] = done
			e.unproved.Add(1)
			p.running.Go(func() {
				// It fails only if the informer is removed or the term ends, and nothing need wait then.
				_ = e.informer.WaitForFresh(ctx)
				close(done)
				e.unproved.Add(-1)
			})
		}
	}
	patience, cancel := context.WithTimeout(ctx, proofPatience)
	defer cancel()
	for e, done := range p.done {
		select {
		case <-done:
		case <-patience.Done():
		}
		if !run.IsClosed(done) && ctx.Err() == nil {
			klog.FromContext(ctx).Error(e.informer.Progress(), "The term begins although a cache may be stale; its reads of that kind wait", "kind", e.gvk)
		}
	}
	return ctx.Err() == nil
}

func (p *proofs) wait() { p.running.Wait() }

// waitForProof holds up a read that is made in a term, until the informer is fresh for that term.
func (e *entry) waitForProof(ctx context.Context) error {
	if e.unproved.Load() == 0 {
		return nil
	}
	t, inTerm := ctx.Value(termKey{}).(*term)
	if !inTerm || t.proofs.done[e] == nil {
		return nil
	}
	select {
	case <-t.proofs.done[e]:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return apierrors.NewTimeoutError(fmt.Sprintf("failed waiting for %T Informer to be fresh: %v", e.example, e.informer.Progress()), 0)
	}
	return nil
}
