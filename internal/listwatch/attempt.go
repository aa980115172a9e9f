package listwatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// attempt is one step of a plan, and the watch that follows a successful list.
type attempt struct {
	*parts
	source Source
	// latest: the server cannot serve the version that we have.
	latest bool
	// forWaiter: the list replaces a working watch, only to prove the store fresh.
	forWaiter bool
}

func (a *attempt) run(ctx context.Context, s step) outcome {
	switch s {
	case streamedList:
		return a.streamList(ctx)
	case pagedList:
		return a.pageList(ctx)
	default:
		return a.resume(ctx)
	}
}

func (a *attempt) resume(ctx context.Context) outcome {
	if a.waiters.listWanted() {
		return outcome{step: watching, err: errRelistWanted}
	}
	from, began := a.writer.resume.applied(), time.Now()
	checkFailed := func(err error) outcome {
		return outcome{step: watching, err: err, checking: true, lasted: time.Since(began)}
	}
	unchecked := a.checkNotRestored(ctx, from)
	if unchecked != nil && !listRefused(unchecked) {
		return checkFailed(unchecked)
	}
	w := a.newWatch(ctx, from)
	defer w.close()
	if err := w.open(); err != nil {
		return w.outcome(watching, err)
	}
	if unchecked != nil {
		// A server that is starting refuses everything, and this one may just have finished.
		if err := a.checkNotRestored(ctx, from); err != nil && !listRefused(err) {
			return checkFailed(err)
		}
	}
	return a.follow(ctx, w)
}

// listRefused reports whether we may not list. We may still be allowed to watch.
func listRefused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

// checkNotRestored makes sure, after a lost connection, that the server is not
// behind us. It would accept a watch from its future, and say nothing.
func (a *attempt) checkNotRestored(ctx context.Context, from string) error {
	if !a.server.lostConnection || !a.source.abilities().resumes || !Orderable(from) {
		return nil
	}
	head, err := a.requests.head(ctx, a.source)
	if err == nil && Orderable(head) && !Reached(head, from) {
		return fmt.Errorf("%w: it is at version %s, and had sent %s", errRestored, head, from)
	}
	return err
}

// newWatch returns a watch from a version, which has yet to be opened.
func (a *attempt) newWatch(ctx context.Context, from string) *openWatch {
	return newWatch(ctx, a.source, a.requests.watchOptions(from))
}

// follow applies the changes that an open watch brings, until it ends.
func (a *attempt) follow(ctx context.Context, w *openWatch) outcome {
	a.server.lostConnection = false
	a.health.watchOpened(w.events > 0)
	a.notify(ctx)
	defer a.waiters.onListWanted(func() { w.cancel(errRelistWanted) })()

	w.began = time.Now()
	before := a.writer.resume.applied()
	var err error
	for first := true; err == nil; first = false {
		if a.server.sendsBookmarks {
			w.expectMore()
		}
		if err = a.applyNext(ctx, w); err == nil && first {
			a.health.watchProven()
		}
	}
	a.writer.endBurst(ctx)
	o := w.outcome(watching, err)
	// A fake's events have no versions, but it sends each only once.
	o.advanced = a.writer.resume.applied() != before || (w.events > 0 && !a.source.abilities().resumes)
	a.server.sendsBookmarks = a.server.sendsBookmarks && !errors.Is(o.err, errSilent)
	a.health.watchClosed(!o.sound() && ctx.Err() == nil && classify(o.err) != interrupted)
	return o
}

func (a *attempt) applyNext(ctx context.Context, w *openWatch) error {
	in, err := a.receive(ctx, w, nil)
	switch {
	case err != nil:
		return err
	case in.kind == watch.Bookmark:
		a.server.sendsBookmarks = true
		return a.writer.bookmark(ctx, in.item.Stamp.Version)
	case in.bad != nil:
		return a.writer.setAside(ctx, in.kind, in.bad)
	default:
		return a.writer.apply(ctx, Event{Type: in.kind, Item: in.item, More: w.stream.buffered()}, in.hash)
	}
}

// arrival is an event, or an item of a list, that is ready for the sink.
type arrival struct {
	kind watch.EventType
	item Item
	hash uint64
	// bad is set, in place of item, for an object that is to be set aside.
	bad *badObjectError
	// reused says that the list has taken the stored object, and there is no item.
	reused bool
	// endsList marks the bookmark that closes a streamed list.
	endsList bool
}

// receive returns the next change or bookmark, skipping events that are neither.
// staged is the streamed list in progress, or nil.
func (a *attempt) receive(ctx context.Context, w *openWatch, staged *staging) (arrival, error) {
	for ctx.Err() == nil {
		kind, p, err := w.stream.next()
		if err != nil {
			return arrival{}, err
		}
		if kind == watch.Error {
			return arrival{}, errorEvent(p)
		}
		a.health.heard()
		in := arrival{kind: kind, hash: p.Fingerprint()}
		if staged != nil && kind == watch.Added && staged.reuse(in.hash) {
			in.reused = true
			w.events++
			return in, nil
		}
		obj, err := decode(p)
		if err != nil {
			w.events++
			return a.admit(ctx, in, err)
		}
		metadata, err := a.expected.check(kind, obj)
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Skipping a watch event", "type", a.options.Description)
			a.writer.endBurst(ctx)
			continue
		}
		w.events++
		if kind == watch.Bookmark {
			in.item.Stamp = StampOf(metadata)
			in.endsList = metadata.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
			return in, nil
		}
		in.item, err = a.options.converter().item(obj, metadata)
		return a.admit(ctx, in, err)
	}
	return arrival{}, context.Cause(ctx)
}

// admit returns err, unless it is about an object that is to be set aside.
func (a *attempt) admit(ctx context.Context, in arrival, err error) (arrival, error) {
	if err == nil || ctx.Err() != nil {
		return in, context.Cause(ctx)
	}
	bad, isBad := errors.AsType[*badObjectError](err)
	if !isBad || bad.key == "" || !a.tuner.get().SetAside {
		return in, err
	}
	in.bad = bad
	if known := a.writer.quarantine.get(in.bad.key); known == nil && in.kind != watch.Deleted {
		utilruntime.HandleErrorWithContext(ctx, in.bad.err, "Setting an object aside", "type", a.options.Description, "key", in.bad.key)
	}
	return in, nil
}
