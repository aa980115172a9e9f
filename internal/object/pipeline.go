package object

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/wire"
)

// Pipeline is what is done to each object before it is stored, in the order of its fields. All are optional.
type Pipeline struct {
	// Fields leaves out all others.
	Fields *wire.Fields
	// Keep says which objects are in the shard. It may be given only an object's metadata.
	Keep func(runtime.Object) (bool, error)
	// Filter is Keep for a function that needs whole objects.
	Filter func(metav1.Object) bool
	// DropManagedFields clears metadata.managedFields.
	DropManagedFields bool
	// Complete edits each object's own struct.
	Complete func(runtime.Object)
	// ShareEqualParts says that objects may share maps, slices and pointers, so Transform gets a copy.
	ShareEqualParts bool
	// Transform turns each object into what is stored.
	Transform cache.TransformFunc
	// Index gives an object's values for the store's indexes.
	Index func(key string, obj any) ([]IndexValues, error)
	// Encoder encodes the objects that gain by it, unless they are to share parts.
	Encoder *compact.Encoder
}

// Verdict says whether an object is to be stored.
type Verdict int

// The verdicts. OtherShard is Keep's, and Rejected is Filter's.
const (
	Kept Verdict = iota
	OtherShard
	Rejected
)

// InShard applies Keep to anything that has metadata.
func (p *Pipeline) InShard(obj any) (bool, error) {
	if p.Keep == nil {
		return true, nil
	}
	if whole, ok := obj.(runtime.Object); ok {
		return p.Keep(whole)
	}
	metadata, err := meta.Accessor(obj)
	if err != nil {
		return false, err
	}
	return p.Keep(meta.AsPartialObjectMetadata(metadata))
}

// Select prunes an object, unless that has been done, and says whether the result is kept. It does not edit obj.
func (p *Pipeline) Select(obj runtime.Object, pruned bool) (runtime.Object, Verdict, error) {
	if !pruned {
		obj = p.Fields.Prune(obj)
	}
	if kept, err := p.InShard(obj); err != nil || !kept {
		return obj, OtherShard, err
	}
	if p.Filter == nil {
		return obj, Kept, nil
	}
	metadata, err := meta.Accessor(obj)
	if err != nil || !p.Filter(metadata) {
		return obj, Rejected, err
	}
	return obj, Kept, nil
}

// Prepare does all that comes before the transform, to an object that has metadata. The
// record has the key and the stamp in any case, and the object if that is kept. ours says that our
// decoder made it, which prunes as it reads, and gives the object to nobody else.
func (p *Pipeline) Prepare(obj runtime.Object, metadata metav1.Object, ours bool) (Record, Verdict, error) {
	record := Record{Key: cache.MetaObjectToName(metadata).String(), Stamp: StampOf(metadata)}
	obj, verdict, err := p.Select(obj, ours)
	if err != nil {
		return record, verdict, fmt.Errorf("select %s: %w", record.Key, err)
	}
	if verdict != Kept {
		return record, verdict, nil
	}
	if name := metadata.GetName(); ours && p.Transform == nil && name != "" {
		// The name is then held once, which makes up for the store's copy of the stamp.
		metadata.SetName(record.Key[len(record.Key)-len(name):])
	}
	if p.DropManagedFields {
		metadata, _ = meta.Accessor(obj) // Pruning keeps the type.
		metadata.SetManagedFields(nil)
	}
	if p.Complete != nil {
		p.Complete(obj)
	}
	record.Object = obj
	return record, Kept, nil
}

// Finish transforms a prepared record, takes its key from the result, and indexes it if that key needs it.
// On an error, the record has the key and the stamp to blame.
func (p *Pipeline) Finish(record Record, needsIndex func(key string) bool) (_ Record, err error) {
	if p.Transform != nil {
		if record.Object, err = p.TransformCopy(record.Object); err != nil {
			return record, fmt.Errorf("transform %s: %w", record.Key, err)
		}
		key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(record.Object)
		if err != nil {
			return record, fmt.Errorf("transform %s: the result is a %T: %w", record.Key, record.Object, err)
		}
		record.Key = key
	}
	if p.Index != nil && needsIndex(record.Key) {
		if record.Indexed, err = p.Index(record.Key, record.Object); err != nil {
			return record, err
		}
	}
	return record, nil
}

var errShared = errors.New("ShareEqualParts is on, and only decoded objects can share parts")

// Encode encodes a finished record, if that gains by it.
func (p *Pipeline) Encode(record Record) Record {
	if p.ShareEqualParts {
		p.Encoder.Decline(errShared)
	} else if encoded := p.Encoder.Encode(record.Object); encoded != nil {
		record.Object, record.Decoded = encoded, record.Object
		// These may be parts of longer strings, which nothing else now needs.
		record.Key, record.Stamp = strings.Clone(record.Key), record.Stamp.clone()
	}
	return record
}

// TransformCopy gives the transform a prepared object that it may edit. What it leaves as it was is shared again.
func (p *Pipeline) TransformCopy(prepared any) (any, error) {
	if !p.ShareEqualParts {
		return p.Transform(prepared)
	}
	obj := prepared.(runtime.Object)
	copied := obj.DeepCopyObject()
	result, err := p.Transform(copied)
	if err == nil && SamePointer(copied, result) && reflect.TypeOf(copied) == reflect.TypeOf(obj) {
		wire.Reshare(copied, obj)
	}
	return result, err
}
