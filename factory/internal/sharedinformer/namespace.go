package sharedinformer

import (
	"context"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Namespace is one namespace of an informer that has several streams, for a reader who should not
// wait for the others. Until all have listed, its objects are in its stream's pending list.
type Namespace struct {
	informer *Informer
	name     string
}

// Namespace returns false if no stream reads that namespace, or there is no other stream to wait for.
func (i *Informer) Namespace(name string) (Namespace, bool) {
	desired := i.driver.snapshot().desired
	return Namespace{i, name}, name != "" && len(desired.streams) > 1 && desired.streamFor(name) != nil
}

func (n Namespace) stream() *stream { return n.informer.driver.snapshot().desired.streamFor(n.name) }

// WaitForFresh reports whether the namespace has come to have all that the server had at the call.
// It gives up if ctx or the run ends, or if a reload has yet to cut over.
func (n Namespace) WaitForFresh(ctx context.Context) bool {
	now, since := n.informer.driver.snapshot(), listwatch.Now()
	s := now.desired.streamFor(n.name)
	if s == nil || now.session == nil {
		return false
	}
	prove := job{s, func(ctx context.Context) error { return proveAsFarAsPossible(s.loop, ctx, since) }}
	outcome, _ := now.session.runJobs(ctx, now.desired.superseded, "the freshness check of "+n.informer.description, []job{prove})
	return outcome == jobsDone && !awaitsRelist(s) && (run.IsClosed(now.desired.served) || !n.informer.HasSynced())
}

// Failure is [Informer.Failure], or else [Informer.ProofFailure], for this namespace alone.
func (n Namespace) Failure() error {
	s := n.stream()
	if s == nil {
		return nil
	}
	if err := s.failure(); err != nil {
		return err
	}
	return s.proofFailure()
}

// Lookup is [Informer.Lookup] for a key in the namespace, which need not wait for the first sync.
func (n Namespace) Lookup(key string) Lookup {
	if s := n.stream(); s != nil && !n.informer.HasSynced() {
		if found, pending := n.informer.store.LookupPending(s.sink.stream, key); pending {
			return n.informer.explainLookup(key, found)
		}
	}
	return n.informer.Lookup(key)
}

// Pending returns the namespace's objects, or false if the store is the place to look for them.
func (n Namespace) Pending() (objects []any, pending bool) {
	if s := n.stream(); s != nil && !n.informer.HasSynced() {
		return n.informer.store.ListPending(s.sink.stream, n.name)
	}
	return nil, false
}
