package reflector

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

func (a *attempt) streamList(ctx context.Context) outcome {
	list := a.mirror.beginList(a.latest, a.forWaiter)
	defer a.mirror.endList()

	options := a.tweaked(streamedListOptions(list.notOlderThan))
	options.ResourceVersion = list.notOlderThan
	w := a.newWatch(ctx, options)
	defer w.close()

	if err := a.stageStream(ctx, w, list); err != nil {
		return w.outcome(streamedList, err)
	}
	a.checkConsistency(ctx, list)
	a.mirror.replace(list)
	return a.follow(ctx, w)
}

// stageStream opens w and reads it up to the bookmark that closes the list.
func (a *attempt) stageStream(ctx context.Context, w *openWatch, list *staging) error {
	stall := time.AfterFunc(stallAfter, func() { w.cancel(errListStalled) })
	defer stall.Stop()
	if err := w.open(); err != nil {
		return err
	}
	// A list is all adds. Anything else means that the server has moved on to
	// changes, which must not keep us waiting for a bookmark that was dropped.
	for onlyAdds := true; ; {
		if onlyAdds {
			stall.Reset(stallAfter)
		}
		event, metadata, err := a.receive(ctx, w)
		if err != nil {
			return err
		}
		if onlyAdds = onlyAdds && event.Type == watch.Added; onlyAdds {
			stall.Stop() // A slow transform is not the server's silence.
		}
		if event.Type == watch.Bookmark {
			if metadata.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" {
				list.version = metadata.GetResourceVersion()
				return context.Cause(ctx)
			}
			continue
		}
		item, err := a.prepare(event.Object, metadata)
		if err != nil {
			return err
		}
		if event.Type == watch.Deleted {
			list.remove(item.Key)
		} else {
			list.put(item)
		}
	}
}

// checkConsistency serves KUBE_WATCHLIST_INCONSISTENCY_DETECTOR.
func (a *attempt) checkConsistency(ctx context.Context, list *staging) {
	if !consistencydetector.IsDataConsistencyDetectionForWatchListEnabled() {
		return
	}
	consistencydetector.CheckDataConsistency(ctx, a.options.Description, list.version,
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return a.source.list(ctx, a.tweaked(options))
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
	list := a.mirror.beginList(a.latest, a.forWaiter)
	defer a.mirror.endList()

	if err := a.stagePages(ctx, list); err != nil {
		return outcome{step: pagedList, err: err, lasted: time.Since(began)}
	}
	w := a.newWatch(ctx, a.watchOptions(list.version))
	defer w.close()

	var err error
	if a.source.abilities().resumes {
		a.mirror.replace(list)
		err = w.open()
	} else if err = w.open(); ctx.Err() == nil {
		// A fake loses what is deleted before its watch opens, so nobody may learn of
		// the list, and act on it, until then.
		a.mirror.replace(list)
	}
	if err != nil {
		return w.outcome(watching, err)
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
	fetch := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		pages++
		version, token := options.ResourceVersion, options.Continue
		options = a.tweaked(options)
		if version != "0" {
			options.ResourceVersion = version
		}
		if token == "" {
			list.reset() // The pager starts over when a continuation expires.
		} else {
			options.Continue, options.ResourceVersionMatch = token, ""
		}
		return a.source.list(ctx, options)
	}
	version, err := eachListed(ctx, first, fetch, func(obj runtime.Object, metadata metav1.Object) error {
		item, err := a.prepare(obj, metadata)
		if err == nil {
			list.put(item)
		}
		return err
	})
	if err != nil {
		return err
	}
	list.version = version
	a.pagesLists = a.pagesLists || (first.ResourceVersion == "0" && pages > 1)
	return context.Cause(ctx)
}

// eachListed pages through a list and returns its version. Unlike the pager on
// its own, it holds one page at a time.
func eachListed(ctx context.Context, first metav1.ListOptions, fetch pager.ListPageFunc, visit func(runtime.Object, metav1.Object) error) (string, error) {
	p := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := fetch(ctx, options)
		if err != nil {
			return nil, err
		}
		if page == nil || isTable(page) {
			return nil, fmt.Errorf("the reply is a %T, not a list of objects", page)
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return nil, fmt.Errorf("the reply is a %T: %w", page, err)
		}
		// Each item gets its own allocation, so that none pins the whole page.
		err = meta.EachListItemWithAlloc(page, func(obj runtime.Object) error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			metadata, err := meta.Accessor(obj)
			if err != nil {
				return fmt.Errorf("%w: %T: %w", errBadObject, obj, err)
			}
			return visit(obj, metadata)
		})
		return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}, err
	})
	p.PageSize = first.Limit
	emptied, _, err := p.List(ctx, first)
	if err != nil {
		return "", err
	}
	return meta.NewAccessor().ResourceVersion(emptied)
}
