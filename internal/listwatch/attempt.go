package listwatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/wire"
)

// attempt is one step of a plan, and the watch that follows a successful list.
type attempt struct {
	*Loop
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
	if a.mirror.relistWanted() {
		return outcome{step: watching, err: errRelistWanted}
	}
	from, began := a.mirror.resumePoint(), time.Now()
	checkFailed := func(err error) outcome {
		return outcome{step: watching, err: err, checking: true, lasted: time.Since(began)}
	}
	unchecked := a.checkNotRestored(ctx, from)
	if unchecked != nil && !listRefused(unchecked) {
		return checkFailed(unchecked)
	}
	w := a.newWatch(ctx, a.watchOptions(from))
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
	if !a.lostConnection || !a.source.abilities().resumes || !orderable(from) {
		return nil
	}
	head, err := a.head(ctx, a.source)
	if err == nil && orderable(head) && !reached(head, from) {
		return fmt.Errorf("%w: it is at version %s, and had sent %s", errRestored, head, from)
	}
	return err
}

func (a *attempt) watchOptions(from string) metav1.ListOptions {
	options := a.tweaked(metav1.ListOptions{ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: watchTimeout()})
	options.ResourceVersion = from
	return options
}

// follow applies the changes that an open watch brings, until it ends.
func (a *attempt) follow(ctx context.Context, w *openWatch) outcome {
	a.lostConnection = false
	a.health.watchOpened(w.events > 0)
	a.notify(ctx)
	defer a.mirror.onRelistWanted(func() { w.cancel(errRelistWanted) })()

	w.began = time.Now()
	before := a.mirror.version()
	var err error
	for first := true; err == nil; first = false {
		if a.sendsBookmarks {
			w.expectMore()
		}
		if err = a.applyNext(ctx, w); err == nil && first {
			a.health.watchProven()
		}
	}
	a.mirror.endBurst(ctx)
	o := w.outcome(watching, err)
	// A fake's events have no versions, but it sends each only once.
	o.advanced = a.mirror.version() != before || (w.events > 0 && !a.source.abilities().resumes)
	a.sendsBookmarks = a.sendsBookmarks && !errors.Is(o.err, errSilent)
	a.health.watchClosed(!o.sound() && ctx.Err() == nil && classify(o.err) != interrupted)
	return o
}

func (a *attempt) applyNext(ctx context.Context, w *openWatch) error {
	in, err := a.receive(ctx, w, nil)
	switch {
	case err != nil:
		return err
	case in.kind == watch.Bookmark:
		a.sendsBookmarks = true
		return a.mirror.bookmark(ctx, in.item.Stamp.Version)
	case in.flaw != nil:
		return a.mirror.setAside(ctx, in.kind, in.flaw)
	default:
		return a.mirror.apply(ctx, Event{Type: in.kind, Item: in.item, More: w.stream.buffered()}, in.fingerprint)
	}
}

// arrival is an event, or an item of a list, that is ready for the sink.
type arrival struct {
	kind        watch.EventType
	item        Item
	fingerprint uint64
	// flaw is set, in place of item, for an object that is to be set aside.
	flaw *flaw
	// reused says that the list has taken the stored object, and there is no item.
	reused bool
	// endsList marks the bookmark that closes a streamed list.
	endsList bool
}

// receive returns the next change or bookmark, skipping events that are neither.
// list is the streamed list in progress, or nil.
func (a *attempt) receive(ctx context.Context, w *openWatch, list *staging) (arrival, error) {
	for ctx.Err() == nil {
		kind, p, err := w.stream.next()
		if err != nil {
			return arrival{}, err
		}
		if kind == watch.Error {
			return arrival{}, errorEvent(p)
		}
		a.health.heard()
		in := arrival{kind: kind, fingerprint: p.Fingerprint()}
		if in.reused = list != nil && kind == watch.Added && list.reuse(in.fingerprint); in.reused {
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
			a.mirror.endBurst(ctx)
			continue
		}
		w.events++
		if kind == watch.Bookmark {
			in.item.Stamp = stampOf(metadata)
			in.endsList = metadata.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
			return in, nil
		}
		in.item, err = a.prepare(obj, metadata)
		return a.admit(ctx, in, err)
	}
	return arrival{}, context.Cause(ctx)
}

// admit returns err, unless it is about an object that is to be set aside.
func (a *attempt) admit(ctx context.Context, in arrival, err error) (arrival, error) {
	if err == nil || ctx.Err() != nil {
		return in, context.Cause(ctx)
	}
	if in.flaw = a.tolerated(err); in.flaw == nil {
		return in, err
	}
	if known := a.mirror.aside.get(in.flaw.key); known == nil && in.kind != watch.Deleted {
		utilruntime.HandleErrorWithContext(ctx, in.flaw.err, "Setting an object aside", "type", a.options.Description, "key", in.flaw.key)
	}
	return in, nil
}

// errorEvent returns the error in an ERROR event. Unlike apierrors.FromObject, it
// never prints the object.
func errorEvent(p payload) error {
	obj, err := p.Decode()
	if err != nil {
		return errors.New("the watch sent an error that cannot be decoded")
	}
	if status, ok := errors.AsType[*apierrors.StatusError](apierrors.FromObject(obj)); ok {
		return status
	}
	return fmt.Errorf("the watch sent an error that is a %T, not a Status", obj)
}

// decode returns an object, or a flaw. That has no key if the object's name is
// unreadable too.
func decode(p payload) (runtime.Object, error) {
	obj, err := p.Decode()
	if err == nil {
		return obj, nil
	}
	f := &flaw{err: err}
	if bad, ok := errors.AsType[*wire.ObjectError](err); ok && bad.Name != "" {
		f.key, f.stamp = cache.NewObjectName(bad.Namespace, bad.Name).String(), Stamp{UID: bad.UID, Version: bad.ResourceVersion}
	}
	return nil, f
}
