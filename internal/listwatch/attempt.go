package listwatch

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/coalesce"
	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// attempt carries out the steps of one run's plans. A successful list goes on to watch.
type attempt struct {
	src       source.Source
	requests  *requester
	converter *converter
	writer    *writer
	waiters   *waiters
	health    *health
	notifier  *notifier
	checker   *checker
	server    *serverTraits
	// consistent is [Options.Consistent].
	consistent bool

	// latest says that the server cannot serve the version that we have.
	latest bool
	// forWaiter says that the list replaces a working watch, only to prove the store fresh.
	forWaiter bool
	// refused says that the last attempt got a 403.
	refused bool
	// since is the moment after which a peer's request must have begun, for its result to be used.
	since coalesce.Moment
}

// serverTraits is what earlier attempts have learned about the server. Only Run changes it.
type serverTraits struct {
	stallsLists       bool // it leaves streamed lists unfinished
	pagesLists        bool // it has no watch cache, so even a list at a version is paged
	listsLackVersions bool // so the versions of its events are no resume points either
	replays           bool // it ignores the version of a watch
	cutsSlowPages     bool // it has ended a page that a slow transform held up
}

// resumes reports whether, for all that is known, a watch brings every change since its version.
func (s *serverTraits) resumes() bool { return !s.listsLackVersions && !s.replays }

func (a *attempt) run(ctx context.Context, s retry.Step) retry.Outcome {
	switch {
	case s == retry.StreamedList:
		return a.streamList(ctx)
	case s == retry.PagedList:
		return a.pageList(ctx)
	case s == retry.Ask:
		return a.ask(ctx)
	case a.waiters.listWanted():
		return retry.Outcome{Step: retry.Watch, Err: retry.ErrRelistWanted}
	case a.checker.restore.Err() != nil:
		return retry.Outcome{Step: retry.Watch, Err: context.Cause(a.checker.restore)}
	default:
		return a.watch(ctx, false)
	}
}

// ask finds out whether a list is worth making. An error that the policy excuses answers the
// waiters, as a list would.
func (a *attempt) ask(ctx context.Context) retry.Outcome {
	began, since, waiting := time.Now(), a.since, a.waiters.all()
	for _, w := range waiting {
		since = max(since, w.since)
	}
	var err error
	if a.refused {
		_, err = a.requests.listOne(ctx, a.src, anyVersion, true) // Rights differ, so no peer can tell.
	} else {
		_, err = a.requests.cachedVersion(ctx, a.src, since)
	}
	err = a.requests.explainNotFound(ctx, a.src, since, err)
	if a.requests.tuner.policy().Accepts(err) && a.writer.markAbsent(ctx) == nil {
		a.waiters.answer(waiting)
	}
	return retry.Outcome{Step: retry.Ask, Err: err, Lasted: time.Since(began)}
}

// newWatch returns a watch from a version, which has yet to be opened.
func (a *attempt) newWatch(ctx context.Context, from string) *openWatch {
	return newWatch(ctx, a.src, a.requests.watchOptions(from))
}

// watch opens a watch from the resume point, and follows it.
func (a *attempt) watch(ctx context.Context, afterList bool) retry.Outcome {
	w := a.newWatch(ctx, a.writer.resume.applied())
	defer w.close()
	w.resumed = !afterList
	endChecks := func() {}
	if a.src.Abilities().Resumes {
		endChecks = a.startChecks(ctx, w, afterList)
		defer endChecks()
	}
	defer w.endWith(a.checker.restore)()
	// Behind a proxy that holds the headers, this takes until the first event.
	stop := a.waiters.onListWanted(func() { w.cancel(retry.ErrRelistWanted) })
	err := w.open()
	stop()
	if err == nil {
		return a.follow(ctx, w)
	}
	o := w.outcome(retry.Watch, err)
	o.AfterList = afterList
	endChecks()
	a.health.watchClosed(o.CameToNothing())
	return o
}

// startChecks makes the requests that run beside a resumed watch, and never hold it up.
// The returned function ends the watch, and waits for them.
func (a *attempt) startChecks(ctx context.Context, w *openWatch, afterList bool) (end func()) {
	var running sync.WaitGroup
	requested := coalesce.Now()
	running.Go(func() {
		defer utilruntime.HandleCrashWithContext(w.ctx)
		select {
		case <-w.answered:
		case <-time.After(heldAfter):
			var err error
			if !afterList {
				_, err = a.requests.cachedVersion(w.ctx, a.src, requested)
			}
			if err == nil && w.presumeOpen() {
				a.health.watchPresumedOpen()
				a.notifier.ifChanged(ctx)
			}
		case <-w.ctx.Done():
		}
		select {
		case <-w.answered:
			a.checker.checkVersion(w.ctx, a.src)
			if err := a.checker.verify(w.ctx, a.src, a.server.pagesLists); err != nil {
				w.cancel(err)
			}
		case <-w.ctx.Done():
		}
	})
	return func() {
		w.cancel(nil)
		running.Wait()
	}
}

// follow applies the changes that an open watch brings, until it ends.
func (a *attempt) follow(ctx context.Context, w *openWatch) retry.Outcome {
	trial := a.health.watchOpened(w.events > 0)
	if trial > 0 {
		a.notifier.ifChangedAfter(trial)
	}
	a.notifier.attempted(ctx)
	defer a.waiters.onListWanted(func() { w.cancel(retry.ErrRelistWanted) })()

	w.began = time.Now()
	before := a.writer.resume.applied()
	var err error
	for err == nil {
		w.expectMore()
		if err = a.applyNext(ctx, w, before); err == nil && trial > 0 {
			trial = a.health.watchOpened(true)
			a.notifier.ifChanged(ctx)
		}
	}
	a.writer.endBurst(ctx)
	o := w.outcome(retry.Watch, err)
	// A fake's events have no versions, but it sends each only once.
	o.Advanced = a.writer.resume.applied() != before || (w.events > 0 && !a.src.Abilities().Resumes)
	a.health.watchClosed(o.CameToNothing() && ctx.Err() == nil)
	return o
}

// receive returns the next change or bookmark, skipping events that are neither.
// staged is the streamed list in progress, or nil.
func (a *attempt) receive(ctx context.Context, w *openWatch, staged *staging) (incoming, error) {
	for ctx.Err() == nil {
		kind, p, err := w.stream.Next()
		if err != nil {
			return incoming{}, err
		}
		if kind == watch.Error {
			return incoming{}, errorEvent(p)
		}
		a.health.heard()
		in := incoming{kind: kind, hash: a.converter.fingerprint(p)}
		if staged != nil && kind == watch.Added && staged.reuse(in.hash) {
			in.reused = true
			w.events++
			return in, nil
		}
		obj, err := decode(p)
		if err != nil {
			w.events++
			return a.converter.admit(ctx, in, err)
		}
		metadata, err := a.converter.expected.check(kind, obj)
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Skipping a watch event", "type", a.requests.description)
			a.writer.endBurst(ctx)
			continue
		}
		w.events++
		if kind == watch.Bookmark {
			in.item.Stamp = object.StampOf(metadata)
			in.endsList = metadata.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
		} else {
			in.object, in.metadata = obj, metadata
		}
		return in, nil
	}
	return incoming{}, context.Cause(ctx)
}

func (a *attempt) applyNext(ctx context.Context, w *openWatch, from string) error {
	in, err := a.receive(ctx, w, nil)
	if err == nil {
		in, err = a.converter.convert(ctx, in)
	}
	event := Event{Type: in.kind, Item: in.item, More: !a.converter.writeOnly && w.stream.Buffered()}
	switch {
	case err != nil:
		return err
	case in.kind == watch.Bookmark:
		w.heardBookmark()
		return a.writer.bookmark(ctx, in.item.Stamp.Version)
	case in.skipped:
		if in.rejected && a.converter.renames.Load() {
			event.Item.Key = a.writer.storedKey(event.Item)
		}
		return a.writer.skip(ctx, event, in.rejected)
	case in.bad != nil:
		return a.writer.setAside(ctx, in.kind, in.bad)
	case in.kind == watch.Deleted && a.converter.options.Filter != nil && !a.writer.knows(in.item.Key):
		return a.writer.skip(ctx, event, true) // Only its last state gets past the filter.
	case in.kind == watch.Added && a.isReplay(in.item, from):
		if a.server.replays = true; w.resumed {
			return retry.ErrNotResumed
		}
	case a.checker.interrupted && !a.converter.writeOnly:
		return a.checker.applyChecked(ctx, event, in.hash)
	}
	return a.writer.apply(ctx, event, in.hash)
}

// isReplay reports whether an add shows that the server ignored the version of a watch. Such
// a watch says nothing of what was deleted before it.
func (a *attempt) isReplay(item object.Record, from string) bool {
	version := item.Stamp.Version
	if version == "" || !isVersion(from) || !a.src.Abilities().Resumes || (version != from && Reached(version, from)) {
		return false
	}
	stored, found := a.writer.sink.Get(item.Key)
	return found && !stored.ByProgram
}
