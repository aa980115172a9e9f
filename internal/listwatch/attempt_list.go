package listwatch

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/consistencydetector"
)

const (
	pageSize = 500
	// stallAfter is how long a streamed list may bring no new object.
	stallAfter = 9 * time.Second
)

// list waits for its turn under the cap on lists, has fill stage the collection, and
// gives that to the sink.
func (a *attempt) list(ctx context.Context, fill func(*staging) error) error {
	release, err := a.tuner.get().Lists.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()

	a.health.received.Store(0)
	a.health.edit(func(s *Status) { s.Listing = true })
	defer a.health.edit(func(s *Status) { s.Listing = false })
	staged, waiting := a.writer.beginList(a.latest || (a.options.Consistent && a.writer.resume.applied() == ""), &a.waiters)
	defer a.writer.endList()
	staged.trustContents = a.forWaiter

	err = fill(staged)
	answered := false
	switch {
	case err == nil:
		// Whoever learns of the list from the sink must find it in the status.
		err = a.writer.replace(ctx, staged, a.health.listed)
		answered = err == nil
	case staged.notFound && a.tuner.get().Optional:
		answered = a.writer.markAbsent(ctx) == nil
	}
	if answered {
		a.waiters.answer(waiting)
	}
	return err
}

func (a *attempt) stage(staged *staging, in arrival) {
	a.health.received.Add(1)
	switch {
	case in.reused:
	case in.bad != nil && in.kind == watch.Deleted:
		staged.remove(in.bad.key)
	case in.bad != nil:
		staged.setAside(in.bad)
	case in.kind == watch.Deleted:
		staged.remove(in.item.Key)
	default:
		staged.put(in.item, in.hash)
	}
}

func (a *attempt) streamList(ctx context.Context) outcome {
	var w *openWatch
	defer func() {
		if w != nil {
			w.close()
		}
	}()
	err := a.list(ctx, func(staged *staging) error {
		options := a.requests.tweaked(streamedListOptions(staged.notOlderThan))
		options.ResourceVersion = staged.notOlderThan
		w = newWatch(ctx, a.source, options)
		if err := a.stageStream(ctx, w, staged); err != nil {
			return err
		}
		a.checkConsistency(ctx, staged)
		return nil
	})
	switch {
	case err == nil:
		return a.follow(ctx, w)
	case w == nil:
		return outcome{step: streamedList, err: err}
	default:
		return w.outcome(streamedList, err)
	}
}

// stageStream opens w and reads it up to the bookmark that closes the list.
func (a *attempt) stageStream(ctx context.Context, w *openWatch, staged *staging) error {
	unanswered := time.AfterFunc(stallAfter, func() { w.cancel(errListUnanswered) })
	err := w.open()
	unanswered.Stop()
	if err != nil {
		return err
	}
	stall := time.AfterFunc(stallAfter, func() { w.cancel(errListStalled) })
	defer stall.Stop()
	paced := &pacedStream{stream: w.stream, stall: stall}
	w.stream = paced
	defer func() { w.stream = paced.stream }()
	for {
		in, err := a.receive(ctx, w, staged)
		switch {
		case err != nil:
			return err
		case in.endsList:
			staged.list.Version = in.item.Stamp.Version
			return nil
		case in.kind != watch.Bookmark:
			a.stage(staged, in)
		}
	}
}

// pacedStream runs the stall timer only while it waits for the server, since a
// slow transform is not the server's silence.
//
// A list is all adds. Anything else means that the server has moved on to
// changes, which must not keep us waiting for a bookmark that was dropped.
type pacedStream struct {
	stream
	stall   *time.Timer
	movedOn bool
}

func (s *pacedStream) next() (watch.EventType, payload, error) {
	if !s.movedOn {
		s.stall.Reset(stallAfter)
	}
	kind, p, err := s.stream.next()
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
	consistencydetector.CheckDataConsistency(ctx, a.options.Description, staged.list.Version,
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			whole := &metav1.List{}
			var err error
			whole.ListMeta, err = a.source.list(ctx, a.requests.tweaked(options), func(p payload) error {
				obj, err := p.Decode()
				if metadata, ok := obj.(metav1.Object); ok && a.options.DropManagedFields {
					metadata.SetManagedFields(nil)
				}
				whole.Items = append(whole.Items, runtime.RawExtension{Object: obj})
				return err
			})
			return whole, err
		},
		consistencydetector.TransformFunc(a.options.Transform), metav1.ListOptions{},
		func() (objects []any) {
			for _, item := range staged.list.Items() {
				objects = append(objects, item.Object)
			}
			return objects
		})
}

func (a *attempt) pageList(ctx context.Context) outcome {
	began := time.Now()
	var w *openWatch
	defer func() {
		if w != nil {
			w.close()
		}
	}()
	var refused error
	err := a.list(ctx, func(staged *staging) error {
		if err := a.stagePages(ctx, staged); err != nil {
			staged.notFound = classify(err) == missing
			return err
		}
		if !a.source.abilities().resumes {
			// A fake loses what is deleted before its watch opens, so nobody may learn of
			// the list, and act on it, until then.
			w = a.newWatch(ctx, staged.list.Version)
			refused = w.open()
		}
		return nil
	})
	if err != nil {
		return outcome{step: pagedList, err: err, lasted: time.Since(began)}
	}
	a.server.lostConnection = false
	if w == nil {
		w = a.newWatch(ctx, a.writer.resume.applied())
		refused = w.open()
	}
	if refused != nil {
		o := w.outcome(watching, refused)
		o.afterList = true
		return o
	}
	return a.follow(ctx, w)
}

func (a *attempt) stagePages(ctx context.Context, staged *staging) error {
	first := metav1.ListOptions{Limit: pageSize}
	if !staged.mustBeLatest {
		// "0" lets any replica answer from its watch cache.
		first.ResourceVersion = cmp.Or(staged.notOlderThan, "0")
	}
	if isVersion(first.ResourceVersion) && !a.server.pagesLists {
		// With a limit, the server would read exactly that version from etcd.
		first.Limit = 0
	}

	pages := 0
	version, err := eachPage(ctx, first, func(ctx context.Context, options metav1.ListOptions) (metav1.ListMeta, error) {
		pages++
		version, token := options.ResourceVersion, options.Continue
		options = a.requests.tweaked(options)
		if version != "0" {
			options.ResourceVersion = version
		}
		if token != "" {
			options.Continue, options.ResourceVersionMatch = token, ""
		} else if pages > 1 {
			staged.reset() // The pager starts over when a continuation expires.
		}
		return a.requests.readPage(ctx, a.source.list, options, func(p payload) error { return a.stageListed(ctx, staged, p) })
	})
	if err != nil {
		return err
	}
	staged.list.Version = version
	a.server.pagesLists = a.server.pagesLists || (first.ResourceVersion == "0" && pages > 1)
	return context.Cause(ctx)
}

func (a *attempt) stageListed(ctx context.Context, staged *staging, p payload) (err error) {
	in := arrival{kind: watch.Added, hash: p.Fingerprint()}
	in.reused = staged.reuse(in.hash)
	if !in.reused {
		var obj runtime.Object
		var metadata metav1.Object
		if obj, metadata, err = decodeWithMetadata(p); err == nil {
			in.item, err = a.options.converter().item(obj, metadata)
		}
	}
	if in, err = a.admit(ctx, in, err); err == nil {
		a.stage(staged, in)
	}
	return err
}
