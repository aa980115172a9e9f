package listwatch

import (
	"context"
	"errors"
	"time"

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
	// refused: the last attempt got a 403.
	refused bool
	// since: what a peer has found out after that moment is news to this loop.
	since Moment
}

func (a *attempt) run(ctx context.Context, s step) outcome {
	switch {
	case s == streamedList:
		return a.streamList(ctx)
	case s == pagedList:
		return a.pageList(ctx)
	case s == asking:
		return a.ask(ctx)
	case a.waiters.listWanted():
		return outcome{step: watching, err: errRelistWanted}
	case a.server.history.Err() != nil:
		return outcome{step: watching, err: context.Cause(a.server.history)}
	default:
		return a.watch(ctx, false)
	}
}

// ask finds out whether a list is worth making. An error that the tuning accepts is as good
// an answer to the waiters as that of a list.
func (a *attempt) ask(ctx context.Context) outcome {
	began, since, waiting := time.Now(), a.since, a.waiters.all()
	for _, w := range waiting {
		since = max(since, w.since)
	}
	var err error
	if a.refused {
		_, err = a.requests.listOne(ctx, a.source, anyVersion, true) // Rights differ, so no peer can tell.
	} else {
		_, err = a.requests.cachedVersion(ctx, a.source, since)
	}
	err = a.requests.explainNotFound(ctx, a.source, since, err)
	if a.tuner.get().accepts(err) && a.writer.markAbsent(ctx) == nil {
		a.waiters.answer(waiting)
	}
	return outcome{step: asking, err: err, lasted: time.Since(began)}
}

// newWatch returns a watch from a version, which has yet to be opened.
func (a *attempt) newWatch(ctx context.Context, from string) *openWatch {
	return newWatch(ctx, a.source, a.requests.watchOptions(from))
}

// watch opens a watch from the resume point, and follows it.
func (a *attempt) watch(ctx context.Context, afterList bool) outcome {
	w := a.newWatch(ctx, a.writer.resume.applied())
	defer w.close()
	w.resumed = !afterList
	endChecks := func() {}
	if a.source.abilities().resumes {
		endChecks = a.startChecks(w, afterList)
		defer endChecks()
	}
	defer w.endWith(a.server.history)()
	// Behind a proxy that holds the headers, this takes until the first event.
	stop := a.waiters.onListWanted(func() { w.cancel(errRelistWanted) })
	err := w.open()
	stop()
	if err == nil {
		return a.follow(ctx, w)
	}
	o := w.outcome(watching, err)
	o.afterList = afterList
	endChecks()
	a.health.watchClosed(!o.sound() && classify(o.err) != interrupted)
	return o
}

// follow applies the changes that an open watch brings, until it ends.
func (a *attempt) follow(ctx context.Context, w *openWatch) outcome {
	a.health.watchOpened(w.events > 0)
	a.notify(ctx)
	defer a.waiters.onListWanted(func() { w.cancel(errRelistWanted) })()

	w.began = time.Now()
	before := a.writer.resume.applied()
	var err error
	for first := true; err == nil; first = false {
		w.expectMore()
		if err = a.applyNext(ctx, w, before); err == nil && first {
			a.health.watchProven()
		}
	}
	a.writer.endBurst(ctx)
	o := w.outcome(watching, err)
	// A fake's events have no versions, but it sends each only once.
	o.advanced = a.writer.resume.applied() != before || (w.events > 0 && !a.source.abilities().resumes)
	a.health.watchClosed(!o.sound() && ctx.Err() == nil && classify(o.err) != interrupted)
	return o
}

func (a *attempt) applyNext(ctx context.Context, w *openWatch, from string) error {
	in, err := a.receive(ctx, w, nil)
	if err == nil {
		in, err = a.convert(ctx, in)
	}
	switch {
	case err != nil:
		return err
	case in.kind == watch.Bookmark:
		w.heardBookmark()
		return a.writer.bookmark(ctx, in.item.Stamp.Version)
	case in.skipped:
		return a.writer.skip(ctx, Event{Type: in.kind, Item: in.item, More: w.stream.buffered()}, in.rejected)
	case in.bad != nil:
		return a.writer.setAside(ctx, in.kind, in.bad)
	case in.kind == watch.Deleted && a.options.Filter != nil && !a.writer.knows(in.item.Key):
		// Only its last state gets past the filter.
		return a.writer.skip(ctx, Event{Type: in.kind, Item: in.item, More: w.stream.buffered()}, true)
	case in.kind == watch.Added && a.isReplay(in.item, from):
		a.server.replays = true
		if w.resumed {
			return errNotResumed
		}
	case a.server.interrupted:
		if err := a.checkEvent(in.kind, in.item); err != nil {
			return err
		}
	}
	return a.writer.apply(ctx, Event{Type: in.kind, Item: in.item, More: w.stream.buffered()}, in.hash)
}

var errNotResumed = errors.New("the server began the watch with what exists, and not from the version")

// isReplay reports whether an add shows that the server ignored the version of a watch. Such
// a watch says nothing of what was deleted before it.
func (a *attempt) isReplay(item Item, from string) bool {
	version := item.Stamp.Version
	if version == "" || !isVersion(from) || !a.source.abilities().resumes || (version != from && Reached(version, from)) {
		return false
	}
	stored, found := a.writer.sink.Get(item.Key)
	return found && !stored.ByProgram
}
