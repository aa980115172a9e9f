package listwatch

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// arrival is an event, or an item of a list, on its way to the sink.
type arrival struct {
	kind watch.EventType
	hash uint64
	// object is set until it has been converted to item.
	object   runtime.Object
	metadata metav1.Object
	item     Item
	// bad is set, in place of item, for an object that is to be set aside.
	bad *badObjectError
	// skipped says that the loop does not keep the object. item has only its key and stamp.
	skipped bool
	// rejected says that it is the filter that has had it skipped.
	rejected bool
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
		} else {
			in.object, in.metadata = obj, metadata
		}
		return in, nil
	}
	return arrival{}, context.Cause(ctx)
}

// receiveListed is receive for an item of a page.
func (a *attempt) receiveListed(ctx context.Context, staged *staging, p payload) (in arrival, err error) {
	in = arrival{kind: watch.Added, hash: p.Fingerprint()}
	if in.reused = staged.reuse(in.hash); !in.reused {
		in.object, in.metadata, err = decodeWithMetadata(p)
	}
	return a.admit(ctx, in, err)
}

// convert asks whether the object is kept, and if so calls the program's transform and index functions.
func (a *attempt) convert(ctx context.Context, in arrival) (_ arrival, err error) {
	if in.object == nil {
		return in, nil
	}
	obj, metadata := in.object, in.metadata
	in.object, in.metadata = nil, nil
	if a.mustPrune() {
		obj = a.options.Fields.Prune(obj)
		metadata, _ = meta.Accessor(obj) // It is of the same type as before.
	}
	if kept, err := a.options.keeps(obj); err != nil || !kept {
		in.item = Item{Key: cache.MetaObjectToName(metadata).String(), Stamp: StampOf(metadata)}
		if err != nil {
			return a.admit(ctx, in, &badObjectError{in.item.Key, in.item.Stamp, fmt.Errorf("select %s: %w", in.item.Key, err)})
		}
		in.skipped = true
		return a.admit(ctx, in, nil)
	}
	if filter := a.options.Filter; filter != nil && !filter(metadata) {
		in.item, in.skipped, in.rejected = Item{Key: cache.MetaObjectToName(metadata).String(), Stamp: StampOf(metadata)}, true, true
		return a.admit(ctx, in, nil)
	}
	in.item, err = a.options.converter().item(obj, metadata)
	// A deleted object needs no index. But one that was set aside has to leave as a bad one.
	if err == nil && a.options.Index != nil && (in.kind != watch.Deleted || a.writer.quarantine.get(in.item.Key) != nil) {
		if in.item.Indexed, err = a.options.Index(in.item.Key, in.item.Object); err != nil {
			err = &badObjectError{in.item.Key, in.item.Stamp, err}
		}
	}
	return a.admit(ctx, in, err)
}

// mustPrune reports whether the source's objects come with fields that are not kept.
func (a *attempt) mustPrune() bool {
	_, pruned := a.source.(decodingSource)
	return !pruned && a.options.Fields != nil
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
