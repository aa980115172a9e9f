package sharedinformer

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

const (
	// doubtAfter is how long a write gets to arrive, if only the server knows whether it will.
	doubtAfter = time.Second
	// lookAgainAfter is how often a wait looks at its stream's status, which wakes nobody.
	lookAgainAfter = 250 * time.Millisecond
)

// WaitForWrite waits until the store shows a write, or something later.
func (i *Informer) WaitForWrite(ctx context.Context, written metav1.Object) error {
	w := ownWrite{Informer: i, obj: written}
	return w.wait(ctx, w.checkWrite)
}

// WaitForDelete waits until the store shows that an object is gone, or is being deleted.
func (i *Informer) WaitForDelete(ctx context.Context, deleted metav1.Object) error {
	w := ownWrite{Informer: i, obj: deleted}
	return w.wait(ctx, w.checkDelete)
}

// ownWrite is one wait for a write that the program has made.
type ownWrite struct {
	*Informer
	obj metav1.Object
	// version is that of obj, or "" on a fake, where it shows nothing.
	version string
	// proved says that the store has been shown to be fresh since the write.
	proved bool
}

// verdict says that a wait is over, or else whether its write is certain to arrive.
type verdict struct {
	done, certain bool
	err           error
}

// holdsTypeOf reports whether obj is of the informer's type, as far as that is known.
func (p *identity) holdsTypeOf(obj metav1.Object) bool {
	return p.config.Example == nil || reflect.TypeOf(obj) == reflect.TypeOf(p.config.Example)
}

// CheckType refuses an object of another typed kind, whose write would never arrive.
func (i *Informer) CheckType(obj metav1.Object) error {
	typed := func(obj any) bool {
		switch obj.(type) {
		case runtime.Unstructured, *metav1.PartialObjectMetadata, *metav1.ObjectMeta:
			return false
		default:
			return true
		}
	}
	if !i.holdsTypeOf(obj) && typed(obj) && typed(i.config.Example) {
		return fmt.Errorf("the object is a %T, and the informer holds %T", obj, i.config.Example)
	}
	return nil
}

func (w *ownWrite) wait(ctx context.Context, check func(Lookup, *stream) verdict) error {
	defer run.Enter().Leave()
	key, since, began := cache.MetaObjectToName(w.obj).String(), listwatch.Now(), time.Now()
	first := w.driver.snapshot().desired.streamFor(w.obj.GetNamespace())
	for {
		changed, now := w.store.Changed(), w.driver.snapshot()
		if now.session == nil {
			return errNeverStarted
		}
		var served <-chan struct{}
		s, v := now.desired.streamFor(w.obj.GetNamespace()), verdict{certain: true}
		if run.IsClosed(now.desired.served) {
			found := w.Lookup(key)
			if w.driver.snapshot().desired != now.desired {
				continue // It may be about other streams than s.
			}
			if w.version = w.obj.GetResourceVersion(); s != nil && s.loop.Status().Fake {
				w.version = ""
			}
			v = check(found, s)
		} else {
			served = now.desired.served
		}
		switch {
		case v.done:
			return v.err
		case ctx.Err() != nil || now.session.Err() != nil:
			return because(whyNot(ctx, now.session.Run), problemsOf(streamsOf(s)))
		}

		// The write's version means nothing to another server.
		doubtful := !v.certain || (served == nil && first != nil && s != nil && s.key.Epoch != first.key.Epoch)
		if doubtful && !w.proved && (w.version == "" || time.Since(began) >= doubtAfter) {
			outcome, problems := now.session.runJobs(ctx, now.desired.superseded, "the freshness check of "+w.description,
				[]job{{s, func(ctx context.Context) error { return s.loop.WaitForFresh(ctx, since) }}})
			if outcome == jobFailed && ctx.Err() == nil && now.session.Err() == nil && !run.IsClosed(now.desired.superseded) {
				return problems
			}
			w.proved = outcome == jobsDone
			continue
		}
		select {
		case <-changed:
		case <-served:
		case <-now.desired.superseded:
		case <-time.After(lookAgainAfter):
		case <-now.session.Done():
		case <-ctx.Done():
		}
	}
}

func streamsOf(s *stream) []*stream {
	if s == nil {
		return nil
	}
	return []*stream{s}
}

// arrived reports whether the store is known to be as far on as the object's version.
func (w *ownWrite) arrived(found Lookup) bool {
	atLeast := func(have string) bool {
		return w.version != "" && (have == w.version || listwatch.Reached(have, w.version))
	}
	return w.proved || atLeast(found.Version) || (found.Stored && atLeast(found.Item.Stamp.Version))
}

// awaitsDeletion reports whether the write has removed the last finalizer, and the store still shows
// it. The server then deletes the object in place of storing it, and replies with the old version.
func (w *ownWrite) awaitsDeletion(found Lookup) bool {
	if w.proved || !found.Stored || found.Item.Stamp.Version != w.version || w.obj.GetDeletionTimestamp() == nil || len(w.obj.GetFinalizers()) > 0 {
		return false
	}
	stored, err := meta.Accessor(compact.Decoded(found.Item.Object))
	return err == nil && len(stored.GetFinalizers()) > 0
}

// outOfScope is the error of a wait for a write that the store will not show.
type outOfScope struct{ why error }

func (o outOfScope) Error() string   { return "it is out of the informer's scope: " + o.why.Error() }
func (o outOfScope) Unwrap() []error { return []error{ErrOutOfScope, o.why} }

// unserved returns why no stream brings the object's namespace, or nil.
func unserved(found Lookup) error {
	switch found.Unknown {
	case NamespaceNeverRead, NamespaceLeftOut:
		return outOfScope{errNeverRead}
	case NamespaceRefused, NotWatched:
		return outOfScope{found.Why}
	default:
		return nil
	}
}

// comes reports whether the write is certain to arrive as an event that can be recognised.
func (w *ownWrite) comes(s *stream, sure bool) bool {
	status := s.loop.Status()
	// A loop that polls may be asleep, and a proof wakes it.
	return sure && listwatch.Orderable(w.version) && !status.Condition.Excused && !status.HasNoWatch()
}

func (w *ownWrite) checkWrite(found Lookup, s *stream) verdict {
	if err := unserved(found); err != nil {
		return verdict{done: true, err: err}
	}
	sure, why := s.leavesOut(w.obj)
	arrived := w.arrived(found) && !w.awaitsDeletion(found)
	switch {
	case why != nil && (arrived || !found.Stored):
		return verdict{done: true, err: outOfScope{why}}
	case !arrived:
		return verdict{certain: w.comes(s, sure)}
	case !found.Stored || !listwatch.Reached(found.Item.Stamp.Version, w.version):
		return verdict{done: true, err: found.Bad}
	}
	return verdict{done: true}
}

func (w *ownWrite) checkDelete(found Lookup, s *stream) verdict {
	uid := w.obj.GetUID()
	stored := found.Stored && (uid == "" || found.Item.Stamp.UID == "" || uid == found.Item.Stamp.UID)
	if err := unserved(found); err != nil {
		if !stored {
			err = nil
		}
		return verdict{done: true, err: err}
	}
	if stored {
		metadata, err := meta.Accessor(compact.Decoded(found.Item.Object))
		return verdict{done: (err == nil && metadata.GetDeletionTimestamp() != nil) || (uid == "" && w.proved), certain: uid != "" && w.comes(s, true)}
	}
	// Its creation may still be on its way.
	sure, why := s.leavesOut(w.obj)
	return verdict{done: why != nil || w.arrived(found), certain: w.comes(s, sure)}
}
