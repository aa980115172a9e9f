package listwatch

import (
	"context"
	"errors"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/source"
)

// incoming is an event, or an item of a list, on its way to the sink.
type incoming struct {
	kind watch.EventType
	hash uint64
	// object is set until it has been converted to item.
	object   runtime.Object
	metadata metav1.Object
	item     object.Record
	// toEncode says that item has been through all of the pipeline but its last step.
	toEncode bool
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

// converter passes decoded objects through the pipeline, and sets bad ones aside if the tuning says so.
type converter struct {
	options    *Options
	expected   expectation
	tuner      *tuner
	quarantine *quarantine
	// decodesItself says that the objects of the run's source come from our decoder.
	decodesItself bool
	// writeOnly says that the sink cannot be read, and streaming that a streamed list is on its way in.
	writeOnly, streaming bool
	// renames says that the transform has given some object another key.
	renames atomic.Bool
}

// fingerprint returns 0 if no relist could reuse the object.
func (c *converter) fingerprint(p source.Payload) uint64 {
	if c.writeOnly {
		return 0
	}
	return p.Fingerprint()
}

// decodeListed decodes an item of a page, unless the list can reuse the stored object.
func (c *converter) decodeListed(ctx context.Context, staged *staging, p source.Payload) (in incoming, err error) {
	in = incoming{kind: watch.Added, hash: c.fingerprint(p)}
	if in.reused = staged.reuse(in.hash); !in.reused {
		in.object, in.metadata, err = decodeWithMetadata(p)
	}
	return c.admit(ctx, in, err)
}

// convert replaces the object with an item, unless that has been done.
func (c *converter) convert(ctx context.Context, in incoming) (incoming, error) {
	in, err := c.callProgram(ctx, in)
	if err == nil && in.toEncode {
		in.item, in.toEncode = c.options.Encode(in.item), false
	}
	return in, err
}

// callProgram is the part of convert that calls the program's functions. It leaves the item decoded.
func (c *converter) callProgram(ctx context.Context, in incoming) (incoming, error) {
	if in.object == nil {
		return in, nil
	}
	if check := c.options.Check; check != nil {
		if err := check(ctx, in.metadata); err != nil {
			return in, err
		}
	}
	item, verdict, err := c.options.Prepare(in.object, in.metadata, c.decodesItself)
	if sentKey := item.Key; item.Object != nil {
		// A deleted object needs no index. But one that was set aside has to leave as a bad one.
		item, err = c.options.Finish(item, func(key string) bool { return in.kind != watch.Deleted || c.quarantine.get(key) != nil })
		if item.Key != sentKey {
			c.renames.Store(true)
		}
	}
	if in.object, in.metadata = nil, nil; err != nil {
		return c.admit(ctx, in, &badObjectError{item.Key, item.Stamp, err})
	}
	in.item, in.skipped, in.rejected = item, verdict != object.Kept, verdict == object.Rejected
	in.toEncode = item.Object != nil
	return c.admit(ctx, in, nil)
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
		if in.kind == watch.Deleted {
			delete(staged.list.Rejected, in.item.Key)
		} else if in.rejected {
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
