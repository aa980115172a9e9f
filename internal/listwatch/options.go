package listwatch

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/safeinformer/safeinformer/internal/object"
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
	// Check sees each object before the pipeline. An error fails the list or the watch, and sets nothing aside.
	Check func(context.Context, metav1.Object) error
	// Pipeline makes records of the objects. An error makes an object a bad one. A freshness proof
	// calls its Keep, and never its Filter. The sink hears of what the Filter rejects.
	object.Pipeline
	// Shard, if set, is the shard selector that Keep stands for. Requests have it, before the
	// tweak, and a list fails if the server says that it has applied another.
	Shard string
	// Table, if set, is shared with the loops for the resource's other namespaces.
	Table *wire.Table
	// Peers, if set, is shared with the loops for the resource's other namespaces.
	Peers *Peers
	// Failures, if set, counts the loop's failures.
	Failures *Failures
	// Consistent makes the first list one of the server's latest state. Otherwise a
	// paged one may come from a replica that lags, as in client-go.
	Consistent bool
	// Recent, if set, lets the first list be up to a second behind all the same, if it is streamed.
	Recent *RecentList
	// Backoff, if set, gives the delay after each failure. The server may still ask for a longer one.
	Backoff func() time.Duration
	// OneName says that the collection is one name, so that a list of it needs no pages.
	OneName bool
	// OnError is called, before the back-off, with the errors that client-go passes
	// to a watch error handler. Other errors are logged, and so are the start and the end of
	// an outage. [HandleError] is the handler for a program that has set none.
	OnError func(context.Context, error)
	// OnStatus is called during Run whenever the condition changes, and also when a watch has
	// opened and when an attempt has failed. Calls come from any goroutine, one at a time.
	OnStatus func(context.Context, Status)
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
