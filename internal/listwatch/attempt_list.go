package listwatch

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/consistencydetector"

	"github.com/safeinformer/safeinformer/internal/coalesce"
	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

const (
	pageSize = 500
	// stallAfter is how long a streamed list may bring no new object.
	stallAfter = 9 * time.Second
)

// list waits for its turn under the cap on lists, has fill stage the collection, and
// gives that to the sink.
func (a *attempt) list(ctx context.Context, fill func(*staging) error) error {
	release, err := a.requests.tuner.get().Lists.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()

	if table := a.converter.options.Table; a.converter.writeOnly {
		// Shared strings shrink a list, which is held whole. After it, such a store may keep none of them.
		table.SetOff(false)
		defer table.SetOff(true)
	}
	a.health.received.Store(0)
	a.health.listing.Store(true)
	defer a.health.listing.Store(false)
	staged, waiting := a.writer.beginList(a.latest || (a.consistent && a.writer.resume.applied() == ""), a.waiters)
	defer a.writer.endList()
	staged.trustContents = a.forWaiter
	staged.isProof = a.waiters.listWanted() && a.health.snapshot().Lists > 0
	restore := a.requests.peers.restore.next()

	err = fill(staged)
	answered := false
	switch {
	case err == nil:
		version := staged.list.Version
		if staged.mustBeLatest && a.src.Abilities().Resumes && a.server.resumes() && a.checker.showsRestore(version) {
			restore = a.requests.peers.restore.next()
		}
		// Whoever learns of the list from the sink must find it in the status.
		err = a.writer.replace(ctx, staged, func() { a.health.listed(restore) })
		if answered = err == nil; answered {
			a.server.listsLackVersions = !isVersion(version)
			a.checker.noteList(restore)
			a.notifier.ifChanged(ctx)
		}
	case a.requests.tuner.policy().Accepts(staged.listErr):
		answered = a.writer.markAbsent(ctx) == nil
	}
	if answered {
		a.waiters.answer(waiting)
	}
	return err
}

func (a *attempt) streamList(ctx context.Context) retry.Outcome {
	var w *openWatch
	defer func() {
		if w != nil {
			w.close()
		}
	}()
	err := a.list(ctx, func(staged *staging) error {
		options := a.requests.tweaked(streamedListOptions(staged.notOlderThan))
		options.ResourceVersion = staged.notOlderThan
		listed := func(string) {}
		if a.writer.resume.applied() == "" && !a.latest && len(a.waiters.all()) == 0 {
			options.ResourceVersion, listed = a.converter.options.Recent.begin()
		}
		w = newWatch(ctx, a.src, options)
		if err := a.stageStream(ctx, w, staged); err != nil {
			return err
		}
		listed(staged.list.Version)
		a.health.streamed.Store(true)
		a.checkConsistency(ctx, staged)
		return nil
	})
	switch {
	case err == nil:
		defer w.endWith(a.checker.restore)()
		return a.follow(ctx, w)
	case w == nil:
		return retry.Outcome{Step: retry.StreamedList, Err: err}
	default:
		return w.outcome(retry.StreamedList, err)
	}
}

// stageStream opens w and reads it up to the bookmark that closes the list.
func (a *attempt) stageStream(ctx context.Context, w *openWatch, staged *staging) error {
	unanswered := time.AfterFunc(stallAfter, func() { w.cancel(retry.ErrListUnanswered) })
	err := w.open()
	unanswered.Stop()
	if err != nil {
		return err
	}
	stall := time.AfterFunc(stallAfter, func() { w.cancel(retry.ErrListStalled) })
	defer stall.Stop()
	paced := &pacedStream{Stream: w.stream, stall: stall}
	w.stream = paced
	a.converter.streaming = true
	defer func() { w.stream, a.converter.streaming = paced.Stream, false }()
	for {
		in, err := a.receive(ctx, w, staged)
		if err == nil && in.kind != watch.Bookmark {
			a.health.received.Add(1)
			err = a.converter.stage(ctx, staged, in)
		}
		if err != nil {
			return err
		}
		if in.endsList {
			staged.list.Version = in.item.Stamp.Version
			return nil
		}
	}
}

// pacedStream runs the stall timer only while it waits for the server, since a
// slow transform is not the server's silence.
//
// A list is all adds. Anything else means that the server has moved on to
// changes, which must not keep us waiting for a bookmark that was dropped.
type pacedStream struct {
	source.Stream
	stall   *time.Timer
	movedOn bool
}

func (s *pacedStream) Next() (watch.EventType, source.Payload, error) {
	if !s.movedOn {
		s.stall.Reset(stallAfter)
	}
	kind, p, err := s.Stream.Next()
	s.movedOn = s.movedOn || kind != watch.Added
	if !s.movedOn {
		s.stall.Stop()
	}
	return kind, p, err
}

// checkConsistency serves KUBE_WATCHLIST_INCONSISTENCY_DETECTOR.
func (a *attempt) checkConsistency(ctx context.Context, staged *staging) {
	if !consistencydetector.IsDataConsistencyDetectionForWatchListEnabled() || len(staged.bad) > 0 {
		return
	}
	var transform consistencydetector.TransformFunc
	if a.converter.options.Transform != nil {
		transform = a.converter.options.TransformCopy
	}
	consistencydetector.CheckDataConsistency(ctx, a.requests.description, staged.list.Version,
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			whole := &metav1.List{}
			var err error
			whole.ListMeta, err = a.src.List(ctx, a.requests.tweaked(options), func(p source.Payload) error {
				obj, metadata, err := decodeWithMetadata(p)
				if err != nil {
					return err
				}
				prepared, _, err := a.converter.options.Prepare(obj, metadata, a.converter.decodesItself)
				if kept, ok := prepared.Object.(runtime.Object); ok {
					whole.Items = append(whole.Items, runtime.RawExtension{Object: kept})
				}
				return err
			})
			return whole, err
		},
		transform, metav1.ListOptions{},
		func() (objects []any) {
			for _, item := range staged.list.Items() {
				objects = append(objects, compact.Decoded(item.Object))
			}
			return objects
		})
}

func (a *attempt) pageList(ctx context.Context) retry.Outcome {
	began := time.Now()
	var w *openWatch
	defer func() {
		if w != nil {
			w.close()
		}
	}()
	var refused error
	err := a.list(ctx, func(staged *staging) error {
		since := coalesce.Now()
		if err := a.requests.explainNotFound(ctx, a.src, since, a.stagePages(ctx, staged)); err != nil {
			staged.listErr = err
			return err
		}
		if !a.src.Abilities().Resumes {
			// A fake loses what is deleted before its watch opens, so nobody may learn of
			// the list, and act on it, until then.
			w = a.newWatch(ctx, staged.list.Version)
			refused = w.open()
		}
		return nil
	})
	switch {
	case err != nil:
		return retry.Outcome{Step: retry.PagedList, Err: err, Lasted: time.Since(began)}
	case w == nil:
		return a.watch(ctx, true)
	case refused != nil:
		o := w.outcome(retry.Watch, refused)
		o.AfterList = true
		return o
	default:
		return a.follow(ctx, w)
	}
}

// firstPage returns the options that begin a paged list, before the tweak.
func (a *attempt) firstPage(staged *staging) metav1.ListOptions {
	first := metav1.ListOptions{Limit: pageSize}
	if !staged.mustBeLatest {
		// "0" lets any replica answer from its watch cache.
		first.ResourceVersion = cmp.Or(staged.notOlderThan, "0")
	}
	switch {
	case !isVersion(first.ResourceVersion):
	case a.requests.tweak != nil && a.requests.tweaked(first).ResourceVersion == "":
		first.ResourceVersion = "" // That is how a program asks for pages.
	case !a.server.pagesLists:
		first.Limit = 0 // With a limit, the server would read exactly that version from etcd.
	}
	return first
}

func (a *attempt) stagePages(ctx context.Context, staged *staging) error {
	read := a.requests.readPage
	if staged.isProof {
		read = a.requests.readExtraPage
	}
	staged.keepsEqualKeys = a.converter.writeOnly
	first, pages := a.firstPage(staged), 0
	version, err := eachPage(ctx, first, func(ctx context.Context, options metav1.ListOptions) (metav1.ListMeta, int, error) {
		pages++
		version, token := options.ResourceVersion, options.Continue
		options = a.requests.tweaked(options)
		if version != "0" {
			options.ResourceVersion = version
		}
		if token != "" {
			options.Continue, options.ResourceVersionMatch = token, ""
		} else if pages > 1 {
			// The pager starts over when a continuation expires, and takes one reply for the whole list.
			staged.reset()
			options.Limit = 0
		}
		page := newPageBuffer(a.converter, staged, a.src.Abilities().Timeout, a.server.cutsSlowPages)
		position, err := read(ctx, a.src.List, options, func(p source.Payload) error {
			in, err := a.converter.decodeListed(ctx, staged, p)
			if err != nil {
				return err
			}
			a.health.received.Add(1)
			return page.take(ctx, in)
		})
		if err == nil {
			err = page.finish(ctx)
		} else if page.mayHaveCaused(err) {
			a.server.cutsSlowPages = true
		}
		return position, staged.seen(), err
	})
	if err != nil {
		return err
	}
	staged.list.Version = version
	a.server.pagesLists = a.server.pagesLists || (first.ResourceVersion == "0" && pages > 1)
	return context.Cause(ctx)
}
