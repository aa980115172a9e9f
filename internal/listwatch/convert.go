package listwatch

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/source"
	"github.com/safeinformer/safeinformer/internal/wire"
)

// incoming is an event, or an item of a list, on its way to the sink.
type incoming struct {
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

// converter turns decoded objects into items: it prunes, selects, transforms and indexes them.
type converter struct {
	options    *Options
	expected   expectation
	tuner      *tuner
	quarantine *quarantine
	// mustPrune says that the objects of the run's source come with fields that are not kept.
	mustPrune bool
}

// decodeListed decodes an item of a page, unless the list can reuse the stored object.
func (c *converter) decodeListed(ctx context.Context, staged *staging, p source.Payload) (in incoming, err error) {
	in = incoming{kind: watch.Added, hash: p.Fingerprint()}
	if in.reused = staged.reuse(in.hash); !in.reused {
		in.object, in.metadata, err = decodeWithMetadata(p)
	}
	return c.admit(ctx, in, err)
}

// convert replaces the object with an item, unless that has been done.
func (c *converter) convert(ctx context.Context, in incoming) (incoming, error) {
	if in.object == nil {
		return in, nil
	}
	in, err := c.prepare(in)
	obj := in.object
	if in.object, in.metadata = nil, nil; obj != nil {
		in.item, err = c.transform(in.item, obj)
		// A deleted object needs no index. But one that was set aside has to leave as a bad one.
		if err == nil && c.options.Index != nil && (in.kind != watch.Deleted || c.quarantine.get(in.item.Key) != nil) {
			if in.item.Indexed, err = c.options.Index(in.item.Key, in.item.Object); err != nil {
				err = &badObjectError{in.item.Key, in.item.Stamp, err}
			}
		}
	}
	return c.admit(ctx, in, err)
}

// prepare does all that comes before the transform. It drops the object unless that is kept.
func (c *converter) prepare(in incoming) (incoming, error) {
	if c.mustPrune {
		in.object = c.options.Fields.Prune(in.object)
		in.metadata, _ = meta.Accessor(in.object) // It is of the same type as before.
	}
	in.item = Item{Key: cache.MetaObjectToName(in.metadata).String(), Stamp: StampOf(in.metadata)}
	kept, err := c.options.keeps(in.object)
	if err != nil {
		in.object = nil
		return in, &badObjectError{in.item.Key, in.item.Stamp, fmt.Errorf("select %s: %w", in.item.Key, err)}
	}
	in.rejected = kept && c.options.Filter != nil && !c.options.Filter(in.metadata)
	if in.skipped = !kept || in.rejected; in.skipped {
		in.object = nil
		return in, nil
	}
	if c.options.DropManagedFields {
		in.metadata.SetManagedFields(nil)
	}
	if c.options.Complete != nil {
		c.options.Complete(in.object)
	}
	return in, nil
}

// transform fills in the object of an item, and takes its key from what the transform returns.
func (c *converter) transform(item Item, obj runtime.Object) (_ Item, err error) {
	if item.Object = obj; c.options.Transform == nil {
		return item, nil
	}
	name := item.Key
	if item.Object, err = c.transformCopy(obj); err != nil {
		return Item{}, &badObjectError{name, item.Stamp, fmt.Errorf("transform %s: %w", name, err)}
	}
	if item.Key, err = cache.DeletionHandlingMetaNamespaceKeyFunc(item.Object); err != nil {
		return Item{}, &badObjectError{name, item.Stamp, fmt.Errorf("transform %s: the result is a %T: %w", name, item.Object, err)}
	}
	return item, nil
}

// transformCopy gives the transform an object that it may edit. What it leaves as it was is shared again.
func (c *converter) transformCopy(obj runtime.Object) (any, error) {
	if !c.options.ShareEqualParts {
		return c.options.Transform(obj)
	}
	copied := obj.DeepCopyObject()
	result, err := c.options.Transform(copied)
	if err == nil && SamePointer(copied, result) && reflect.TypeOf(copied) == reflect.TypeOf(obj) {
		wire.Reshare(copied, obj)
	}
	return result, err
}

// admit returns err, unless it is about an object that is to be set aside.
func (c *converter) admit(ctx context.Context, in incoming, err error) (incoming, error) {
	if err == nil || ctx.Err() != nil {
		return in, context.Cause(ctx)
	}
	bad, isBad := errors.AsType[*badObjectError](err)
	if !isBad || bad.key == "" || !c.tuner.get().SetAside {
		return in, err
	}
	if in.bad = bad; c.quarantine.get(bad.key) == nil && in.kind != watch.Deleted {
		utilruntime.HandleErrorWithContext(ctx, bad.err, "Setting an object aside", "type", c.options.Description, "key", bad.key)
	}
	return in, nil
}

// stage converts an item of a list, unless that has been done, and adds it.
func (c *converter) stage(ctx context.Context, staged *staging, in incoming) error {
	in, err := c.convert(ctx, in)
	switch {
	case err != nil, in.reused:
	case in.skipped:
		staged.skip(in.item)
		if in.rejected && in.kind != watch.Deleted {
			staged.list.Rejected[in.item.Key] = in.item.Stamp.UID
		}
	case in.bad != nil && in.kind == watch.Deleted:
		staged.remove(in.bad.key)
	case in.bad != nil:
		staged.setAside(in.bad)
	case in.kind == watch.Deleted:
		staged.remove(in.item.Key)
	default:
		staged.put(in.item, in.hash)
	}
	return err
}
