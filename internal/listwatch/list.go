package listwatch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/consistencydetector"
)

const (
	pageSize = 500
	// stallAfter is how long a streamed list may bring no new object.
	stallAfter = 9 * time.Second
)

func streamedListOptions(notOlderThan string) metav1.ListOptions {
	return metav1.ListOptions{
		ResourceVersion:      notOlderThan,
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
		SendInitialEvents:    new(true),
		AllowWatchBookmarks:  true,
		TimeoutSeconds:       watchTimeout(),
	}
}

// listing waits for leave to list, and calls fill with an empty list.
func (a *attempt) listing(ctx context.Context, fill func(*staging) error) error {
	release, err := a.tuning().Lists.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()

	a.health.received.Store(0)
	a.health.edit(func(s *Status) { s.Listing = true })
	defer a.health.edit(func(s *Status) { s.Listing = false })
	list := a.mirror.beginList(a.latest || (a.options.Consistent && a.mirror.version() == ""), a.forWaiter)
	defer a.mirror.endList()
	return fill(list)
}

func (a *attempt) stage(list *staging, in arrival) {
	a.health.received.Add(1)
	switch {
	case in.reused:
	case in.flaw != nil && in.kind == watch.Deleted:
		list.remove(in.flaw.key)
	case in.flaw != nil:
		list.setAside(in.flaw)
	case in.kind == watch.Deleted:
		list.remove(in.item.Key)
	default:
		list.put(in.item, in.fingerprint)
	}
}

func (a *attempt) publish(ctx context.Context, list *staging) error {
	// Whoever learns of the list from the sink must find it in the status.
	return a.mirror.replace(ctx, list, a.health.listed)
}

func (a *attempt) streamList(ctx context.Context) outcome {
	var w *openWatch
	defer func() {
		if w != nil {
			w.close()
		}
	}()
	err := a.listing(ctx, func(list *staging) error {
		options := a.tweaked(streamedListOptions(list.notOlderThan))
		options.ResourceVersion = list.notOlderThan
		w = a.newWatch(ctx, options)
		if err := a.stageStream(ctx, w, list); err != nil {
			return err
		}
		a.checkConsistency(ctx, list)
		return a.publish(ctx, list)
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
func (a *attempt) stageStream(ctx context.Context, w *openWatch, list *staging) error {
	unanswered := time.AfterFunc(stallAfter, func() { w.cancel(errListUnanswered) })
	err := w.open()
	if unanswered.Stop(); err != nil {
		return err
	}
	stall := time.AfterFunc(stallAfter, func() { w.cancel(errListStalled) })
	defer stall.Stop()
	paced := &pacedStream{stream: w.stream, stall: stall}
	w.stream = paced
	defer func() { w.stream = paced.stream }()
	for {
		in, err := a.receive(ctx, w, list)
		switch {
		case err != nil:
			return err
		case in.endsList:
			list.version = in.item.Stamp.Version
			return nil
		case in.kind != watch.Bookmark:
			a.stage(list, in)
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
	if s.movedOn = s.movedOn || kind != watch.Added; !s.movedOn {
		s.stall.Stop()
	}
	return kind, p, err
}

// checkConsistency serves KUBE_WATCHLIST_INCONSISTENCY_DETECTOR.
func (a *attempt) checkConsistency(ctx context.Context, list *staging) {
	if !consistencydetector.IsDataConsistencyDetectionForWatchListEnabled() || len(list.flaws) > 0 {
		return
	}
	consistencydetector.CheckDataConsistency(ctx, a.options.Description, list.version,
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			whole := &metav1.List{}
			var err error
			whole.ListMeta, err = a.source.list(ctx, a.tweaked(options), func(p payload) error {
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
			for _, item := range list.finish() {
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
	err := a.listing(ctx, func(list *staging) error {
		if err := a.stagePages(ctx, list); err != nil {
			if classify(err) == missing {
				a.mirror.notServed(list, a.tuning().Optional)
			}
			return err
		}
		if !a.source.abilities().resumes {
			// A fake loses what is deleted before its watch opens, so nobody may learn of
			// the list, and act on it, until then.
			w = a.newWatch(ctx, a.watchOptions(list.version))
			refused = w.open()
		}
		return a.publish(ctx, list)
	})
	if err != nil {
		return outcome{step: pagedList, err: err, lasted: time.Since(began)}
	}
	a.lostConnection = false
	if w == nil {
		w = a.newWatch(ctx, a.watchOptions(a.mirror.resumePoint()))
		refused = w.open()
	}
	if refused != nil {
		o := w.outcome(watching, refused)
		o.afterList = true
		return o
	}
	return a.follow(ctx, w)
}

func (a *attempt) stagePages(ctx context.Context, list *staging) error {
	first := metav1.ListOptions{Limit: pageSize}
	if !list.mustBeLatest {
		// "0" lets any replica answer from its watch cache.
		first.ResourceVersion = cmp.Or(list.notOlderThan, "0")
	}
	if isVersion(first.ResourceVersion) && !a.pagesLists {
		// With a limit, the server would read exactly that version from etcd.
		first.Limit = 0
	}

	pages := 0
	version, err := eachPage(ctx, first, func(ctx context.Context, options metav1.ListOptions) (metav1.ListMeta, error) {
		pages++
		version, token := options.ResourceVersion, options.Continue
		options = a.tweaked(options)
		if version != "0" {
			options.ResourceVersion = version
		}
		if token != "" {
			options.Continue, options.ResourceVersionMatch = token, ""
		} else if pages > 1 {
			list.reset() // The pager starts over when a continuation expires.
		}
		return a.readPage(ctx, a.source.list, options, func(p payload) error { return a.stageListed(ctx, list, p) })
	})
	if err != nil {
		return err
	}
	list.version = version
	a.pagesLists = a.pagesLists || (first.ResourceVersion == "0" && pages > 1)
	return context.Cause(ctx)
}

func (a *attempt) stageListed(ctx context.Context, list *staging, p payload) (err error) {
	in := arrival{kind: watch.Added, fingerprint: p.Fingerprint()}
	if in.reused = list.reuse(in.fingerprint); !in.reused {
		var obj runtime.Object
		var metadata metav1.Object
		if obj, metadata, err = decodeWithMetadata(p); err == nil {
			in.item, err = a.prepare(obj, metadata)
		}
	}
	if in, err = a.admit(ctx, in, err); err == nil {
		a.stage(list, in)
	}
	return err
}

func decodeWithMetadata(p payload) (runtime.Object, metav1.Object, error) {
	obj, err := decode(p)
	if err != nil {
		return nil, nil, err
	}
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %T: %w", errBadObject, obj, err)
	}
	return obj, metadata, nil
}

// eachPage pages through a list and returns its version. The pager is shown no
// items, so it holds none.
func eachPage(ctx context.Context, first metav1.ListOptions, read func(context.Context, metav1.ListOptions) (metav1.ListMeta, error)) (string, error) {
	p := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		position, err := read(ctx, options)
		if err == nil && position.Continue != "" && position.Continue == options.Continue {
			err = errSamePage
		}
		return &metav1.List{ListMeta: position}, err
	})
	p.PageSize = first.Limit
	emptied, _, err := p.List(ctx, first)
	if err != nil {
		return "", err
	}
	return meta.NewAccessor().ResourceVersion(emptied)
}
