package listwatch

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/wire"
)

// Options configure a [Loop]. All are optional.
type Options struct {
	// Description names the collection in errors and logs.
	Description string
	// Example has the type, and if unstructured the kind, that events must have.
	// Others are logged and skipped. It may be a nil pointer.
	Example runtime.Object
	// Tweak edits the options of every request. It cannot move the version from
	// which a watch resumes.
	Tweak func(*metav1.ListOptions)
	// Keep, if set, says which objects belong in the sink. The others are skipped before the
	// transform. A freshness proof passes it objects that have only their metadata. An
	// error makes the object a bad one.
	Keep func(runtime.Object) (bool, error)
	// Filter is Keep for a function that needs whole objects. A proof never calls it, and the
	// sink hears of what it rejects.
	Filter func(metav1.Object) bool
	// Shard, if set, is the shard selector that Keep stands for. Requests have it, before the
	// tweak, and a list fails if the server says that it has applied another.
	Shard string
	// DropManagedFields clears metadata.managedFields, before the transform.
	DropManagedFields bool
	// Fields, unless it is nil, leaves out all others, before the filter and the transform.
	Fields *wire.Fields
	// ShareEqualParts lets objects share maps, slices and pointers.
	ShareEqualParts bool
	// Table, if set, is shared with the loops for the resource's other namespaces.
	Table *wire.Table
	// Complete, if set, edits each object's own struct before the transform.
	Complete func(runtime.Object)
	// Transform turns each object into what is stored. An error fails the list, or
	// ends the watch and leads to a list.
	Transform cache.TransformFunc
	// Index is given each object after the transform. An error makes it a bad object.
	Index func(key string, obj any) ([]IndexValues, error)
	// Peers, if set, is shared with the loops for the resource's other namespaces.
	Peers *Peers
	// Consistent makes the first list one of the server's latest state. Otherwise a
	// paged one may come from a replica that lags, as in client-go.
	Consistent bool
	// OnError is called, before the back-off, with the errors that client-go passes
	// to a watch error handler. Other errors are logged.
	OnError func(context.Context, error)
	// OnStatus is called during Run whenever the condition changes, and also when a watch has
	// opened and when an attempt has failed. Calls come from any goroutine, one at a time.
	OnStatus func(context.Context, Status)
	// OnAttempt is called for those last two alone, on the goroutine of Run.
	OnAttempt func(context.Context, Status)
}

// decoding returns what a source is to do as it decodes.
func (o *Options) decoding() wire.Options {
	options := wire.Options{DropManagedFields: o.DropManagedFields, Keep: o.Fields, Table: o.Table}
	switch {
	case o.ShareEqualParts:
		options.Share = wire.ShareParts
	case o.Transform == nil:
		options.Share = wire.ShareManagedFields
	}
	return options
}

func (o *Options) keeps(obj runtime.Object) (bool, error) {
	if o.Keep == nil {
		return true, nil
	}
	return o.Keep(obj)
}
